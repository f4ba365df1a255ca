"""Turns a `guild run` command into a checked plan, before any run is written."""

import ast
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.compat.guild.launch import Launch
from guild_raytune.compat.guild.operation import decode_flag
from guild_raytune.compat.guild.runs import Run, refuse_unwritable_home
from guild_raytune.core import input_limits
from guild_raytune.core.errors import UsageError, refusing
from guild_raytune.core.events import Flags
from guild_raytune.core.goals import SEVERAL_OBJECTIVES
from guild_raytune.core.options import PLAIN_FLAGS, Options, option_name
from guild_raytune.core.source import imported_names
from guild_raytune.operations import (
    batch_files,
    choose_passing,
    definitions,
    in_place,
    links,
    trainer_flags,
)
from guild_raytune.operations.check_flags import FlagChecks
from guild_raytune.reporting import destination
from guild_raytune.resources.capacity import Capacity
from guild_raytune.runner.entry import Entry
from guild_raytune.runner.flags import outputs
from guild_raytune.runner.flags.passing import COMMAND_FLAG, GLOBALS, Passing
from guild_raytune.search import plan_rules
from guild_raytune.search.dimensions import parse_dimension
from guild_raytune.search.plan import Plan
from guild_raytune.store import lock
from guild_raytune.store.search import load_plan

_UNQUOTED_RANGE = r"^\s*(?:{}|default):\s*(\[-?[\d.]+(?::[\d.]+)+\])"


class RunPreparer:
    def __init__(self) -> None:
        self._confirmation: Plan | None = None

    def is_in_place(self, definition: Definition) -> bool:
        return definitions.IN_PLACE in definition.command

    def carry_out(self, name: str, given: Flags) -> str | None:
        """Returns the id of a search to take as the proto of a new one, if one is to follow."""
        self._confirmation = in_place.carry_out(name, given)
        return self._confirmation.confirms if self._confirmation else None

    def is_built_in(self, definition: Definition) -> bool:
        return any(arg.startswith(definitions.PACKAGE) for arg in definition.command)

    def is_trainer(self, definition: Definition) -> bool:
        return definitions.TRAIN in definition.command

    def is_command(self, definition: Definition) -> bool:
        return definitions.LAUNCH in definition.command

    def read_batch_file(self, path: Path, definition: Definition) -> list[Flags]:
        known = definition.defaults
        closed = bool(known) and not (
            self.is_built_in(definition) or choose_passing.takes_any_flag(definition)
        )
        return batch_files.read(path, known, decode_flag, closed)

    def adapt_flags(self, definition: Definition, given: Flags, earlier: Flags) -> Flags:
        """Returns the options that were given as plain flags, and takes them out of `given`."""
        with refusing("guild.yml"):
            input_limits.check_yaml(definition.text)
        _refuse_unquoted_ranges(definition, given)
        _expand_sequences(definition)
        is_trainer, options = self.is_trainer(definition), {}
        plain = PLAIN_FLAGS if is_trainer else ("pass-as",) if self.is_command(definition) else ()
        for flags in (definition.defaults, given):
            for name in [name for name in flags if name.replace("_", "-") in plain]:
                options[option_name(name)] = flags.pop(name)
                definition.undeclare([name])
        if is_trainer:
            trainer_flags.adapt(definition, given, earlier)
        return {name: value for name, value in options.items() if value is not None}

    def choose_passing(
        self, definition: Definition, given: Flags, earlier: Flags, stored: Any, options: Flags
    ) -> dict[str, Any]:
        """`options` are those of the command line."""
        passing = replace(Passing(**stored or {}), is_command=self.is_command(definition))
        asked = options.get("pass-as") or (
            not stored and _read_block(definition.block)[2].get("pass-as")
        )
        pass_as = Options.parse({"pass-as": asked or None}).pass_as
        if not self.is_trainer(definition):
            passing = choose_passing.choose(definition, given, earlier, passing, pass_as)
        elif pass_as:
            raise UsageError("raytune:train gives its flags to constructors. Drop pass-as.")
        return passing.as_data()

    def has_space(self, flags: Flags) -> bool:
        return any(parse_dimension(name, value) for name, value in flags.items())

    def prepare(self, launch: Launch) -> None:
        if launch.is_search:
            _store_passing(launch, self._prepare_search(launch).options.link)
        elif definition := launch.definition:
            if not self.is_built_in(definition):
                _notice_tuner(launch, definition)
            if launch.passing:
                linked = _read_block(definition.block)[2].get("link")
                _store_passing(launch, Options.parse({"link": linked}).link or None)

    def _prepare_search(self, launch: Launch) -> Plan:
        if sys.platform != "linux":
            raise UsageError(f"a search needs Linux, and this is {sys.platform}")
        refuse_unwritable_home()
        if launch.has_several_objectives:
            raise UsageError(f"--minimize or --maximize is given twice. {SEVERAL_OBJECTIVES}")
        if first := self._confirmation:
            launch.replace_search(first.flags, first.given_options)
        stored = first or (load_plan(launch.stored_plan) if launch.stored_plan else None)
        base = stored or self._plan_of_definition(launch)
        given = base.given_options | launch.plain_options | launch.options
        options = {name: value for name, value in given.items() if value is not None}
        if options.get("publish"):
            options["publish"] = str(launch.cwd / os.path.expanduser(str(options["publish"])))
        plan = replace(
            base,
            flags=launch.flags,
            rows=launch.rows or base.rows,
            given_objective=launch.objective or base.given_objective,
            given_options=options,
            max_trials=launch.max_trials or base.max_trials,
        )
        plan_rules.check(plan)
        if plan.options.max_concurrent == 0 and not launch.restarted:
            raise UsageError("with max-concurrent=0 no trial would start. Give it 1 or more.")
        _refuse_conditional_placeholders(plan, launch.command)
        if plan.options.publish:
            destination.check(Path(plan.options.publish))
        if stored and (search := launch.restarted):
            lock.refuse_if_held(search)
            plan.refuse_changes_from(stored)
        if launch.starts_trials and not plan.options.address:
            Capacity.of_this_machine(plan.options, launch.env).slots(plan.request, plan.options)
        objective = str(plan.objective) if plan.needs_objective else None
        launch.store_plan(plan.as_data(), options, objective, plan.max_trials)
        return plan

    def _plan_of_definition(self, launch: Launch) -> Plan:
        definition = launch.definition
        assert definition
        objective, max_trials, options = _read_block(definition.block)
        objective, workers = objective or definition.objective, 1
        flags = launch.flags | next(iter(launch.rows), {})
        if self.is_trainer(definition):
            workers = flags.get("train-workers") or 1
            if not flags.get("trainable"):
                objective = objective or trainer_flags.validation_loss(
                    definition, flags.get("model")
                )
            searcher = Options.parse({"searcher": (options | launch.options).get("searcher")})
            has_scheduler = searcher.scheduler != Options().scheduler
            if not (flags.get("model") or flags.get("trainable") or has_scheduler):
                options = definitions.BUNDLED_OPTIONS | options
        elif (options | launch.options).get("resize-workers"):
            raise UsageError("resize-workers is for raytune:train, which starts them. Drop it.")
        checks = FlagChecks(definition, Passing(**launch.passing or {}))
        types = checks.types(flags)
        for warning in checks.warnings(flags, types):
            print(warning, file=sys.stderr)
        return Plan(
            launch.flags,
            types=types,
            given_objective=objective,
            given_options=options,
            max_trials=max_trials,
            workers=workers,
            secrets=definition.secrets,
            defaults=checks.defaults(flags),
        )


def _refuse_conditional_placeholders(plan: Plan, command: list[str]) -> None:
    text = " ".join([*command, str(plan.flags.get(COMMAND_FLAG))])
    for name in (each.flag for each in plan.options.when if f"{{{each.flag}}}" in text):
        raise UsageError(
            f"when leaves {name} out of some trials, but the command has a place for its value. "
            "Take that out, so that the flag is passed only where it applies."
        )


def _store_passing(launch: Launch, linked: tuple[str, ...] | None) -> None:
    """With None for `linked`, a repeated run keeps its links."""
    passing = Passing(**launch.passing or {})
    if linked is not None:
        passing = replace(passing, links=links.resolve(linked, launch.project_dir))
    if launch.is_search and not launch.restarted:
        passing = replace(passing, outputs=_shared_outputs(launch, passing))
    if definition := launch.definition:
        definition.extras.excluded += passing.links
        checks = FlagChecks(definition, passing)
        for row in launch.rows or [{}]:
            flags = launch.flags | row
            checks.check(flags if launch.is_batch else {n: [value] for n, value in flags.items()})
    kept = passing.for_flags([*launch.flags, *(name for row in launch.rows for name in row)])
    is_needed, takes_args = (
        bool(passing.style or passing.links or passing.outputs),
        passing.style not in (None, GLOBALS),
    )
    launch.store_passing(kept.as_data(), is_needed, takes_args)


def _shared_outputs(launch: Launch, passing: Passing) -> dict[str, dict[str, Any]]:
    varied = {name for row in launch.rows for name in row}
    constants = {name: value for name, value in launch.flags.items() if name not in varied}
    return outputs.find(constants, passing.links, Run.new().dir)


def _read_block(block: Any) -> tuple[str | None, int | None, dict[str, Any]]:
    """The objective, the number of trials and the options of a `raytune:` block."""
    if block in (None, False):
        return None, None, {}
    if not isinstance(block, dict):
        raise UsageError(f"raytune: must hold options, as in {{scheduler: asha}}, but is '{block}'")
    given = {str(name).replace("_", "-"): value for name, value in block.items()}
    low, high, count = (given.pop(name, None) for name in ("minimize", "maximize", "max-trials"))
    if low and high:
        raise UsageError("the raytune: block has both minimize and maximize. Keep one.")
    if count is not None and type(count) is not int:
        raise UsageError(f"max-trials must be a whole number, but is '{count}'")
    extra = ("minimize", "maximize", "max-trials")
    options = {option_name(name, extra): value for name, value in given.items()}
    return f"-{high}" if high else low and str(low), count, options


def _refuse_unquoted_ranges(definition: Definition, given: Flags) -> None:
    """YAML reads `[1:10]` as a list that holds the number 70."""
    for name, value in definition.defaults.items():
        if name not in given and isinstance(value, list) and len(value) == 1:
            pattern = _UNQUOTED_RANGE.format(re.escape(name))
            if found := re.search(pattern, definition.text, re.MULTILINE):
                raise UsageError(
                    f"YAML reads {found[1]} in guild.yml as the list {value}. "
                    f'Put it in quotes: {name}: "{found[1]}"'
                )


def _expand_sequences(definition: Definition) -> None:
    """Guild makes a list of `range[1:3]` only on the command line."""
    for name, value in definition.defaults.items():
        is_text = definition.types.get(name) in ("string", "path", "existing-path")
        if isinstance(value, str) and input_limits.SEQUENCE.fullmatch(value) and not is_text:
            with refusing(f"flag {name}"):
                definition.set_default(name, decode_flag(value))


def _notice_tuner(launch: Launch, definition: Definition) -> None:
    """Has a script that builds its own Tuner started by `operations.tuner`, which records it."""
    entry = Entry.parse(launch.command)
    if not entry or definition.block is not None:
        return
    main = entry.source(definition.project_dir)
    if not main and entry.module:  # it may be installed
        main = definition.source_of(entry.main)
    if definition.names_the_plugin or (main and _imports_tune(main)):
        python, *rest = launch.command
        launch.replace_command([python, "-um", definitions.TUNER, *rest])


def _imports_tune(path: Path) -> bool:
    try:
        text = path.read_bytes()
        names = imported_names(ast.parse(text)) if b"tune" in text else set()
    except (OSError, SyntaxError, ValueError):
        return False
    return any(f"{name}.".startswith("ray.tune.") for name in names)
