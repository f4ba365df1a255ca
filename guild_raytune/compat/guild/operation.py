"""The user's operation, as a search's proto run holds it: what a lone `guild run` would do."""

import copy
import logging
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from guild import batch_util, flag_util, op_cmd, op_dep, op_util, run_manifest, run_util, util
from guild import op as guild_op
from guild.commands import run_impl

from guild_raytune.compat.guild import secrets, trial_outputs
from guild_raytune.compat.guild.flag_attributes import FlagAttributes
from guild_raytune.compat.guild.runs import LAUNCH, PLAN, Run
from guild_raytune.core import input_limits
from guild_raytune.core.errors import UsageError
from guild_raytune.core.values import Flags

LAUNCHER = ("${guild_python_exe}", "-um", "guild_raytune.operations.launch")
FLAG_ARGS = "__flag_args__"

_LONGEST_LABEL = 200
_NOT_FOR_TRIALS = ("id", "initialized", "trials", "flags", "user_flags", "label", "cmd", "op")


class Operation:
    def __init__(self, proto: Run) -> None:
        self.proto = proto
        self._config: dict[str, Any] = proto.get("op")
        _use_this_guild(self._config["op-cmd"].get("cmd-env", {}))
        self._command = op_cmd.for_data(self._config["op-cmd"])
        launch = proto.extra(LAUNCH)
        self._command.cmd_args = launch.get("command", self._command.cmd_args)
        for name in launch.get("switched-off", ()):
            self._command.cmd_flags[name].arg_switch = False
        self._command.cmd_env = self._command.cmd_env | secrets.withheld(proto)
        self._params = run_impl._op_cmd_resolve_params({}, self._config.get("python-requires"))
        self._user_flags = proto.get("user_flags", {})
        self._opspec = proto.as_guild.opref.to_opspec()

        self.template: list[str] = self._command.cmd_args
        self.python: str = self._params["python_exe"]
        self.passing: dict[str, Any] = launch.get("passing", {})
        self.flag_attributes = FlagAttributes(self._command.cmd_flags, self._command.flags_dest)
        self.output_scalars: list[Any] | None = self._config.get("output-scalars")
        self.has_dependencies = bool(self._config.get("deps"))
        self.source_dest: str = self._config["sourcecode"]["dest"] or "."
        self.source_dir = proto.dir / self.source_dest

    @property
    def project_dir(self) -> Path:
        return Path(os.environ.get("CMD_DIR", ""), self._command.cmd_env.get("PROJECT_DIR", ""))

    def command(
        self, flags: Flags, run: Run, arguments: list[str] | None = None
    ) -> tuple[list[str], dict[str, str]]:
        """The arguments, and the variables that Guild adds to the user's.

        `arguments` go in the place of those that Guild makes of the flags, or else at the end.
        """
        command, place = copy.copy(self._command), None
        if arguments is not None:
            place = [*self.template, FLAG_ARGS].index(FLAG_ARGS)
            command.cmd_args = [arg for arg in self.template if arg != FLAG_ARGS]
        try:
            args, env = op_cmd.generate_op_args_and_env(command, flags, flags | self._params)
        except util.UndefinedReferenceError as error:
            raise UsageError(
                f"the operation's command refers to ${{{error.args[0]}}}, which is not a flag. "
                "Define that flag in guild.yml."
            ) from None
        if arguments is not None:
            args[place:place] = arguments
        return args, env | {
            "GUILD_OP": self._opspec,
            "GUILD_SOURCECODE": self.source_dest,
            "RUN_DIR": str(run.dir),
            "RUN_ID": run.id,
        }

    def copy_into(self, run: Run, flags: Flags, env: Mapping[str, str]) -> None:
        """Gives a new run its source and attributes. `env` is kept for a lone re-run."""

        def left_out(folder: str, _names: list[str]) -> Iterable[str]:
            if Path(folder) == self.proto.path():
                return ["opref", "raytune"]
            return _NOT_FOR_TRIALS if Path(folder) == self.proto.path("attrs") else ()

        shutil.copytree(self.proto.dir, run.dir, True, left_out, dirs_exist_ok=True)
        config = copy.deepcopy(self._config)
        config["op-cmd"]["cmd-env"] |= env
        dependencies = op_util.op_deps_for_data(config["deps"])
        batch_util._apply_flag_vals_to_deps_config(flags, dependencies)
        run.set("op", config | {"deps": op_util.op_deps_as_data(dependencies)})

    def set_flags(self, run: Run, flags: Flags, args: list[str]) -> None:
        run.set("flags", flags)
        run.set("user_flags", {name: flags[name] for name in self._user_flags if name in flags})
        run.set("label", op_util.run_label(self._config.get("label-template"), flags))
        run.set("cmd", args)

    def resolve_dependencies(self, run: Run, freeze: Callable[[Path], Path]) -> None:
        """Those that are resolved stay, and config files are written anew from the run's flags.

        `freeze` gives the copy to take in place of a file that the project has.
        """
        trial_outputs.install()
        operation = guild_op.Operation()
        operation.deps = []
        for dependency, path in self._sources(run.get("op")["deps"], run.get("flags")):
            if path and _is_copied(dependency) and (frozen := freeze(path)) != path:
                _redirect(dependency, path, frozen)
            operation.deps.append(dependency)
        operation.callbacks = guild_op.OperationCallbacks(
            dep_source_resolved=run_impl._on_dep_source_resolved
        )
        logging.disable(logging.INFO)  # Guild logs each dependency of each trial
        try:
            guild_op._resolve_deps(operation, run.as_guild)
        except op_dep.OpDependencyError as error:
            raise UsageError(f"a dependency was not met: {error}") from None
        finally:
            logging.disable(logging.NOTSET)

    def _sources(self, data: list[Any], flags: Flags) -> Iterator[tuple[Any, Path | None]]:
        """A dependency for each source, with its path if it is a file. Skips linked paths."""
        linked = set(self.passing.get("links", {}).values())
        texts = {name: str(value) for name, value in flags.items()}
        for resource in data:
            for each in resource["sources"]:
                (dependency,) = op_util.op_deps_for_data([resource | {"sources": [each]}])
                uri = dependency.resdef.sources[0].parsed_uri
                name = os.path.expanduser(util.resolve_refs(uri.path, texts, ""))
                path = os.path.abspath(os.path.join(dependency.res_location, name))
                is_file = uri.scheme in ("file", "config") and not dependency.config
                if not is_file:
                    yield dependency, None
                elif path not in linked:
                    yield dependency, Path(path)

    def required_files(self, flags: Flags, only_copied: bool = False) -> list[Path]:
        """The files and folders that `requires:` names by path, config files too."""
        sources = self._sources(self._config["deps"], flags)
        return [path for each, path in sources if path and (not only_copied or _is_copied(each))]


def _use_this_guild(env: dict[str, str]) -> None:
    """Guild stores its own site-packages on PYTHONPATH. After a restart from another environment,
    trials would take Guild, the plugin and every library from the old one."""
    if "PYTHONPATH" not in env:
        return
    paths = str(env["PYTHONPATH"]).split(os.pathsep)
    for place, path in enumerate(paths):
        if os.path.isabs(path) and Path(path, "guild", "op_main.py").exists():
            paths[place] = op_util._guild_path()
    env["PYTHONPATH"] = os.pathsep.join(paths)


def _is_copied(dependency: Any) -> bool:
    """A config file counts as copied, since Guild writes it anew even where it links to it."""
    source = dependency.resdef.sources[0]
    return source.parsed_uri.scheme == "config" or op_dep._target_type_for_source(source) == "copy"


def _redirect(dependency: Any, path: Path, frozen: Path) -> None:
    """`frozen` is `path` below another root. The same relative path keeps `preserve-path` right."""
    source, root = dependency.resdef.sources[0], str(frozen).removesuffix(str(path))
    if os.path.isabs(os.path.expanduser(source.parsed_uri.path)):
        source._parsed_uri = source.parsed_uri._replace(path=str(frozen))
    else:
        dependency.res_location = root + os.path.abspath(dependency.res_location)


def add_output_scalars(run: Run, name: str, pattern: str) -> None:
    """Lets a lone re-run of the trial read a printed objective that Guild's defaults miss."""
    config = run.get("op")
    if config.get("output-scalars") is None:
        patterns = [*run_impl.summary.DEFAULT_OUTPUT_SCALARS, {name: pattern}]
        run.set("op", config | {"output-scalars": patterns})


def user_environment(search: Run) -> dict[str, str]:
    """The environment of `guild run`: this process's, less what Guild added for the search."""
    command = op_cmd.for_data(search.get("op")["op-cmd"])
    added = {*op_cmd._gen_env(command, search.get("flags", {})), "RUN_DIR", "RUN_ID"}
    added.discard("CUDA_VISIBLE_DEVICES")
    return {name: value for name, value in util.safe_osenv().items() if name not in added}


def describe_tune_trial(run: Run, flags: Flags, parent: Run) -> None:
    """Fills the run of a trial that has no command of its own, with its parent's source."""
    if parent.path("manifest").exists():
        op_util.init_run_from_proto(run.as_guild, parent.as_guild)
    args = ["${guild_python_exe}", "-um", "guild_raytune.operations.no_rerun"]
    run.set("op", {"op-cmd": {"cmd-args": args}, "sourcecode": {"dest": "."}})
    run.set("tags", parent.get("tags", []))
    set_tune_flags(run, flags)


def set_tune_flags(run: Run, flags: Flags, searched: Collection[str] = ()) -> None:
    """If the label has no room for all flags, it shows the searched ones."""
    run.set("flags", flags)
    label = op_util.run_label(None, flags)
    if len(label) > _LONGEST_LABEL and searched:
        label = op_util.run_label(None, {name: flags[name] for name in searched if name in flags})
    line = " ".join(label.split())
    run.set("label", line if len(line) <= _LONGEST_LABEL else f"{line[: _LONGEST_LABEL - 3]}...")


def handed_plan(search: Run) -> dict[str, Any]:
    return search.get("op")["flags-extra"][PLAN]


def release_plan(search: Run) -> None:
    """For a search that has stored its plan itself, where `--restart` and `--proto` find it."""
    search.set("op", search.get("op") | {"flags-extra": {PLAN: {"stored_in": search.id}}})


def print_trials(trials: list[Flags]) -> None:
    batch_util._print_trials(trials)


def source_files(run: Run) -> list[str]:
    return list(run_util.sourcecode_files(run.as_guild))


def dependency_files(run: Run) -> dict[str, Path]:
    """What dependencies put into a run, each with where it came from."""
    sources = (source for resource in run.get("deps", {}).values() for source in resource.values())
    paths = (os.path.normpath(run.dir / path) for source in sources for path in source["paths"])
    origins = {os.path.basename(path): Path(path) for path in paths}
    with run_manifest.manifest_for_run(str(run.dir)) as manifest:
        names = [entry[1] for entry in manifest if entry[0] == "d"]
    return {n: origins.get(os.path.basename(n)) or (run.dir / n).resolve() for n in names}


def encode_flag(value: Any) -> str:
    """As one would write it on the command line."""
    return flag_util.encode_flag_val(value)


def decode_flag(text: str) -> Any:
    """As Guild reads it on the command line. Raises ValueError if it is beyond the limits."""
    input_limits.check_flag_value(text)
    return flag_util.decode_flag_val(text)


def make_importable(folder: Path) -> None:
    """Puts a project on the path. Guild's model finder would hide one that has a guild.yml."""
    sys.path_hooks[:] = [hook for hook in sys.path_hooks if hook.__name__ != "ModelImporter"]
    sys.path_importer_cache.pop(str(folder), None)
    sys.path.insert(0, str(folder))
