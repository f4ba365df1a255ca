"""The defaults of jsonargparse and LightningCLI: constructors' parameters, under config files."""

import glob
import re
from dataclasses import replace

from guild_raytune.core.source import keyword
from guild_raytune.core.values import Flags, as_list, flatten
from guild_raytune.flags.defaults import config_files, default, fields, options, signatures
from guild_raytune.flags.defaults.code import Code, Target
from guild_raytune.flags.defaults.default import Defaults

_ROLES = ("model", "data", "optimizer", "lr_scheduler")
_ADDERS = (
    r"add_(class|function)_arguments|add_lightning_class_args|add_(optimizer|lr_scheduler)_args"
)


def settings(code: Code, arguments: list[str], flags: Flags, configs: list[str]) -> Defaults:
    """`flags` may choose classes, and `configs` are the files that the command line names."""
    found = options.argparse(code, arguments)
    values: Flags = {}
    if call := signatures.only(code, r"auto_cli|jsonargparse\.CLI"):
        found |= _parameters(code, code.resolve(keyword(call, "components", 0)))
    elif call := signatures.only(code, r"\w*CLI"):
        for position, (role, name) in enumerate([("model", "model"), ("data", "datamodule")]):
            if not code.value(keyword(call, f"subclass_mode_{role}")):
                kind = code.resolve(keyword(call, f"{name}_class", position))
                found |= fields.prefixed(role, _parameters(code, kind))
        trainer = flatten(code.mapping(keyword(call, "trainer_defaults")), ".")
        values |= {f"trainer.{name}": value for name, value in trainer}
    for call in code.calls(_ADDERS):
        role = code.name(call.func).rpartition("add_")[2].removesuffix("_args")
        prefix = code.value(keyword(call, "nested_key", 1)) or (role if role in _ROLES else None)
        own = _parameters(code, code.resolve(next(iter(call.args), None)))
        found |= fields.prefixed(prefix, own) if prefix else own
    for call in code.calls("set_defaults"):
        values |= flatten(code.mapping(next(iter(call.args), None)), ".")
    for name in [*_default_configs(code), *configs]:
        read = config_files.read(code.root / name)
        values |= {key.removeprefix("fit."): each.value for key, each in read.items()}
        if not read:
            return fields.unknown(found)
    for role in _ROLES:  # each may have a file of its own
        if config_files.is_config(flags.get(role) or values.get(role)):
            own = fields.prefixed(role, config_files.read(code.root / str(flags.get(role))))
            values |= default.values(own) or {n: None for n in found if n.startswith(f"{role}.")}
    linked = (code.value(keyword(call, "target", 1)) for call in code.calls("link_arguments"))
    return default.without(_with_values(code, found, values, flags), map(str, linked))


def _parameters(code: Code, owner: Target) -> Defaults:
    return fields.defaults(code, owner, signatures.NESTING)


def _default_configs(code: Code) -> list[str]:
    values: Flags = {}
    for call in code.calls(r"\w*CLI|ArgumentParser|auto_cli"):
        values |= dict(flatten({each.arg: code.value(each.value) for each in call.keywords}, "."))
    named = (value for name, value in values.items() if name.endswith("default_config_files"))
    patterns = (str(pattern) for value in named for pattern in as_list(value))
    return [name for each in patterns for name in sorted(glob.glob(each, root_dir=code.root))]


def _with_values(code: Code, found: Defaults, values: Flags, flags: Flags) -> Defaults:
    """A class that `class_path` or a flag chooses has its parameters under `init_args`."""
    paths = {
        n.removesuffix(".class_path"): v for n, v in values.items() if n.endswith(".class_path")
    }
    chosen = {n: v for n, v in flags.items() if n in _ROLES and not config_files.is_config(v)}
    for role, path in (paths | chosen).items():
        if path != paths.get(role, path):
            values = {name: v for name, v in values.items() if not name.startswith(f"{role}.")}
        package = {"optimizer": "torch.optim.", "lr_scheduler": "torch.optim.lr_scheduler."}
        dotted = str(path) if "." in str(path) else package.get(role, "") + str(path)
        main = code.main.path.with_suffix("")
        kind = code.imported(dotted, code.main.tree) or code.member(main, dotted)
        for name, each in _parameters(code, kind).items():
            found[f"{role}.init_args.{name}"] = replace(each, aliases=(f"{role}.{name}",))
    for key, value in values.items():
        whole = re.sub(r"\.\d+(\..*)?$", "", key)  # a list's items cannot be set one by one
        if not whole.endswith("class_path"):
            name = default.name_in(found, whole) or whole
            own = found.get(name, default.of(None)).with_value(value if whole == key else None)
            found[name] = replace(own, is_inherited=False)
    return found
