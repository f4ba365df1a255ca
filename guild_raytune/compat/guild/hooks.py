"""Steps into `guild run`, whose plugin hooks cannot make an operation a search, or check one.

Each wrapper passes operations that are not ours straight on.
"""

import contextlib
import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, Protocol

import click
from guild import cli, config, file_util, op_util, plugin
from guild.commands import run_impl

from guild_raytune.compat import patching
from guild_raytune.compat.guild import flag_import, full_disk, notebook
from guild_raytune.compat.guild.definition import NAMES, Definition
from guild_raytune.compat.guild.launch import Launch, is_search_operation, stored_passing
from guild_raytune.compat.guild.runs import Run, refuse_unwritable_home
from guild_raytune.core import input_limits
from guild_raytune.core.errors import RayTuneError, refusing
from guild_raytune.core.privacy import CREDENTIAL_FILES
from guild_raytune.core.values import Flags, as_list

_SOURCE_PATTERNS = ["*.py", "*.yml", "*.yaml", "*.toml", "*.json", "*.cfg", "*.ini"]
_NOT_SOURCE_DIRS = [".*", "*/.*", "__pycache__", "node_modules", "lightning_logs", "wandb"]
_SENTINELS = ("bin/activate", "conda-meta", ".guild", ".guild-nocopy", ".guild-archive")
# A file store has a trash folder beside its experiments, and artifacts lie under a run's id.
_MLFLOW_SENTINELS = (".trash/../[0-9]*/meta.yaml", "[0-9a-f]" * 32 + "/artifacts")
_REPORT_SENTINEL = ".raytune-report.json"

_TEXT_OPTIONS = ("prev-trials", "where")  # Guild would read the id 1234e567 as infinity


class RunPreparer(Protocol):
    def option_name(self, given: str) -> str: ...
    def carry_out(self, name: str, given: Flags) -> str | None: ...
    def read_batch_file(self, path: Path, definition: Definition) -> list[Flags]: ...
    def read_sweep(
        self, definition: Definition, given: Flags, asked: Flags
    ) -> tuple[str | None, str | None]: ...
    def declare_variables(self, definition: Definition, flags: Flags) -> None: ...
    def adapt_flags(self, definition: Definition, given: Flags, earlier: Flags) -> Flags: ...
    def propose(self, definition: Definition, given: Flags, options: Flags) -> Flags: ...
    def choose_passing(
        self, definition: Definition, given: Flags, earlier: Flags, stored: Any, options: Flags
    ) -> tuple[Any, Callable[[str, Any], Any]]: ...
    def has_space(self, flags: Flags) -> bool: ...
    def prepare(self, launch: Launch) -> None: ...


def install(preparer: RunPreparer) -> None:
    if _is_our_optimizer_named():  # Guild is about to cache the script's flags there
        _with_cli_errors(refuse_unwritable_home)
    if _is_our_optimizer_named() or _is_named_in_guildfile():
        patching.after_import("guild.plugins.python_script", _spare_slow_imports)
        patching.after_import("guild.plugins.python_script", flag_import.quieten)
    patching.after_import("guild.plugins.python_script", _mend_script_module)
    patching.after_import("guild.plugins.python_script", flag_import.mend)
    patching.after_import("guild.plugins.ipynb", notebook.mend_flag_import)
    hooks = _Hooks(preparer)
    _wrap(run_impl, "_op_init_user_flags", hooks.read_flags)
    _wrap(run_impl, "_op_init_op_flags", hooks.apply_flags)
    _wrap(run_impl, "_batch_op_init_for_opdef", hooks.choose_optimizer)
    _wrap(run_impl, "_dispatch_op_cmd", hooks.dispatch)
    _wrap(op_util, "sourcecode_select_for_opdef", hooks.select_source)


def _spare_slow_imports(python_script: Any) -> None:
    importer = flag_import.QuickImporter(_is_our_optimizer_named())
    patching.wrap(python_script, "_argparse_flags_data", importer.import_flags)
    patching.wrap(python_script.PythonScriptPlugin, "_cache_data", importer.cache)


def _mend_script_module(python_script: Any) -> None:
    """The path is within the project already. Under `guild -C DIR`, Guild makes it relative to DIR
    once more, and so stores `../train` for train.py."""
    patching.wrap(python_script, "_script_module", lambda _own, path: os.path.splitext(path)[0])


def _wrap(module: Any, name: str, hook: Callable[..., Any]) -> None:
    patching.wrap(module, name, functools.partial(_with_cli_errors, hook))


def _with_cli_errors(function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    except RayTuneError as error:
        cli.error(str(error))


def _is_our_optimizer_named() -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and context.params.get("optimizer") in NAMES)


def _is_named_in_guildfile() -> bool:
    path = Path(config.cwd(), "guild.yml")
    return path.is_file() and NAMES[0].encode() in path.read_bytes()


def _check_sizes(assigns: list[str]) -> None:
    for name, _, value in (assign.partition("=") for assign in assigns):
        with refusing(f"flag {name}"):
            input_limits.check_flag_value(value)


def _options(args: Any) -> Flags:
    assigns = (arg.partition("=") for arg in args.opt_flags or ())
    return {name.replace("_", "-"): value for name, _, value in assigns}


def _limits(args: Any) -> Flags:
    objective = args.minimize or (f"-{args.maximize}" if args.maximize else None)
    return {"max-trials": args.max_trials, "objective": objective}


class _Hooks:
    def __init__(self, preparer: RunPreparer) -> None:
        self._preparer = preparer

    def _is_ours(self, op: Any) -> bool:
        if not op._opdef:
            return False
        definition = Definition(op._opdef)
        return (
            _is_our_optimizer_named()
            or definition.block not in (None, False)
            or definition.is_trainer
            or definition.is_command
            or bool(op._run and NAMES[0] in op._run.get("plugins", []))
        )

    def read_flags(self, guilds_own: Any, args: list[str], op: Any) -> None:
        if op._opdef and is_search_operation(op._opdef.opref):
            _check_sizes(args)
            assigns = (arg.partition("=") for arg in args)
            options = [(self._preparer.option_name(n), eq, value) for n, eq, value in assigns]
            guilds_own(list(map("".join, options)), op)
            for name, _, value in options:
                if name in _TEXT_OPTIONS and op._user_flag_vals[name] is not None:
                    op._user_flag_vals[name] = value
            return None
        if not self._is_ours(op):
            return guilds_own(args, op)
        files, assigns = op_util.split_batch_files(args)
        _check_sizes(assigns)
        guilds_own(assigns, op)
        paths = [Path(run_impl._resolve_batch_file(name)) for name in files]
        definition = Definition(op._opdef)
        earlier = op._run.get("flags", {}) if op._run else {}
        self._preparer.declare_variables(definition, earlier | op._user_flag_vals)
        rows = [row for path in paths for row in self._preparer.read_batch_file(path, definition)]
        definition.declare(name for row in rows for name in row)
        # As in Guild, the command line wins over a batch file.
        given = op._user_flag_vals
        op._batch_trials = [{n: v for n, v in row.items() if n not in given} for row in rows]
        return None

    def apply_flags(self, guilds_own: Any, args: Any, op: Any) -> None:
        if not op._opdef:
            return guilds_own(args, op)
        definition = Definition(op._opdef)
        if definition.is_in_place and not (args.stage or args.remote):
            self._run_in_place(args, op)
        if self._is_ours(op) and not is_search_operation(op._opdef.opref):
            self._adopt(args, op, definition)
        guilds_own(args, op)
        if definition.is_built_in:
            flags, given = op._op_flag_vals, op._user_flag_vals
            op._op_flag_vals = {n: v for n, v in flags.items() if v is not None or n in given}
        return None

    def _run_in_place(self, args: Any, op: Any) -> NoReturn:
        if proto := self._preparer.carry_out(op._opdef.name, op._user_flag_vals):
            args.opspec, args.flags, args.proto = None, (), proto
            run_impl.main(args)
        raise SystemExit(0)

    def _adopt(self, args: Any, op: Any, definition: Definition) -> None:
        ours = plugin.for_name(NAMES[0])
        if ours not in op._plugins:
            op._plugins.append(ours)
            op.run_attrs["plugins"].append(ours.name)
        earlier = op._run.get("flags", {}) if op._run else {}
        if op._run:  # Guild would silently drop the flags that were declared on the fly
            definition.declare([*op._run.get("op")["op-cmd"].get("cmd-flags", {}), *earlier])
        if args.force_flags:
            definition.declare(op._user_flag_vals)
        given, rows = op._user_flag_vals, op._batch_trials or []
        if definition.is_sweep:
            self._adopt_sweep(args, op, definition)
        first_row: Flags = next(iter(rows), {})
        op.raytune_options = self._preparer.adapt_flags(definition, given, earlier | first_row)
        options = op.raytune_options | _options(args)
        if options.get("pass-as") not in (None, "equals"):  # a dotted name is then no dict's entry
            definition.undeclare(name for name in definition.extras.optional if "." in name)
        is_search = args.optimizer in NAMES or (
            not args.optimizer and (args.optimize or args.opt_flags)
        )
        if is_search and not (op._run or rows or definition.is_sweep):
            chosen = self._preparer.propose(definition, given, options | _limits(args))
            op.raytune_options |= chosen
            options |= chosen
        columns = defaultdict[str, list[Any]](list)
        for name, cell in (item for row in rows for item in row.items()):
            columns[name] += as_list(cell)
        op.raytune_passing, adapt = self._preparer.choose_passing(
            definition, dict(columns) | given, earlier, stored_passing(op), options
        )
        for flags in (*rows, given):
            flags.update({name: adapt(name, value) for name, value in flags.items()})
        for row in rows:
            definition.coerce(row)

    def _adopt_sweep(self, args: Any, op: Any, definition: Definition) -> None:
        definition.undeclare(["file"])  # a parameter may have that name
        if not op._run:
            asked = _options(args) | _limits(args)
            name, description = self._preparer.read_sweep(definition, op._user_flag_vals, asked)
            args.batch_label = args.batch_label or name
            args.batch_comment = args.batch_comment or description
        elif "file" in op._user_flag_vals and "file" not in op._run.get("flags", {}):
            cli.error("a repeated run keeps what its sweep file said. Drop file, or start anew.")

    def choose_optimizer(self, guilds_own: Any, opdef: Any, state: Any) -> None:
        args, op, definition = state.args, state.user_op, Definition(opdef)
        implied = not args.optimizer and not (args.optimize and opdef.optimizers)
        # Of a repeated trial's flags, a list is one value, and `train[:10%]` is no function.
        repeats_trial = op._run and self._is_ours(op)
        varied = op._user_flag_vals if repeats_trial else op._op_flag_vals
        asked = args.optimize or args.opt_flags or op._batch_trials or definition.extras.block
        is_search = asked or self._preparer.has_space(varied)
        if repeats_trial and (is_search or args.optimizer):
            kept = {n: v for n, v in op._op_flag_vals.items() if n not in varied}
            op._op_flag_vals.update({n: [v] for n, v in kept.items() if isinstance(v, list)})
        elif repeats_trial:
            return None
        if not (implied and definition.block not in (None, False)):
            return guilds_own(opdef, state)
        if is_search:
            state.batch_op = run_impl.Operation()
            state.batch_op._opdef = run_impl.opdef_for_opspec(NAMES[0])
        return None

    def dispatch(self, guilds_own: Any, state: Any) -> None:
        launch = Launch(state)
        if is_search_operation(state.user_op.opref):
            cli.error("raytune is an optimizer. Use it as 'guild run OPERATION -o raytune'.")
        if state.args.remote and state.user_op.opref.pkg_name == "guild-raytune":
            cli.error(
                "Guild sends a project to a remote as a package, and so needs an operation in "
                "guild.yml. Define one with 'extends: guild_raytune.templates/lightning' or "
                "another template, and run that with --remote."
            )
        self._preparer.prepare(launch)
        with full_disk.tolerated() if launch.is_search else contextlib.nullcontext():
            guilds_own(state)
        if launch.is_search and state.args.stage and (folder := state.batch_op.run_dir):
            Run(Path(folder)).forget_secrets()

    def select_source(self, guilds_own: Any, opdef: Any) -> Any:
        """Guild's default takes any small text file, data and credentials too, and stops at 100."""
        definition, select = Definition(opdef), guilds_own(opdef)
        is_command, extras = definition.is_command, definition.extras
        if not select:
            return select
        rules = select.rules
        if (is_command or definition.is_trainer) and not definition.selects_source:
            patterns, kind = ("*", "text") if is_command else (_SOURCE_PATTERNS, None)
            rules = [
                file_util.exclude(_NOT_SOURCE_DIRS, type="dir"),
                *(file_util.exclude("*", type="dir", sentinel=name) for name in _SENTINELS),
                file_util.include(patterns, type=kind, size_lt=1 << 20, max_matches=1000),
                file_util.exclude([f"{top}{n}" for n in CREDENTIAL_FILES for top in ("", "*/")]),
                file_util.include("*.py"),
            ]
        if extras.included:
            rules = [*rules, file_util.include(extras.included)]
        for name in extras.excluded:
            # As a wildcard pattern, a bare name would match at any depth.
            path = rf"{re.escape(name)}(/|$)"
            files = file_util.exclude(path, regex=True)
            rules = [*rules, files, file_util.exclude(path, type="dir", regex=True)]
        if rules is select.rules and select.disabled:
            return select
        return file_util.FileSelect(select.root, [*_written_by_searches(), *rules])


def _written_by_searches() -> list[Any]:
    """MLflow's stores and our reports. They would crowd the source out, and change its digest."""
    marks = (*_MLFLOW_SENTINELS, _REPORT_SENTINEL)
    return [
        file_util.exclude("mlruns", type="dir"),
        *(file_util.exclude("*", type="dir", sentinel=mark) for mark in marks),
    ]
