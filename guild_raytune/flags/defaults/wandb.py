"""What a script's source says of the settings that it reads from `wandb.config`."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import yaml

from guild_raytune.core.source import Module, Project, keyword, literal
from guild_raytune.flags.defaults import default
from guild_raytune.flags.defaults.code import Code
from guild_raytune.flags.defaults.default import Defaults
from guild_raytune.flags.script import Script

_DEFAULTS_FILE = "config-defaults.yaml"
_CONFIG = re.compile(r"(?i)(wandb|run|experiment|\bwb|\bexp)\w*\.config$")
_WRITERS = ("update", "setdefaults", "persist")


class WandbConfig:
    def __init__(self, root: Path, script: Script) -> None:
        self._root = root
        self._modules = script.modules
        if not script.modules and (started := list(_started_by(root, script))):
            self._modules = list(Project(root).modules(started))
        uses_wandb = any(re.search(rb"(?i)wandb", module.text) for module in self._modules)
        self.is_read = uses_wandb and any(map(_reads_config, self._modules))
        self.keys: dict[str, list[str]] = {}  # of the settings that have a default
        self.defaults: Defaults = {}  # those that are written out, and come from no other flag
        if self.is_read:
            self._add_file()
            self._add_source(Code(root, self._modules[0]))

    def _add_file(self) -> None:
        try:
            entries = yaml.safe_load((self._root / _DEFAULTS_FILE).read_bytes())
        except (OSError, yaml.YAMLError):
            return
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            if isinstance(entry, dict):
                self._add_value([str(name)], entry.get("value"))

    def _add_value(self, keys: list[str], value: object) -> None:
        self.keys[name := ".".join(keys)] = keys
        if isinstance(value, dict):
            for key, inner in value.items():
                self._add_value([*keys, str(key)], inner)
        else:
            self.defaults[name] = default.of(value)

    def _add_source(self, code: Code) -> None:
        given = [keyword(call, "config") for call in code.calls(r"wandb\.init|WandbLogger")]
        updates = code.calls(r"config\.(update|setdefaults)")
        for node in [*(call.args[0] for call in updates if call.args), *given]:
            self._add_entries(code, [], node)

    def _add_entries(self, code: Code, keys: list[str], node: ast.expr | None) -> None:
        for key, entry in (code.entries(code.resolve(node)) or {}).items():
            if isinstance(entry, ast.Dict | ast.Call) and code.entries(entry):
                self._add_entries(code, [*keys, key], entry)
            elif isinstance(entry, ast.Constant) or literal(entry) is not None:
                self._add_value([*keys, key], literal(entry))
            else:
                self.keys[".".join([*keys, key])] = [*keys, key]

    @cached_property
    def _words(self) -> set[object]:
        nodes = (node for module in self._modules for node in module.nodes)
        parts = (getattr(node, name, None) for node in nodes for name in ("attr", "arg", "value"))
        return {part for part in parts if isinstance(part, str)}

    def may_read(self, name: str) -> bool:
        """Whether it has a default, or is an attribute, a key or a parameter in the source."""
        return self.is_read and (name in self.keys or name in self._words)


def _started_by(root: Path, script: Script) -> Iterator[Path]:
    """The Python files that a shell script names."""
    for path in (root / word for word in script.command if word.endswith(".sh")):
        if path.is_file():
            names = re.findall(r"[\w./-]+\.py\b", path.read_text(errors="replace"))
            yield from (root / name for name in names if (root / name).is_file())


def _reads_config(module: Module) -> bool:
    """Most scripts only write their settings there, and wandb is then told nothing."""
    attributes = [node for node in module.nodes if isinstance(node, ast.Attribute)]
    written = {n.value for n in attributes if n.attr in _WRITERS or isinstance(n.ctx, ast.Store)}
    runs = {"", *_run_names(module)}  # the empty name is that of a call's result
    for node in attributes:
        is_config = node.attr == "config" and module.full_name(node.value) in runs
        is_config |= bool(_CONFIG.search(module.full_name(node)))
        if is_config and isinstance(node.ctx, ast.Load) and node not in written:
            return True
    return "wandb.config" in module.imports


def _run_names(module: Module) -> Iterator[str]:
    starts = set(module.calls("wandb.init"))
    for node in module.nodes:
        if isinstance(node, ast.Assign) and node.value in starts:
            yield from map(module.full_name, node.targets)
        elif isinstance(node, ast.withitem) and node.optional_vars and node.context_expr in starts:
            yield module.full_name(node.optional_vars)
