"""The shell script that trains a trial without Guild, in the exported copy of its source."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from guild_raytune.client.entry import OP_MAIN, Entry
from guild_raytune.compat.guild import without_guild
from guild_raytune.compat.guild.operation import Operation
from guild_raytune.compat.guild.runs import Run
from guild_raytune.compat.guild.secrets import SECRETS
from guild_raytune.core import privacy
from guild_raytune.core.text import some
from guild_raytune.core.values import Flags
from guild_raytune.flags import wandb_agent
from guild_raytune.flags.invocation import Invocation
from guild_raytune.flags.passing import COMMAND_FLAG
from guild_raytune.launch.export import variables
from guild_raytune.launch.export.copying import Copier

_SECRET = re.compile(r"SECRET_OF_(\w+?)_GOES_HERE")
_NOTEBOOK = "jupyter execute --inplace".split()


class PlainCommand:
    """A secret is left out, and the command takes it from a variable."""

    def __init__(self, operation: Operation, flags: Flags, run: Run) -> None:
        self._operation, invocation = operation, Invocation(operation)
        secret = [n for n, v in flags.items() if n != COMMAND_FLAG and privacy.is_secret(n, v)]
        flags = flags | {name: _stand_in(name) for name in secret}
        self._args, self._env = invocation.command(flags, run)
        named = (name for word in self._args for name in wandb_agent.ENVVAR.findall(word))
        self._args = invocation.started(self._args, {name: _stand_in(name) for name in named})
        self._has_wandb_config = bool(self._env.pop(wandb_agent.CONFIG_VARIABLE, None))
        for name, value in self._env.items():
            is_secret = privacy.is_secret(name, value, run.extra(SECRETS))
            if is_secret and not (_SECRET.search(value) or name.startswith("FLAG_")):
                self._env[name] = _stand_in(name)
        self._entry = Entry.parse(self._args)
        self._needed: list[str] = []  # the variables from which the script itself takes secrets
        self._main = self._entry.main if self._entry else ""
        self.needs_plugin = self._main.startswith("guild_raytune.")

    def write(self, folder: Path, shown: Path, copier: Copier) -> Iterator[str]:
        """Also sets the flags that are plain variables. Returns lines for the user."""
        source, env = folder / "source", without_guild.users_variables(self._env)
        args = list(self._args)
        if self._main == without_guild.NOTEBOOK_RUNNER:  # the run's copy has the flags in it
            args = [*_NOTEBOOK, os.path.basename(args[args.index(self._main) + 1])]
        elif self._entry and self._entry.module == OP_MAIN:
            args = self._without_op_main(self._entry, source, env)
        if args[0] in (sys.executable, self._operation.python):
            args[0] = "python"
        if not _reads_flag_variables(source):
            env = {n: value for n, value in env.items() if not n.startswith("FLAG_")}
        command = " ".join(_quoted(privacy.mask(word, copier.secrets)) for word in args)
        exports = [
            f"{name}={_quoted(privacy.mask(value, copier.secrets))}"
            for name, value in env.items()
            if name.isidentifier()
        ]
        exports += [
            f"{name}={_quoted(_stand_in(name))}" for name in self._needed if name not in env
        ]
        if self._has_wandb_config:
            exports.append(f'{wandb_agent.CONFIG_VARIABLE}="$PWD/{wandb_agent.CONFIG_FILE}"')
        lines = ["#!/bin/sh", "set -e", 'cd "$(dirname "$0")/source"']
        lines += [*(f"export {each}" for each in exports), f'exec {command} "$@"', ""]
        (script := folder / "train.sh").write_bytes(os.fsencode(text := "\n".join(lines)))
        script.chmod(0o755)
        yield f"  {'train:':<11} sh {shlex.quote(str(shown / script.name))}"
        yield f"  That runs, in {shown / source.name}: {command}"
        if self._has_wandb_config:
            yield f"  wandb.config gets its flags from {wandb_agent.CONFIG_FILE} there."
            yield "  If you have no W&B login, set WANDB_MODE=offline."
        if needed := sorted(set(re.findall(r'"\$\{(\w+):\?\}"', text))):
            yield f"  It takes its secrets from the environment, so set {some(needed, 10)}."
        if privacy.MASK in text:
            copier.masked.append(script)

    def _without_op_main(self, entry: Entry, source: Path, env: dict[str, str]) -> list[str]:
        rest, values = without_guild.script_input(list(entry.args[1:]), self._env)
        script = entry.source(source / self._operation.source_dest) or entry.source(source)
        if values and script:
            self._needed = _SECRET.findall(repr(values))
            variables.set_in(script, values, _SECRET)
        folder, _, module = entry.main.rpartition("/")
        if script and "." not in module and script.name != "__main__.py":
            if script.parent == source and env.get("PYTHONPATH") == ".":
                del env["PYTHONPATH"]
            return ["python", os.path.relpath(script, source), *rest]
        if folder:
            folder = os.path.normpath(os.path.join(self._operation.source_dest, folder))
            env["PYTHONPATH"] = os.pathsep.join([folder, env.get("PYTHONPATH", ".")])
        return ["python", "-m", module, *rest]


def _stand_in(name: str) -> str:
    variable = re.sub(r"\W", "_", name.lstrip("+"), flags=re.ASCII).upper()
    return f"SECRET_OF_{variable}_GOES_HERE"


def _quoted(word: str) -> str:
    """The parts alternate between text and the names of variables."""
    parts = enumerate(_SECRET.split(word))
    quoted = (f'"${{{part}:?}}"' if n % 2 else shlex.quote(part) for n, part in parts if part)
    return "".join(quoted) or "''"


def _reads_flag_variables(source: Path) -> bool:
    files = (Path(top, name) for top, _, names in os.walk(source) for name in names)
    return any(b"FLAG_" in path.read_bytes() for path in files if _is_small_copy(path))


def _is_small_copy(path: Path) -> bool:
    return not path.is_symlink() and path.stat().st_size < 1 << 20
