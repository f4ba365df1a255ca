"""The listener that tells the user what a search is doing: a line for each trial that ends."""

import re
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from guild_raytune.algorithms.history import History
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import Resumed, SourceChosen, Started, Warned
from guild_raytune.core.files import set_aside_folder
from guild_raytune.core.states import MEMORY_FAULTS, Fault, State
from guild_raytune.core.text import duration
from guild_raytune.reporting import formatting, value_lines
from guild_raytune.reporting.console import missing_path
from guild_raytune.reporting.console.printer import Console
from guild_raytune.search import failures, other_winners
from guild_raytune.search import notifications as told
from guild_raytune.search.identical import IdenticalResults
from guild_raytune.search.trial_state import TrialData

_LAST_LINES = 8
_FIRST = 5  # configurations
_SET_ASIDE = set_aside_folder(Path())
_FAILURES_SHOWN_WHOLE = 3  # of those that end alike
_SHARED_MEMORY = (
    "DataLoader workers pass their batches through /dev/shm, which is full. Enlarge it (in Docker "
    "with --shm-size), or use fewer workers, smaller batches or a lower max-concurrent."
)
_PROTOBUF_ERROR = re.compile(
    r"ImportError: cannot import name .* from '(google\.protobuf|\S*_pb2)'"
)
_OLD_PROTOBUF = (
    "This library may need a later protobuf than the one that came with Guild. Install the library "
    "again, as with 'pip install wandb'. Searches work with the protobuf that it brings."
)


class ProgressReporter:
    def __init__(self, history: History, console: Console, project: Path, search_id: str) -> None:
        self._history, self._plan = history, history.plan
        self._console, self._project, self._search_id = console, project, search_id
        self._first: list[list[TrialData]] = []  # the configurations that completed first
        self._best: float | None = None
        self._identical = IdenticalResults()
        self._done_before = self._done = 0
        self._began = time.monotonic()
        self._failures = Counter[str]()
        self._flag_width = 0
        self._sources: set[str] = set()
        self._has_started = False

    def recall(self, earlier: Iterable[TrialData]) -> None:
        for trial in earlier:
            self._identical.add(trial)
            if trial.state.final:
                self._done_before = self._done = self._done + 1

    @property
    def _total(self) -> int:
        return self._plan.count_trials(len(self._history.own), self._history.counted)

    def __call__(self, notification: told.Notification) -> None:
        say, plan = self._console.say, self._plan
        match notification:
            case told.EventReceived(event=SourceChosen() as chosen):
                self._show_source(chosen)
            case told.EventReceived(trial, Started(command=command)) if not self._has_started:
                self._has_started = True
                say(f"{trial.short_id} runs: {formatting.printable(command)}")
            case told.EventReceived(event=Warned(text)):
                self._console.say_once(f"Warning: {formatting.printable(text)}")
            case told.EventReceived(trial, Resumed()):
                say(f"{trial.short_id} goes on {trial.describe_start()}")
            case told.TrialContinued(trial, allocation):
                self._continued(trial, allocation)
            case told.AttemptEnded():
                self._attempt_ended(notification)
            case told.FlagsChanged(trial, cloned) if cloned:
                flags = formatting.flags(trial.flags, plan.searched)
                say(
                    f"{trial.short_id} copies {cloned.short_id} at step {trial.steps}, with {flags}"
                )
            case told.TrialEnded():
                self._ended(notification)
            case told.RuleChanged(rule):
                self._console.say_once(value_lines.rule(rule))
            case told.ConfigurationEnded(trials, value) if value is not None:
                self._compare_first(trials)
            case told.ConfigurationEnded(trials) if len(trials) < len(plan.members):
                self._done += len(plan.members) - len(trials)
                flags = formatting.flags(trials[0].flags, set(plan.searched) - set(plan.averaged))
                say(f"Dropped {flags}, whose first {len(trials)} trials are clearly behind")
            case told.Notice(text):
                self._console.say_once(text)
            case told.Tick(running, best):
                self._show_live_line(len(running), best)

    def _compare_first(self, trials: list[TrialData]) -> None:
        """Early enough for the user to choose, and with enough trials for a difference to show."""
        if len(self._first) == _FIRST or any(each.state != State.COMPLETED for each in trials):
            return
        self._first.append(trials)
        if len(self._first) == _FIRST and self._total > 2 * self._done:
            rule, loss = self._history.rule, self._plan.objective.loss
            self._first.sort(key=lambda members: sum(loss(t.value(rule) or 0) for t in members))
            for other in other_winners.find(self._first, rule):
                text = value_lines.other_winner(other, self._plan.searched, self._search_id)
                self._console.say(f"So far: {text}")

    def _show_source(self, chosen: SourceChosen) -> None:
        name, source, example = self._plan.objective.name, chosen.source, chosen.example
        if source.name in self._sources:
            return
        self._console.say(f"Reading {name} from {source.description}")
        if example:
            line = formatting.printable(example.line).strip()[:200]
            self._console.say(f"  {example.series or name} = {example.value:.10g} in: {line}")
        if self._sources:
            self._console.say(
                f"Warning: other trials gave {name} elsewhere, so check that they agree"
            )
        self._sources.add(source.name)

    def _attempt_ended(self, ending: told.AttemptEnded) -> None:
        if ending.outcome.is_retried:
            waits = ending.ended.fault in MEMORY_FAULTS and ending.others
            when = " once another trial has ended" if waits else ""
            if ending.outcome.reset:
                when = f", with its earlier files set aside in {_SET_ASIDE}"
            message = formatting.printable(ending.outcome.message)
            self._console.say(f"{ending.trial.short_id} {message}; trying again{when}")
        if ending.ended.fault == Fault.OUT_OF_SHARED_MEMORY:
            self._console.say_once(_SHARED_MEMORY)

    def _continued(self, trial: TrialData, allocation: Allocation) -> None:
        if trial.state == State.INTERRUPTED:
            self._console.say(f"{trial.short_id} goes on {trial.describe_start()}")
        if trial.is_resized(allocation):
            self._console.say(
                f"{trial.short_id} resized to {allocation.describe()} at step {trial.steps}"
            )

    def _ended(self, ended: told.TrialEnded) -> None:
        trial, plan = ended.trial, self._plan
        self._done += 1
        flags = formatting.flags(trial.flags, plan.varied(trial.flags))
        self._flag_width = min(60, max(self._flag_width, len(flags)))
        parts = [trial.short_id, flags.ljust(self._flag_width), formatting.outcome(trial).ljust(17)]
        if (last := trial.progress.last) is not None:
            value = trial.value(self._history.rule)
            rivals = [] if self._best is None else [self._best]
            shown = formatting.number(last if value is None else value, rivals)
            parts.append(f"{trial.objective.name}={shown}")
            if value is None and trial.values.diverged:
                parts.append("diverged")
        metrics = trial.ranked_metrics(self._history.rule)
        parts.append(formatting.metrics(metrics, plan.goals.further_names))
        if len(plan.members) > 1 and ended.value is not None:
            parts.append(f"mean={formatting.number(ended.value)}")
        if plan.goals.margin(metrics) > 0:
            parts.append("missed a requirement")
        if ended.is_best and trial.state != State.PRUNED:
            parts.append("best so far")
            self._best = ended.value
        self._console.say(f"[{self._count}] " + "  ".join(filter(None, parts)).rstrip())
        if trial.state == State.FAILED:
            self._show_failure(trial)
        elif trial.message:
            self._console.say(f"    {trial.message}")
        self._identical.add(trial)
        if self._identical.warning:
            self._console.say_once(self._identical.warning)

    @property
    def _count(self) -> str:
        if self._plan.is_open_ended:
            return str(self._done)
        return f"{self._done}/{max(self._done, self._total)}"

    def _show_failure(self, trial: TrialData) -> None:
        run = Run.with_id(trial.id)
        output = run.last_lines(_LAST_LINES)
        lines = [formatting.printable(line)[:300] for line in output]
        self._failures[kind := failures.kind(trial)] += 1
        if self._failures[kind] > _FAILURES_SHOWN_WHOLE:
            lines = []
        for line in lines:
            self._console.say(f"    | {line}")
        if trial.cause and not any(trial.cause[:200] in line for line in lines):
            self._console.say(f"    {formatting.printable(trial.cause)}")
        self._console.say(f"    {trial.message}; see 'guild cat --output {trial.short_id}'")
        if hint := missing_path.explain(output, self._project, run.dir):
            self._console.say_once(f"    {formatting.printable(hint)}")
        if any(map(_PROTOBUF_ERROR.search, output)):
            self._console.say_once(f"    {_OLD_PROTOBUF}")

    def _show_live_line(self, running: int, best: float | None) -> None:
        parts = [f"{self._count} done", f"{running} running"]
        if best is not None:
            parts.append(f"best {self._plan.objective.name}={formatting.number(best)}")
        if (done := self._done - self._done_before) and not self._plan.is_open_ended:
            left = (time.monotonic() - self._began) / done * (self._total - self._done)
            parts.append(f"about {duration(left)} left")
        self._console.show_live(", ".join(parts))
