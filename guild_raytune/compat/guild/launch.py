"""One `guild run` command while Guild works it out: what the user gave, and what we may change."""

import os
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from guild import config, guildfile, op_util, python_util
from guild.commands import run_impl

from guild_raytune.compat.guild.operation import PLAN
from guild_raytune.compat.guild.runs import Run
from guild_raytune.compat.guild.secrets import SECRETS
from guild_raytune.core import privacy
from guild_raytune.core.events import Flags

NAMES = ("raytune", "ray-tune")


class Definition:
    """An operation as guild.yml, or Guild's reading of a script, defines it."""

    def __init__(self, opdef: Any) -> None:
        self._opdef = opdef

    @property
    def block(self) -> Any:
        """The value of `raytune:`. None if there is no such key."""
        data = self._opdef.as_data()
        value = next((True if data[n] is None else data[n] for n in NAMES if n in data), None)
        return {} if value is True else value

    @property
    def names_the_plugin(self) -> bool:
        return not set(NAMES).isdisjoint(run_impl._configured_plugins(self._opdef))

    @property
    def command(self) -> list[str]:
        if self._opdef.main and not self._opdef.exec_:
            return ["${python_exe}", "-um", "guild.op_main", *op_util.split_cmd(self._opdef.main)]
        return op_util.split_cmd(self._opdef.exec_ or "")

    @property
    def project_dir(self) -> Path:
        """The folder whose files become a run's source."""
        source = self._opdef.sourcecode.root or self._opdef.modeldef.sourcecode.root
        return Path(self._opdef.guildfile.dir or ".", source or ".")

    @property
    def selects_source(self) -> bool:
        return bool(self._opdef.sourcecode.specs or self._opdef.modeldef.sourcecode.specs)

    @property
    def is_from_guildfile(self) -> bool:
        return bool(self._opdef.guildfile.src)

    @property
    def text(self) -> str:
        """Of its guild.yml."""
        source = Path(self._opdef.guildfile.src or "")
        return source.read_text(errors="replace") if source.is_file() else ""

    @property
    def objective(self) -> str | None:
        """Guild gives every bare script the objective `loss`, which no one asked for."""
        named = self._opdef.objective and self.is_from_guildfile
        return run_impl._objective_for_opdef(self._opdef) if named else None

    @property
    def defaults(self) -> Flags:
        return {flag.name: flag.default for flag in self._opdef.flags}

    @property
    def types(self) -> dict[str, str]:
        return {flag.name: flag.type for flag in self._opdef.flags if flag.type}

    @property
    def secrets(self) -> list[str]:
        return list(self._opdef.env_secrets or [])

    def declare(self, names: Iterable[str]) -> None:
        known = {name for flag in self._opdef.flags for name in (flag.name, flag.alias)}
        new = sorted(set(names) - known)
        self._opdef.flags += [guildfile.FlagDef(name, {}, self._opdef) for name in new]

    def undeclare(self, names: Iterable[str]) -> None:
        unwanted = set(names)
        self._opdef.flags = [flag for flag in self._opdef.flags if flag.name not in unwanted]

    def coerce(self, flags: Flags) -> Flags:
        """The values with the types that their flags declare."""
        coerced = dict(flags)
        try:
            op_util._apply_coerce_flag_vals(self._opdef.flags, False, coerced)
        except op_util.InvalidFlagValue as error:
            run_impl._invalid_flag_value_error(error)
        return coerced

    def copy_no_source(self) -> None:
        self._opdef.sourcecode = guildfile._init_sourcecode(False, self._opdef.guildfile)

    def source_of(self, module: str) -> Path | None:
        try:
            paths = [str(self.project_dir), *op_util.opdef_model_paths(self._opdef)]
            return Path(python_util.find_module(module, paths)[1])
        except ImportError:
            return None


class Launch:
    """The command, once Guild has settled the operation and its flags."""

    def __init__(self, state: Any) -> None:
        self._state, self._args = state, state.args
        self._user, self._batch = state.user_op, state.batch_op

    @property
    def definition(self) -> Definition | None:
        """None when an earlier run is repeated as it is."""
        return Definition(self._user._opdef) if self._user._opdef else None

    @property
    def is_batch(self) -> bool:
        return self._batch is not None

    @property
    def is_search(self) -> bool:
        return self.is_batch and is_search_operation(self._batch.opref)

    @property
    def starts_trials(self) -> bool:
        a = self._args
        looks = a.print_trials or a.save_trials or a.print_cmd or a.print_env
        return not (looks or a.stage or a.stage_trials or a.remote)

    @property
    def restarted(self) -> Run | None:
        return Run(Path(self._state.restart_run.dir)) if self._args.restart else None

    @property
    def flags(self) -> Flags:
        return self._user._op_flag_vals

    @property
    def rows(self) -> list[Flags]:
        return self._user._batch_trials or []

    @property
    def plain_options(self) -> Flags:
        return getattr(self._user, "raytune_options", {})

    @property
    def options(self) -> Flags:
        """One that was given as `null` goes back to its default."""
        flags, given = self._batch._op_flag_vals, self._batch._user_flag_vals
        return {name: value for name, value in flags.items() if value is not None or name in given}

    @property
    def objective(self) -> str | None:
        return self._args.minimize or (self._args.maximize and f"-{self._args.maximize}") or None

    @property
    def max_trials(self) -> int | None:
        return self._batch._max_trials

    @property
    def stored_plan(self) -> dict[str, Any] | None:
        return (self._batch._flags_extra or {}).get(PLAN)

    @property
    def env(self) -> dict[str, str]:
        return os.environ | self._user.cmd_env

    @property
    def cwd(self) -> Path:
        return Path(config.cwd()).absolute()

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
        if user._opdef:
            self._withhold_secrets(plan["secrets"])
            if user._opdef.pip_freeze is not False and os.getenv("NO_PIP_FREEZE") != "1":
                installed = {f"{d.name}=={d.version}" for d in metadata.distributions()}
                user.run_attrs["pip_freeze"] = sorted(installed, key=str.lower)

    def _withhold_secrets(self, declared: list[str]) -> None:
        user = self._user
        if names := _secret_names(user._opdef.env, declared):
            for name in names:
                del user._op_cmd.cmd_env[name]
            user._flags_extra = (user._flags_extra or {}) | {SECRETS: names}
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

    @property
    def staged(self) -> Run | None:
        """The search that `--stage` wrote."""
        staged = self._args.stage and self.is_search and self._batch.run_dir
        return Run(Path(self._batch.run_dir)) if staged else None


def is_search_operation(opref: Any) -> bool:
    return opref.pkg_type == "builtin" and not opref.model_name and opref.op_name in NAMES


def _secret_names(env: Any, declared: Iterable[str] = ()) -> list[str]:
    return [name for name, value in env.items() if privacy.is_secret(name, value, list(declared))]
