"""`guild.op_main` runs a Python operation. This splits it in two, and mends its `__main__`.

Under Guild a script is not the real `__main__`, so DDP and multiprocessing's spawn cannot start it
again. Here it is, and its `__spec__` names `respawn`, which applies the run's flags once more.
"""

import logging
import os
import sys
import tokenize
import traceback
import types
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from guild import op_main, python_util
from guild.plugins import summary_util

from guild_raytune.compat import patching
from guild_raytune.compat.guild import notebook, summary_plugins
from guild_raytune.core.errors import UnsupportedVersionError

MODULE = "guild.op_main"


def prepare() -> None:
    """What `op_main` does before it looks at the script: the path, logging, warnings, plugins."""
    op_main._init_sys_path()
    op_main._init_logging()
    op_main._init_warnings()
    summary_plugins.defer(summary_util)
    op_main._apply_plugins()


def run(args: list[str]) -> None:
    """Runs the script. As under `op_main`, a traceback starts at the script."""
    try:
        op_main._try_module(args[0], args[1:])
    except UnsupportedVersionError as error:
        sys.exit(f"guild: {error}")
    except Exception as error:
        frame, guild = error.__traceback__, os.path.dirname(op_main.__file__)
        while frame and frame.tb_frame.f_code.co_filename.startswith((guild, __file__)):
            frame = frame.tb_next
        traceback.print_exception(type(error), error, frame)
        sys.exit(1)


def use_real_main(namespace: dict[str, Any] | None = None) -> None:
    """From now on a script runs as the module `__main__`, or else in the given namespace."""

    def exec_script(
        guilds_own: Any,
        filename: str,
        flags: dict[str, Any] | None = None,
        mod_name: str = "__main__",
    ) -> dict[str, Any]:
        python_util.exec_script = guilds_own  # only the first script is the main one
        if notebook.is_runner(filename):
            notebook.run()
            return {}
        patching.wrap(logging, "basicConfig", _with_log_files)
        package, _ = python_util.split_mod_name(mod_name)
        python_util._ensure_parent_mod_loaded(package)
        node_filter = python_util._node_filter_for_globals(flags) if flags else None
        with tokenize.open(filename) as file:
            code = python_util._compile_script(file.read(), filename, node_filter)
        scope = namespace
        if scope is None:
            # The old `__main__` still runs, and must keep its globals.
            sys.modules["__guild_main__"] = sys.modules["__main__"]
            scope = vars(main := types.ModuleType("__main__"))
            sys.modules["__main__"] = main
        spec = ModuleSpec(f"{__package__}.respawn", None, origin=filename)
        scope.update(flags or {}, __package__=package, __file__=filename, __spec__=spec)
        exec(code, scope)
        return scope

    patching.wrap(python_util, "exec_script", exec_script)


def _with_log_files(pythons_own: Any, **settings: Any) -> None:
    """`basicConfig` does nothing once Guild has added its handler, so a log file would be lost."""
    root, given = logging.getLogger(), settings.get("handlers")
    has_file = isinstance(given, list) and any(isinstance(h, logging.FileHandler) for h in given)
    guilds = [each for each in root.handlers if type(each).__module__ == "guild.log"]
    if not (has_file or settings.get("filename")) or guilds != root.handlers:
        pythons_own(**settings)
        return
    root.handlers.clear()
    pythons_own(**settings)
    is_silent = all(isinstance(each, logging.FileHandler) for each in root.handlers)
    if is_silent and not settings.get("force"):
        root.handlers += guilds  # so that its metrics can still be read from the output


def run_again(namespace: dict[str, Any]) -> None:
    """Runs the current run's script, with its flags, in a process that the script started."""
    from guild_raytune.compat.guild.runs import Run

    current = Run.current()
    args = current.get("cmd")
    source = str(Path(current.dir, os.environ.get("GUILD_SOURCECODE", ".")))
    if source not in sys.path:
        sys.path.insert(0, source)
    op_main._init_logging()
    op_main._init_warnings()
    use_real_main(namespace)
    script, *rest = args[args.index(MODULE) + 1 :]
    op_main._try_module(script, rest)
