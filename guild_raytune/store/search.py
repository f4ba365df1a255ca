"""A search's own run: what it searches, which runs are its trials, and which of them is best."""

import bisect
import contextlib
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from guild_raytune.compat.guild.runs import Run
from guild_raytune.compat.guild.scalars import ScalarIndex
from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import SEARCH_FILE
from guild_raytune.core.objective import Objective
from guild_raytune.core.rule import AUTO, Rule
from guild_raytune.core.states import State
from guild_raytune.core.text import some
from guild_raytune.plan.goals import Goals, Requirement
from guild_raytune.plan.plan import MAX_TRIALS, Plan
from guild_raytune.resources import slurm
from guild_raytune.search import ranking
from guild_raytune.search.ranking import Score
from guild_raytune.search.rule_choice import RuleChoice
from guild_raytune.search.trial import Trial
from guild_raytune.search.trial_state import TrialData
from guild_raytune.store import compare_columns, formats, job
from guild_raytune.store.trial import TrialRecord

_RESTORED = 10 * MAX_TRIALS  # taken from such a trial's position


@dataclass
class SearchData:
    """The content of search.json, which docs/run-format.md describes."""

    kind: str  # command, tuner or import
    objective: str | None = None
    rank_by: str = "last"
    rule: dict[str, Any] | None = None  # that `auto` has found
    members: int = 1
    space: dict[str, dict[str, Any]] = field(default_factory=dict)
    plan: dict[str, Any] | None = None
    ended_by: str | None = None  # the limit, if one ended it
    commands_taken: int = 0  # from its inbox


class SearchRecord:
    def __init__(self, run: Run, data: SearchData) -> None:
        self.run, self.data = run, data
        self.tag = f"search-{run.short_id}"
        self.front: list[Score[TrialRecord]] = []
        self.configurations: dict[int, list[TrialRecord]] = defaultdict(list)
        # A script may run several experiments, each with its own objective.
        self.winners: dict[Objective, Score[TrialRecord]] = {}
        self._index = run.ours / "trials"
        self._scalars = ScalarIndex()
        self._lock = threading.Lock()  # trials are added and ranked on several threads
        self.plan = Plan.load(data.plan) if data.plan else None
        self._further_goals: dict[str, list[Any]] = run.get("further_goals", {})
        for trial in map(Run.with_id, reversed(self._ids())):
            if trial.exists:  # or else it was deleted
                self._insert(self._apart(TrialRecord.open(trial)))
        self._choose_winners(self.scores())

    def _apart(self, record: TrialRecord) -> TrialRecord:
        """A trial that was deleted, replaced and then restored finds its place taken. It then
        stands in a configuration of its own, as if a person had added it."""
        averaged = self.plan.averaged if self.plan else []

        def clashes(other: TrialRecord) -> bool:
            ours, theirs = record.data, other.data
            differ = (n for n in ours.flags if repr(ours.flags[n]) != repr(theirs.flags.get(n)))
            return ours.member == theirs.member or not set(differ) <= set(averaged)

        while any(map(clashes, self.configurations.get(record.data.position, ()))):
            (trial := Trial(record.data)).move_to(record.data.position - _RESTORED)
            record.data = trial.data
        return record

    def _insert(self, record: TrialRecord) -> None:
        """Threads record the members of a configuration in any order."""
        members = self.configurations[record.data.position]
        bisect.insort(members, record, key=lambda each: each.data.member)

    @property
    def goals(self) -> Goals:
        if self.plan:
            return self.plan.goals
        others = map(Objective.parse, self._further_goals.get("objectives", []))
        requirements = (Requirement(**each) for each in self._further_goals.get("requirements", []))
        return Goals(Objective.parse(self.data.objective or ""), tuple(others), tuple(requirements))

    def set_further_goals(self, goals: Goals) -> None:
        """For a search that has no plan to hold them."""
        self._further_goals = {
            "objectives": list(map(str, goals.others)),
            "requirements": list(map(vars, goals.requirements)),
        }
        self.run.set("further_goals", self._further_goals)

    @property
    def rule(self) -> Rule:
        if not (found := self.data.rule):
            return Rule.given(self.data.rank_by)
        return Rule(tuple(found["names"]), found["evidence"], found["is_settled"])

    def set_rule(self, rule: Rule) -> None:
        with self._lock:
            self.data.rule = vars(rule) if self.data.rank_by == AUTO else None
            self.save()

    def find_rule(self) -> None:
        """From the trials that it has now."""
        choice = RuleChoice(self.data.rank_by)
        for trial in self.trials:
            if trial.state == State.COMPLETED:
                choice.add(trial.data.values, trial.data.steps)
        self.set_rule(choice.rule)

    def _choose_winners(self, scores: list[Score[TrialRecord]]) -> None:
        feasible = (each for each in sorted(scores, reverse=True) if each.is_feasible)
        self.winners = {each.trials[0].objective: each for each in feasible}
        self.front = ranking.front(scores, self.goals)

    @classmethod
    def open(cls, run: Run) -> "SearchRecord | None":
        path = run.ours / SEARCH_FILE
        return cls(run, SearchData(**formats.load(path))) if path.exists() else None

    @classmethod
    def all(cls) -> list["SearchRecord"]:
        return list(filter(None, map(cls.open, runs())))

    @classmethod
    def find(cls, prefix: str | None) -> "SearchRecord":
        record = cls.open(find_run(prefix))
        assert record
        return record

    @property
    def confirmations(self) -> list["SearchRecord"]:
        """The searches that ran its leaders again, oldest first."""
        found = (run for run in runs() if confirmed_id(run) == self.run.id)
        return list(filter(None, map(self.open, found)))

    def save(self) -> None:
        self.run.ours.mkdir(exist_ok=True)
        self.data.plan = self.plan.as_data() if self.plan else None
        formats.save(self.run.ours / SEARCH_FILE, vars(self.data))

    def _ids(self) -> list[str]:
        lines = self._index.read_text().split() if self._index.exists() else []
        return [line for line in dict.fromkeys(lines) if len(line) == 32]

    @property
    def trials(self) -> list[TrialRecord]:
        return [trial for _, members in sorted(self.configurations.items()) for trial in members]

    @property
    def best(self) -> Score[TrialRecord] | None:
        return self.winners.get(self.goals.objective)

    @property
    def has_completed_trial(self) -> bool:
        return any(trial.state in (State.COMPLETED, State.PRUNED) for trial in self.trials)

    def add(
        self,
        data: TrialData,
        opref: str,
        searched: list[str],
        fill: Callable[[Run], None],
        when: float | None = None,
    ) -> TrialRecord:
        """Makes a trial's run. `fill` adds what its kind has, before Guild can see the run."""
        run = Run.with_id(data.id)
        with self._lock, self._index.open("a") as index:
            index.write(f"\n{run.id}")  # first, so that a kill leaves no run unaccounted for
        run.create(when)
        fill(run)
        run.retag([self.tag], remove=["best", "pruned", "pareto"])
        run.set(
            "compare", compare_columns.of(searched, data.objective, self.data.members, self.goals)
        )
        record = TrialRecord(run, self.run.id, data)
        record.save()
        run.mark_pending()
        run.reveal(opref)
        with self._lock:
            self._insert(record)
        return record

    def score(self, position: int, rule: Rule | None = None) -> Score[TrialRecord] | None:
        trials = self.configurations[position]
        return ranking.score(trials, self.data.members, rule or self.rule, self.goals)

    def scores(self) -> list[Score[TrialRecord]]:
        return sorted(filter(None, map(self.score, self.configurations)))

    def rank(self, trial: TrialRecord) -> None:
        """Takes in a trial that has ended, and moves the tags that must move."""
        self.refresh_scalars(trial)
        with self._lock:
            if new := self.score(trial.data.position):
                leaders = {each.position: each for each in (*self.winners.values(), *self.front)}
                self._choose_winners(list((leaders | {new.position: new}).values()))
                self._tag(trial for each in (*leaders.values(), new) for trial in each.trials)
        self._link_checkpoints([trial])

    def refresh_scalars(self, trial: TrialRecord) -> None:
        self._scalars.refresh(trial.run)

    def _link_checkpoints(self, trials: Iterable[TrialRecord]) -> None:
        """An operation that requires a trial's `latest` gets the model that has its value."""
        for trial in trials:
            if trial.checkpoints.entries[1:] and trial.state.final:
                trial.checkpoints.link(trial.valued_checkpoint(self.rule))

    def rank_anew(self) -> None:
        """For when trials were deleted or changed, or a kill came between two tags."""
        with self._lock:
            self._choose_winners(self.scores())
            self._tag(self.trials)

    def _tag(self, trials: Iterable[TrialRecord]) -> None:
        holders = {"best": self.winners.values(), "pareto": self.front}
        held = {tag: {t for each in scores for t in each.trials} for tag, scores in holders.items()}
        for trial in trials:
            tags = {n: trial in held[t] for t in held for n in (t, f"{t}-{self.run.short_id}")}
            with contextlib.suppress(FileNotFoundError):  # deleted meanwhile
                trial.run.retag([n for n in tags if tags[n]], [n for n in tags if not tags[n]])

    def finish(self, limit: str | None) -> None:
        self.data.ended_by = limit
        self.save()
        self.rank_anew()  # the trials that a limit cut short now count
        self._link_checkpoints(self.trials)
        compare_columns.show_ranks(self.trials, self.scores())

    def note_taken(self, number: int) -> None:
        """For a request from its inbox, which may have changed its plan."""
        assert self.plan
        with self._lock:
            self.run.set("flags", self.plan.given_options)  # Guild passes these to a restart
            self.run.set("max_trials", self.plan.max_trials)
            if self.plan.is_changed:
                self.run.proto.set("flags", self.plan.flags)
                fixed = (name for name in self.data.space if name in self.plan.flags)
                texts = {n: {"text": f"now {self.plan.flags[n]}", "log": False} for n in fixed}
                self.data.space = self.data.space | texts | self.plan.describe_space()
            self.data.commands_taken = number
            self.save()

    def add_to_space(self, names: Iterable[str]) -> None:
        """For a searcher that has a space of its own, and for flags that are no longer searched."""
        fixed = self.plan.flags if self.plan and self.plan.is_changed else {}
        with self._lock:
            if new := sorted(set(names) - set(self.data.space)):
                for name in new:
                    text = f"now {fixed[name]}" if name in fixed else "chosen by the searcher"
                    self.data.space = self.data.space | {name: {"text": text, "log": False}}
                self.save()

    def infer_space(self) -> None:
        """For a search whose space we were not told: the flags in which its trials differ."""
        values = defaultdict(list)
        for trial in self.trials:
            for name, value in trial.data.flags.items():
                values[name].append(value)
        varied = {n: found for n, found in sorted(values.items()) if len(set(map(repr, found))) > 1}
        self.data.space = {name: _describe(found) for name, found in varied.items()}
        self.save()
        for trial in self.trials:
            columns = compare_columns.of(list(varied or values), trial.objective, 1, self.goals)
            trial.run.set("compare", columns)

    def abandon(self) -> None:
        """Gives the trials of a search that died their true status."""
        for run in map(Run.with_id, self._ids()):
            if not run.exists:
                shutil.rmtree(run.dir, ignore_errors=True)
        if deleted := [trial for trial in self.trials if not trial.run.exists]:
            for trial in deleted:
                self.remove(trial)
            self.rank_anew()
        for trial in self.trials:
            with contextlib.suppress(OSError):  # a full disk must not keep the others running
                trial.abandon()

    def reopen(self, retries_failed: bool) -> None:
        """For a restart. Marks the trials that it goes on with."""
        for record in self.trials:
            (trial := Trial(record.data)).restart(retries_failed)
            if (data := trial.data) != record.data:
                record.end(data, when=data.attempts[-1]["ended"] if data.attempts else None)

    def remove(self, trial: TrialRecord) -> None:
        with self._lock:
            self.configurations[trial.data.position].remove(trial)
        trial.close()
        shutil.rmtree(trial.run.dir, ignore_errors=True)


def runs() -> list[Run]:
    """Those of all searches, oldest first."""
    return Run.having(SEARCH_FILE)


def find_run(prefix: str | None, prefer: Callable[[Run], bool] = bool) -> Run:
    """The search whose id starts so. With no prefix, the latest of those that are preferred.

    In a SLURM job, its own come first, since other jobs may share the Guild home.
    """
    wanted = (prefix or "").removeprefix("search-")
    found = [run for run in runs() if run.id.startswith(wanted)]
    if not found or (prefix and len(found) > 1):
        problem = "several searches match" if found else "no search matches"
        raise UsageError(
            f"{problem} '{prefix}'. 'guild runs' lists them, and a trial's tag names its own."
            if prefix
            else "this Guild home has no search yet. 'guild run raytune:train' runs one."
        )
    if not prefix and (current := slurm.current_job()):
        found = [run for run in found if job.has_run_in(run, current)] or found
    return next(filter(prefer, reversed(found)), found[-1])


def load_plan(handed: dict[str, Any]) -> Plan:
    """`guild run` hands a plan to its search in the operation. Once the search has stored it, the
    operation only names that search."""
    if "stored_in" in handed:
        handed = formats.load(find_run(handed["stored_in"]).ours / SEARCH_FILE)["plan"]
    return Plan.load(handed)


def confirmed_id(search: Run) -> str | None:
    return (formats.load(search.ours / SEARCH_FILE)["plan"] or {}).get("confirms")


def _describe(values: list[Any]) -> dict[str, Any]:
    distinct = list(dict.fromkeys(map(str, values)))
    if len(distinct) > 5 and all(type(value) in (int, float) for value in values):
        low, high = min(values), max(values)
        return {"text": f"tried from {low:.3g} to {high:.3g}", "log": 0 < 30 * low < high}
    return {
        "text": f"tried {some(distinct, 10)}",
        "log": False,
    }
