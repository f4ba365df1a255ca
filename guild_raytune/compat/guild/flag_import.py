"""Spares Guild the imports of a script while it looks for the script's argparse flags."""

import tempfile
import types
from pathlib import Path
from typing import Any

from guild_raytune.compat import patching
from guild_raytune.compat.guild import parser_slice
from guild_raytune.core.source import Project


def install() -> None:
    patching.after_import(
        "guild.plugins.python_script",
        lambda module: patching.wrap(module, "_argparse_flags_data", _flags),
    )


def _flags(guilds_own: Any, script: Any, base_args: list[str], log: Any) -> Any:
    """Guild's own importer still reads the flags, so they are exactly its own."""
    path = Path(script.src)
    modules = list(Project(Path(script.sys_path or path.parent)).modules([path]))
    others_use_argparse = any(b"argparse" in module.text for module in modules[1:])
    if not modules or others_use_argparse or not (source := parser_slice.of(modules[0].tree)):
        return guilds_own(script, base_args, log)
    with tempfile.TemporaryDirectory() as folder:
        (cut := Path(folder, path.name)).write_text(source, encoding="utf-8")
        return guilds_own(
            types.SimpleNamespace(src=str(cut), sys_path=None, mod_package=None), base_args, log
        )
