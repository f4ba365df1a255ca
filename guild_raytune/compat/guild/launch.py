"""One `guild run` command while Guild works it out: what the user gave, and what we may change."""

import os
import sys
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import click
import pkg_resources
from guild import config, op_util
from guild.commands import run_impl

from guild_raytune.compat.guild.definition import NAMES, Definition
from guild_raytune.compat.guild.operation import LAUNCHER, encode_flag
from guild_raytune.compat.guild.runs import LAUNCH, PLAN, Run
from guild_raytune.compat.guild.secrets import SECRETS
from guild_raytune.core import privacy
from guild_raytune.core.values import Flags

_OBJECTIVE_OPTIONS = ("--minimize", "--maximize", "-N", "-X")
# The parameters of `guild run` that say what is searched, and those that only name the runs.
_DEFINING = "opspec proto optimizer optimize minimize maximize max_trials random_seed".split()
_NAMING = "label tags comment batch_label batch_tags batch_comment".split()


class Launch:
    """The command, once Guild has settled the operation and its flags."""

    def __init__(self, state: Any) -> None:
        self._args = args = state.args
        self._user, self._batch = state.user_op, state.batch_op
        self.cwd = Path(config.cwd()).absolute()
        # A run that is repeated as it is has no definition.
        self.definition = Definition(self._user._opdef) if self._user._opdef else None
        self.restarted = Run(Path(state.restart_run.dir)) if args.restart else None
        self.is_batch = self._batch is not None
        self.is_search = self.is_batch and is_search_operation(self._batch.opref)
        only_shows = args.print_trials or args.save_trials or args.print_cmd or args.print_env
        self.starts_trials = not (only_shows or args.stage or args.stage_trials or args.remote)
        self.plain_options: Flags = getattr(self._user, "raytune_options", {})
        self.objective: str | None = args.minimize or None
        if args.maximize and not args.minimize:
            self.objective = f"-{args.maximize}"
        # Of several objectives, Guild would silently keep the last.
        objectives = [arg for arg in sys.argv if arg.partition("=")[0] in _OBJECTIVE_OPTIONS]
        self.has_several_objectives = len(objectives) > 1

    @property
    def flags(self) -> Flags:
        return self._user._op_flag_vals

    @property
    def given_flags(self) -> Flags:
        """Those of the command line."""
        return self._user._user_flag_vals

    @property
    def given_options(self) -> Flags:
        """Those of the command line."""
        return self.plain_options | self._batch._user_flag_vals

    @property
    def rows(self) -> list[Flags]:
        return self._user._batch_trials or []

    @property
    def options(self) -> Flags:
        """Those that were given as `null` are kept, so that they go back to their defaults."""
        flags, given = self._batch._op_flag_vals, self._batch._user_flag_vals
        return {name: value for name, value in flags.items() if value is not None or name in given}

    @property
    def max_trials(self) -> int | None:
        return self._batch._max_trials

    @property
    def stored_plan(self) -> dict[str, Any] | None:
        return (self._batch._flags_extra or {}).get(PLAN)

    @property
    def env(self) -> dict[str, str]:
        return os.environ | self._user.cmd_env

    def as_typed(self, without: Collection[str]) -> list[Any]:
        """What the command asks for, apart from those options, whatever the project's files say."""
        typed = click.get_current_context().params

        def kept(assigns: Iterable[str], dropped: Collection[str]) -> list[str]:
            return [a for a in assigns if a.partition("=")[0].replace("_", "-") not in dropped]

        flags = kept(typed["flags"], set(without) & set(self.plain_options))
        options = kept(typed["opt_flags"], without)
        return [str(self.cwd.resolve()), *(typed[name] for name in _DEFINING), flags, options]

    def become_restart(self, search: Run, keep: Collection[str]) -> None:
        """Changes the arguments to those of a `--restart`, with the options that it is to keep."""
        args, given = self._args, self.given_options
        if args.run_dir and (pipeline := os.getenv("RUN_DIR")):
            _redirect_step(Path(pipeline), Path(args.run_dir), search)
        for name in (*_DEFINING, *_NAMING, "run_dir", "run_id", "force_sourcecode", "needed"):
            setattr(args, name, None)
        args.restart, args.flags = str(search.dir), ()
        args.opt_flags = tuple(f"{n}={encode_flag(given[n])}" for n in keep if n in given)

    def set_attribute(self, name: str, value: Any) -> None:
        """Of the search's run."""
        self._batch.run_attrs[name] = value

    def replace_search(self, flags: Flags, options: Flags) -> None:
        """For a search that takes only the operation and its source from its proto."""
        user, batch = self._user, self._batch
        user._op_flag_vals, user._batch_trials = dict(flags), None
        given = {name: batch._op_flag_vals[name] for name in batch._user_flag_vals}
        batch._op_flag_vals, batch._max_trials = options | given, self._args.max_trials
        user.run_attrs |= {"flags": user._op_flag_vals, "trials": []}
        batch.run_attrs.pop("max_trials", None)

    def store_plan(
        self, plan: dict[str, Any], options: Flags, objective: str | None, max_trials: int | None
    ) -> None:
        batch, user = self._batch, self._user
        batch._flags_extra = {PLAN: plan}
        batch._op_flag_vals = options
        batch._objective, batch._max_trials = objective, max_trials
        # What the search adds to its own environment, it must take out of its trials' again.
        batch._op_cmd.cmd_env = {"NO_OP_INTERRUPTED_MSG": "1"}
        run_impl._apply_gpu_arg_env(self._args, batch._op_cmd.cmd_env)
        if self._args.gpus is not None or self._args.no_gpus:
            user._op_cmd.cmd_env.pop("CUDA_VISIBLE_DEVICES", None)
        batch.run_attrs.pop("objective", None)
        run_impl._op_init_cmd_args_and_env(self._args, batch)
        run_impl._op_init_label(batch)
        run_impl._op_init_run_attrs(self._args, batch)
        batch.private_env = [*plan["secrets"], *_secret_names(os.environ)]
        is_freeze_off = os.getenv("NO_PIP_FREEZE") == "1"
        if user._opdef and user._opdef.pip_freeze is not False and not is_freeze_off:
            user.run_attrs["pip_freeze"] = _installed_packages()

    def _withhold_secrets(self) -> None:
        user = self._user
        if names := _secret_names(user._opdef.env, user._opdef.env_secrets or []):
            for name in names:
                del user._op_cmd.cmd_env[name]
            user._flags_extra = (user._flags_extra or {}) | {SECRETS: names}

    @property
    def passing(self) -> dict[str, Any]:
        """As it was chosen for this command, or else as the repeated run has it."""
        return getattr(self._user, "raytune_passing", None) or stored_passing(self._user)

    @property
    def project_dir(self) -> Path:
        """Guild gives it relative to the process's own folder, and not to that of `-C`."""
        return Path(self._user._op_cmd.cmd_env.get("PROJECT_DIR") or self.cwd).absolute()

    @property
    def project_files(self) -> dict[str, Any]:
        """As the repeated run has them."""
        return (self._user._flags_extra or {}).get(LAUNCH, {}).get("project-files", {})

    def store_passing(
        self, passing: dict[str, Any], files: dict[str, Any], is_needed: bool, takes_args: bool
    ) -> None:
        """Where Guild alone would not start a run rightly, its stored command becomes our launcher.

        That is so if `is_needed`, if secrets are left out, or if a switch is on by default, since
        Guild drops `arg-switch: false` whenever it stores an operation.
        """
        user, command = self._user, self._user._op_cmd
        stored = (user._flags_extra or {}).get(LAUNCH, {})
        if self.definition:
            command.cmd_env["PROJECT_DIR"] = str(self.project_dir)  # a restart may be from anywhere
            if passing["is_command"]:
                _drop_guild_path(command.cmd_env)
            if self.is_search or SECRETS in (user._flags_extra or {}):
                self._withhold_secrets()
            flags = command.cmd_flags.items()
            switched_off = [name for name, flag in flags if flag.arg_switch is False]
            stored = {"command": command.cmd_args, "switched-off": switched_off}
            user.deps += map(_dependency, self.definition.extras.required)
        extra = user._flags_extra or {}
        restores_secrets = SECRETS in extra and "guild.op_main" not in command.cmd_args
        if is_needed or restores_secrets or stored.get("switched-off") or LAUNCH in extra:
            launch = {"command": command.cmd_args} | stored | {"passing": passing}
            launch |= {"project-files": files} if files else {}
            user._flags_extra, command.cmd_args = extra | {LAUNCH: launch}, list(LAUNCHER)
        if takes_args:
            command.flags_dest = command.cmd_env["FLAGS_DEST"] = "args"
        run_impl._op_init_cmd_args_and_env(self._args, user)
        user.run_attrs["op"] = run_impl._op_config_data(user)

    def replace_command(self, command: list[str]) -> None:
        """Gives the user's operation other arguments, which its run then keeps."""
        user = self._user
        user._op_cmd.cmd_args = command
        user._output_scalars = user._output_scalars or []  # Tune prints the values of trials
        run_impl._op_init_cmd_args_and_env(self._args, user)
        user.run_attrs["op"] = run_impl._op_config_data(user)
        user.private_env = [*user.private_env, *_secret_names(self.env)]

    @property
    def command(self) -> list[str]:
        return list(self._user._op_cmd.cmd_args)


def _redirect_step(pipeline: Path, planned: Path, search: Run) -> None:
    """A pipeline has linked to the run that it planned for its step."""
    for link in list(pipeline.iterdir()):
        if link.is_symlink() and link.resolve() == planned.resolve():
            link.unlink()
            link.symlink_to(Path("..", search.id))


def stored_passing(op: Any) -> dict[str, Any]:
    return (op._flags_extra or {}).get(LAUNCH, {}).get("passing", {})


def _drop_guild_path(env: dict[str, str]) -> None:
    """Guild adds its own site-packages for our launcher, which has them anyway. A command that
    runs another environment's Python would take its libraries from there."""
    guilds = op_util._guild_path()
    if "PYTHONPATH" in env and guilds not in op_util._os_env():
        paths = env["PYTHONPATH"].split(os.pathsep)
        env["PYTHONPATH"] = os.pathsep.join(path for path in paths if path != guilds)


def _dependency(required: tuple[Path, str]) -> Any:
    path, folder = required
    source = {"file": path.name, "target-path": folder}
    data = {"name": folder, "location": str(path.parent), "sources": [source], "config": None}
    return op_util.op_deps_for_data([data])[0]


def is_search_operation(opref: Any) -> bool:
    return opref.pkg_type == "builtin" and not opref.model_name and opref.op_name in NAMES


def _installed_packages() -> list[str]:
    """From the list that Guild has already loaded, which is far quicker than asking pip.

    That list also has setuptools' private copies, and what broken installs have left behind.
    """
    public = (d for d in pkg_resources.working_set if Path(d.location or "").name != "_vendor")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        whole = [d for d in public if d.key[0].isalnum() and d.has_version()]
    return sorted((f"{d.project_name}=={d.version}" for d in whole), key=str.lower)


def _secret_names(env: Any, declared: Iterable[str] = ()) -> list[str]:
    return [name for name, value in env.items() if privacy.is_secret(name, value, list(declared))]
