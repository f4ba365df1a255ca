"""The values of a Hydra script's config. Hydra composes it, without the script."""

import ast
import copy
import re
import warnings
from typing import Any

from guild_raytune.core.source import keyword
from guild_raytune.core.values import Flags, flatten
from guild_raytune.flags.defaults import arguments, default, fields, signatures
from guild_raytune.flags.defaults.code import Code
from guild_raytune.flags.defaults.default import Defaults

_MISSING = "???"


def composed(code: Code, words: list[str], flags: Flags) -> Defaults:
    """Of the flags, only those that choose from a config group count."""
    if not (call := signatures.only(code, r"hydra\.main")):
        return {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            config, choices = _compose(code, call, words, flags)
    except Exception:  # Hydra is not installed here, or the trial will show its message
        return {}
    found = {group: default.of(choice) for group, choice in choices.items()}
    for name, value in flatten(config, "."):
        if "${" not in str(value) and not name.rpartition(".")[2].startswith("_"):
            found[name] = default.of(None if value == _MISSING else value)
    return {name: each for name, each in found.items() if not name.startswith(("hydra.", "hydra/"))}


def _compose(code: Code, call: ast.Call, words: list[str], flags: Flags) -> tuple[Any, Any]:
    import hydra
    from hydra.core.config_store import ConfigStore
    from hydra.core.global_hydra import GlobalHydra
    from omegaconf import OmegaConf

    def setting(name: str, position: int) -> Any:
        value = code.value(written := keyword(call, name, position))
        if written and value is None and not isinstance(written, ast.Constant):
            raise ValueError(f"only the script knows its {name}")
        return value

    own = {name: texts[0] for name, texts in arguments.options(words) if texts}
    path = own.get("config-path") or own.get("cp") or setting("config_path", 0)
    name = own.get("config-name") or own.get("cn") or setting("config_name", 1)
    folder = code.module(call).path.parent / (path or ".")
    version = setting("version_base", 2) if keyword(call, "version_base", 2) else "1.1"
    with hydra.initialize_config_dir(str(folder.resolve()), version_base=version):
        store, loader = ConfigStore.instance(), GlobalHydra.instance().config_loader()
        if added := own.get("config-dir") or own.get("cd"):
            loader.get_search_path().append("command-line", f"file://{code.root / added}")
        stored = copy.deepcopy(store.repo)
        try:
            for each in code.calls("store"):
                _store(code, each, store)
            overrides = [w for w in words if re.fullmatch(r"~.+|[^-][^{]*=[^{]*", w)]
            for flag, value in flags.items():
                if loader.get_group_options(flag.lstrip("+~").partition("@")[0]):
                    overrides.append(f"{flag}={value}")
            config = hydra.compose(name, overrides, return_hydra_config=True)
        finally:
            store.repo = stored
    return OmegaConf.to_container(config), dict(config.hydra.runtime.choices)


def _store(code: Code, call: ast.Call, store: Any) -> None:
    """Registers a structured config as the script would, from its source."""
    from omegaconf import OmegaConf

    if not (written := keyword(call, "node", 1)) or not keyword(call, "name", 0):
        return
    node = OmegaConf.create(code.mapping(written))
    for name, each in fields.defaults(code, code.resolve(written), signatures.NESTING).items():
        OmegaConf.update(node, name, _MISSING if each.value is None else each.value)
    places = {"name": 0, "group": 2, "package": 3}
    store.store(node=node, **{n: code.value(keyword(call, n, at)) for n, at in places.items()})
