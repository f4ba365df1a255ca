"""A search's own run: what it searches, which runs are its trials, and which of them is best."""

import bisect
import contextlib
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from guild_raytune.compat.guild.runs import Run
from guild_raytune.compat.guild.scalars import ScalarIndex
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Objective, State
from guild_raytune.search.ranking import Score, score
from guild_raytune.search.trial_state import TrialData
from guild_raytune.store import formats, mean_curve
from guild_raytune.store.trial import TrialRecord

FILE = "search.json"


@dataclass
class SearchData:
    """The content of search.json, which docs/run-format.md describes."""

    kind: str  # command, tuner or import
    objective: str | None = None
    rank_by: str = "last"
    members: int = 1
    space: dict[str, dict[str, Any]] = field(default_factory=dict)
    plan: dict[str, Any] | None = None


class SearchRecord:
    def __init__(self, run: Run, data: SearchData) -> None:
        self.run, self.data = run, data
        self.tag, self.best_tag = f"search-{run.short_id}", f"best-{run.short_id}"
        self.configurations: dict[int, list[TrialRecord]] = defaultdict(list)
        self.winners: dict[
            Objective, Score[TrialRecord]
        ] = {}  # a script may run several experiments
        self._index = run.ours / "trials"
        self._scalars = ScalarIndex()
        self._lock = threading.Lock()  # trials are added and ranked on several threads
        for trial in map(Run.with_id, self._ids()):
            if trial.exists:  # or else it was deleted
                record = TrialRecord.open(trial)
                self.configurations[record.data.position].append(record)
        for found in self.scores():
            self.winners.setdefault(found.trials[0].objective, found)

    @classmethod
    def open(cls, run: Run) -> "SearchRecord | None":
        path = run.ours / FILE
        return cls(run, SearchData(**formats.load(path))) if path.exists() else None

    @classmethod
    def all(cls) -> list["SearchRecord"]:
        return list(filter(None, map(cls.open, Run.all())))

    @classmethod
    def find(cls, prefix: str | None) -> "SearchRecord":
        """The search whose id starts so, or the latest."""
        wanted = (prefix or "").removeprefix("search-")
        found = [r for r in Run.all() if r.id.startswith(wanted) and (r.ours / FILE).exists()]
        if not found or (prefix and len(found) > 1):
            problem = "several searches match" if found else "no search matches"
            raise UsageError(
                f"{problem} '{prefix}'. 'guild runs' lists them, and a trial's tag names its own."
                if prefix
                else "this Guild home has no search yet. 'guild run raytune:train' runs one."
            )
        record = cls.open(found[-1])
        assert record
        return record

    def save(self) -> None:
        self.run.ours.mkdir(exist_ok=True)
        formats.save(self.run.ours / FILE, vars(self.data))

    def _ids(self) -> list[str]:
        lines = self._index.read_text().split() if self._index.exists() else []
        return [line for line in lines if len(line) == 32]

    @property
    def trials(self) -> list[TrialRecord]:
        return [trial for _, members in sorted(self.configurations.items()) for trial in members]

    @property
    def best(self) -> Score[TrialRecord] | None:
        return self.winners.get(Objective.parse(self.data.objective or ""))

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
        run.retag([self.tag], remove=["best", "pruned"])
        run.set("compare", _columns(searched, data.objective, self.data.members))
        record = TrialRecord(run, self.run.id, data)
        record.save()
        run.mark_pending()
        run.reveal(opref)
        with self._lock:
            bisect.insort(self.configurations[data.position], record, key=lambda r: r.data.member)
        return record

    def score(self, position: int) -> Score[TrialRecord] | None:
        return score(self.configurations[position], self.data.members, self.data.rank_by)

    def scores(self) -> list[Score[TrialRecord]]:
        return sorted(filter(None, map(self.score, self.configurations)))

    def rank(self, trial: TrialRecord) -> None:
        """Takes in a trial that has ended, and moves the `best` tags if they must move."""
        self._scalars.refresh(trial.run)
        with self._lock:
            new, old = self.score(trial.data.position), self.winners.get(trial.objective)
            if not new or (old and old <= new):
                return
            self.winners[trial.objective] = new
            for loser in old.trials if old else ():
                with contextlib.suppress(FileNotFoundError):  # deleted meanwhile
                    loser.run.retag(remove=["best", self.best_tag])
            for winner in new.trials:
                with contextlib.suppress(FileNotFoundError):
                    winner.run.retag(["best", self.best_tag])

    def rank_anew(self) -> None:
        """For when trials were deleted or changed, or a kill came between two tags."""
        self.winners = {found.trials[0].objective: found for found in reversed(self.scores())}
        best = {trial for found in self.winners.values() for trial in found.trials}
        for trial in self.trials:
            tags = ["best", self.best_tag]
            trial.run.retag(tags) if trial in best else trial.run.retag(remove=tags)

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
            trial.run.set("compare", _columns(list(varied or values), trial.data.objective, 1))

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
        for trial in self.trials:
            if (data := trial.data.restarted(retries_failed)) != trial.data:
                trial.end(data, when=data.attempts[-1]["ended"] if data.attempts else None)

    def remove(self, trial: TrialRecord) -> None:
        with self._lock:
            self.configurations[trial.data.position].remove(trial)
        trial.close()
        shutil.rmtree(trial.run.dir, ignore_errors=True)


def _describe(values: list[Any]) -> dict[str, Any]:
    distinct = list(dict.fromkeys(map(str, values)))
    if len(distinct) > 5 and all(type(value) in (int, float) for value in values):
        low, high = min(values), max(values)
        return {"text": f"tried from {low:.3g} to {high:.3g}", "log": 0 < 30 * low < high}
    return {
        "text": "tried " + ", ".join(distinct[:10]) + ", ..." * (len(distinct) > 10),
        "log": False,
    }


def _columns(searched: list[str], objective: Objective, members: int) -> list[str]:
    name = objective.name
    scalars = [name, mean_curve.name_of(name)] if members > 1 else [name]
    flags = [f"={flag}" for flag in searched if flag.split() == [flag]]
    quoted = [f"'{s}'" if " " in s else s for s in scalars if s]
    return [*flags, *quoted, ".trial_steps as steps", ".pruned"]
