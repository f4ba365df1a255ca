"""Turns a `guild run` command into a checked plan, before any run is written."""

import functools
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.compat.guild.launch import Launch
from guild_raytune.compat.guild.runs import refuse_unwritable_home
from guild_raytune.core import input_limits
from guild_raytune.core.errors import UsageError, refusing
from guild_raytune.core.values import Flags
from guild_raytune.flags import choice, source_flags, unread_flags
from guild_raytune.flags.checks import FlagChecks
from guild_raytune.flags.passing import COMMAND_FLAG, Passing
from guild_raytune.flags.script import Script
from guild_raytune.launch import (
    around_limits,
    batch_files,
    definitions,
    guildfile,
    own_tuner,
    proposal,
    requeue,
    stored_passing,
    sweep,
    trainer_flags,
    trial_resources,
)
from guild_raytune.plan import changes, rules
from guild_raytune.plan.goals import SEVERAL_OBJECTIVES
from guild_raytune.plan.notation import parse_dimension
from guild_raytune.plan.options import PLAIN_FLAGS, Options, option_name
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting.report import destination
from guild_raytune.resources.capacity import Capacity
from guild_raytune.store import earlier_runs, lock
from guild_raytune.store.search import load_plan


class RunPreparer:
    def __init__(self) -> None:
        self._confirmation: Plan | None = None
        self._agent: dict[str, Any] = {}  # of a sweep that has just been read

    def option_name(self, given: str) -> str:
        return option_name(given)

    def carry_out(self, name: str, given: Flags) -> str | None:
        """Returns the id of a search to take as the proto of a new one, if one is to follow."""
        from guild_raytune.launch import in_place  # which imports the console

        self._confirmation = in_place.carry_out(name, given)
        return self._confirmation.confirms if self._confirmation else None

    def read_batch_file(self, path: Path, definition: Definition) -> list[Flags]:
        known, script = definition.defaults, Script(definition, definition.command)
        closed = bool(known) and not (definition.is_built_in or script.takes_any_flag)
        return batch_files.read(path, known, closed, functools.cache(script.is_boolean))

    def read_sweep(
        self, definition: Definition, given: Flags, asked: Flags
    ) -> tuple[str | None, str | None]:
        """Adds its parameters to `given`, and returns its name and its description."""
        root = definition.project_dir
        path = root / os.path.expanduser(str(given.pop("file", definitions.SWEEP_FILE)))
        found = sweep.read(
            path, root, given, {n: None if v == "null" else v for n, v in asked.items()}
        )
        given.update(found.flags)
        definition.extras.block, self._agent = found.block, asdict(found.agent)
        for note in found.notes:
            print(note, file=sys.stderr)
        return found.name, found.description

    def declare_variables(self, definition: Definition, flags: Flags) -> None:
        source_flags.declare(definition, flags)

    def adapt_flags(self, definition: Definition, given: Flags, earlier: Flags) -> Flags:
        """Returns the options that were given as plain flags, and takes them out of `given`."""
        with refusing("guild.yml"):
            input_limits.check_yaml(definition.text)
        guildfile.refuse_unquoted_ranges(definition, given)
        guildfile.expand_sequences(definition)
        around_limits.apply(definition.limits, given, definition.defaults | earlier)
        options, plain = {}, tuple[str, ...]()
        if definition.is_trainer:
            plain = PLAIN_FLAGS
        elif definition.is_command and not definition.is_sweep:
            plain = ("pass-as",)
        for flags in (definition.defaults, given):
            for name in [name for name in flags if name.replace("_", "-") in plain]:
                options[option_name(name)] = flags.pop(name)
                definition.undeclare([name])
        if definition.is_trainer:
            trainer_flags.adapt(definition, given, earlier)
        return {name: value for name, value in options.items() if value is not None}

    def propose(self, definition: Definition, given: Flags, options: Flags) -> Flags:
        return proposal.complete(definition, given, options)

    def choose_passing(
        self, definition: Definition, given: Flags, earlier: Flags, stored: Any, options: Flags
    ) -> tuple[dict[str, Any], Callable[[str, Any], Any]]:
        """How the flags are passed, and what adapts their values. `options` are the command's."""
        passing = replace(Passing(**stored), is_command=definition.is_command)
        passing = replace(passing, wandb=self._agent or passing.wandb)
        asked = options.get("pass-as")
        if not (asked or stored):
            asked = guildfile.read_block(definition.block).options.get("pass-as")
        pass_as = Options.parse({"pass-as": asked or None}).pass_as
        if not definition.is_trainer:
            passing = choice.choose(definition, given, earlier, passing, pass_as)
            return asdict(passing), functools.partial(choice.adapt_value, definition, passing)
        if pass_as:
            raise UsageError("raytune:train gives its flags to constructors. Drop pass-as.")
        return asdict(passing), lambda _name, value: value

    def has_space(self, flags: Flags) -> bool:
        return any(parse_dimension(name, value) for name, value in flags.items())

    def takes_up_earlier(self, launch: Launch) -> bool:
        """Whether the command has become a restart, because its job was requeued."""
        if is_restart := requeue.take_up_earlier(launch):
            self._confirmation = None
        return is_restart

    def prepare(self, launch: Launch) -> None:
        if launch.is_search:
            stored_passing.store(launch, self._prepare_search(launch).options.link)
        elif definition := launch.definition:
            if not definition.is_built_in:
                own_tuner.notice(launch, definition)
            if launch.passing:
                linked = guildfile.read_block(definition.block).options.get("link")
                stored_passing.store(launch, Options.parse({"link": linked}).link or None)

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
        if stored and not first:
            base = _with_new_flags(stored, launch)
        plan = replace(
            base,
            flags=launch.flags,
            rows=launch.rows or base.rows,
            given_objective=launch.objective or base.given_objective,
            given_options=options,
            max_trials=launch.max_trials or base.max_trials,
        )
        if not stored:
            plan = _with_default_searcher(plan)
        elif not first and plan.options.where != stored.options.where:
            plan = replace(plan, is_changed=True)
        plan = trial_resources.choose(plan, launch)
        rules.check(plan)
        if plan.options.max_concurrent == 0 and not launch.restarted:
            raise UsageError("with max-concurrent=0 no trial would start. Give it 1 or more.")
        _refuse_conditional_placeholders(plan, launch.command)
        earlier_runs.named_search(plan)
        if plan.options.publish:
            destination.check(Path(plan.options.publish))
        if stored and (search := launch.restarted):
            lock.refuse_if_held(search)
            changes.check(stored, plan)
        if launch.starts_trials and not plan.options.address:
            Capacity.of_this_machine(plan.options, launch.env).slots(plan.request, plan.options)
        objective = str(plan.objective) if plan.needs_objective else None
        launch.store_plan(plan.as_data(), plan.given_options, objective, plan.max_trials)
        return plan

    def _plan_of_definition(self, launch: Launch) -> Plan:
        definition = launch.definition
        assert definition
        objective, max_trials, options = guildfile.read_block(definition.block)
        objective, workers = objective or definition.objective, 1
        flags = launch.flags | next(iter(launch.rows), {})
        if definition.is_trainer:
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
        checks = FlagChecks(definition, Passing(**launch.passing))
        types = checks.types(flags)
        averaged = (options | launch.options).get("average-over")
        searched = {name: value for name, value in flags.items() if name != averaged}
        unread = unread_flags.check(definition, Passing(**launch.passing), searched)
        for warning in [*unread, *checks.warnings(flags, types)]:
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
            unset=checks.unset(flags) if not launch.rows else {},
        )


def _with_default_searcher(plan: Plan) -> Plan:
    """It is stored as if it were given, so that a restart with another budget keeps it."""
    is_open = "searcher" not in plan.given_options and not (plan.rows or plan.scheduler.pauses)
    suits = not plan.space.is_grid and (plan.options.has_budget or plan.space.has_around)
    if not (is_open and (suits or plan.options.prev_trials != "batch")):
        return plan
    if not (plan.given_objective or plan.needs_objective):
        return plan
    options = {"searcher": "auto"} | plan.given_options
    if plan.options.resize != "no":
        options = {"scheduler": plan.options.scheduler} | options
    return replace(plan, given_options=options)


def _with_new_flags(stored: Plan, launch: Launch) -> Plan:
    launch.flags.update({n: v for n, v in stored.flags.items() if n not in launch.flags})
    plan = stored.with_flags(launch.flags)
    if plan is stored or not launch.definition:
        return plan
    checks = FlagChecks(launch.definition, Passing(**launch.passing))
    types, defaults = checks.types(launch.flags), checks.defaults(launch.flags)
    reals = {name: kind for name, kind in types.items() if kind == "float"}
    unset = checks.unset(stored.flags) | plan.unset
    return replace(plan, types=plan.types | reals, defaults=defaults | plan.defaults, unset=unset)


def _refuse_conditional_placeholders(plan: Plan, command: list[str]) -> None:
    text = " ".join([*command, str(plan.flags.get(COMMAND_FLAG))])
    if placed := [each.flag for each in plan.options.when if f"{{{each.flag}}}" in text]:
        raise UsageError(
            f"when leaves {placed[0]} out of some trials, but the command has a place for its "
            "value. Take that out, so that the flag is passed only where it applies."
        )
