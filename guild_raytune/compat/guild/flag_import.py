"""Mends Guild's reading of a script's flags, where it would crash, be slow or bury the console."""

import os
import re
import sys
import tempfile
import types
from pathlib import Path
from typing import Any

from guild_raytune.compat import patching
from guild_raytune.compat.guild import parser_slice
from guild_raytune.core.source import Project

# Guild warns once for each option, and a Hugging Face script has over a hundred.
_NEEDLESS_WARNING = re.compile(
    r"WARNING: (cannot serialize value (\w*_keys|range)\(|unsupported flag type ).*"
)


class QuickImporter:
    """Hands Guild's own importer a cut script. Only the flags of an exact cut are cached."""

    def __init__(self, is_search: bool) -> None:
        self._is_search, self._may_cache = is_search, True

    def import_flags(self, guilds_own: Any, script: Any, base_args: list[str], log: Any) -> Any:
        path = Path(script.src)
        project = Project(Path(script.sys_path or path.parent))
        modules = list(project.modules([path]))
        if not modules or any(parser_slice.may_parse(module.tree) for module in modules[1:]):
            return guilds_own(script, base_args, log)
        light = {name for name in sys.stdlib_module_names if not project.defines(name)}
        own = {m.path.stem for m in modules[1:] if {n.split(".")[0] for n in m.imports} <= light}
        cut = parser_slice.of(modules[0].tree, light | own)
        if not cut or not (cut.is_exact or self._is_search):
            return guilds_own(script, base_args, log)
        with tempfile.TemporaryDirectory() as folder:
            (written := Path(folder, path.name)).write_text(cut.source, encoding="utf-8")
            roots = os.pathsep.join([str(path.parent), script.sys_path or ""])
            stand_in = types.SimpleNamespace(src=str(written), sys_path=roots, mod_package=None)
            data = guilds_own(stand_in, base_args, log)
        self._may_cache = cut.is_exact
        return data

    def cache(self, guilds_own: Any, _plugin: Any, *args: Any) -> None:
        """Guild's own is a static method."""
        if self._may_cache:
            guilds_own(*args)
        self._may_cache = True


def mend(python_script: Any) -> None:
    patching.wrap(python_script.PythonScriptPlugin, "_flags_data_for_path", _without_bad_choices)
    patching.wrap(python_script, "_is_assignable_flag_val", _is_flag)


def quieten(python_script: Any) -> None:
    patching.wrap(
        python_script,
        "_log_warnings",
        lambda own, out, log: own(_NEEDLESS_WARNING.sub("", out), log),
    )


def _without_bad_choices(guilds_own: Any, *args: Any) -> Any:
    """Guild makes text of `choices=d.keys()` or `range(3)`, and then crashes on that text. The
    script checks its choices anyway."""
    data = guilds_own(*args)
    for flag in data.values():
        if isinstance(flag, dict) and not isinstance(flag.get("choices"), list):
            flag.pop("choices", None)
    return data


def _is_flag(guilds_own: Any, value: Any) -> bool:
    """Guild takes a `SimpleNamespace` for one flag's value, and then crashes as it stores that."""
    return guilds_own(value) and not isinstance(value, types.SimpleNamespace)
