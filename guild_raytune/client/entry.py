"""A Python command, in a form that an interpreter which is already running can carry out."""

import builtins
import os
import re
import runpy
import sys
import traceback
import types
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path

from guild_raytune.core.errors import UnsupportedVersionError

OP_MAIN = "guild.op_main"

_PYTHON = re.compile(r"\$\{(guild_)?python_exe\}|(.*/)?python[\d.]*")


@dataclass(frozen=True)
class Entry:
    module: str | None  # after `-m`
    script: str | None
    args: tuple[str, ...]

    @classmethod
    def parse(cls, command: Sequence[str]) -> "Entry | None":
        """None for other programs, and for interpreter options other than `-u` and `-m`."""
        if not command or not _PYTHON.fullmatch(command[0]):
            return None
        rest = list(command[2:] if list(command[1:2]) == ["-u"] else command[1:])
        if len(rest) > 1 and rest[0] in ("-m", "-um"):
            complete = rest[1] != OP_MAIN or len(rest) > 2
            return cls(rest[1], None, tuple(rest[2:])) if complete else None
        if rest and rest[0].endswith(".py") and not rest[0].startswith("-"):
            return cls(None, rest[0], tuple(rest[1:]))
        return None

    @property
    def main(self) -> str:
        """The user's own name for what runs."""
        return self.args[0] if self.module == OP_MAIN else self.module or self.script or ""

    def source(self, root: Path) -> Path | None:
        """The main file, if it lies in the project."""
        if self.script:
            candidates = [self.script]
        else:
            folder, _, module = self.main.rpartition("/")
            stem = os.path.join(folder, module.replace(".", "/"))
            candidates = [f"{stem}.py", f"{stem}/__main__.py"]
        return next((root / name for name in candidates if (root / name).is_file()), None)

    def prepare(self) -> None:
        """The part of start-up that comes before the script's imports, and is alike in all runs."""
        if self.module == OP_MAIN:
            from guild_raytune.compat.guild import op_main

            op_main.prepare()

    def run(self) -> None:
        """The rest, in the run's folder. An error is printed as Python would, and exits."""
        if self.module == OP_MAIN:
            from guild_raytune.compat.guild import op_main

            op_main.run(list(self.args))
            return
        sys.modules["__launcher__"] = sys.modules["__main__"]  # it still runs
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        vars(main)["__builtins__"] = builtins
        sys.argv = [self.script or "-m", *self.args]
        try:
            if self.script:
                path = main.__file__ = os.path.abspath(self.script)
                sys.path[0] = os.path.dirname(os.path.realpath(path))
                main.__loader__ = SourceFileLoader("__main__", path)
                exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(main))
            else:
                sys.path[0] = os.getcwd()
                vars(runpy)["_run_module_as_main"](self.module)
        except UnsupportedVersionError as error:
            sys.exit(f"guild: {error}")
        except Exception as error:
            assert error.__traceback__
            traceback.print_exception(type(error), error, error.__traceback__.tb_next)
            sys.exit(1)
