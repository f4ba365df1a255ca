"""`guild_raytune.load()`: a search as DataFrames. It imports neither Ray nor torch."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from guild_raytune.core.values import Flags
from guild_raytune.search.ranking import Score
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord

_OWN_COLUMNS = ("state", "rank", "value", "steps", "configuration", "best", "pareto", "dir")


@dataclass(frozen=True)
class Winner:
    """Under `average-over`, `value` is the mean, and the rest is of the first of its trials."""

    id: str
    flags: Flags
    value: float
    dir: Path
    checkpoint: Path | None


class Search:
    def __init__(self, record: SearchRecord) -> None:
        self._record = record
        self.id, self.objective = record.run.id, record.goals.objective.name

    def __repr__(self) -> str:
        return f"<search {self.id[:8]} with {len(self._record.trials)} trials>"

    @cached_property
    def best(self) -> Winner | None:
        if not (score := self._record.best):
            return None
        trial = score.trials[0]
        valued = trial.valued_checkpoint(self._record.rule)
        checkpoint = trial.run.dir / valued["path"] if valued else None
        return Winner(trial.run.id, trial.flags, score.value, trial.run.dir, checkpoint)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row for each trial, by its id, with its flags and the last value of each metric.

        Where a name is taken, a flag's column starts with `flag.` and a metric's with `metric.`.
        """
        record, trials = self._record, self._record.trials
        feasible = (each for each in record.scores() if each.is_feasible)
        ranked = {each.position: (rank, each) for rank, each in enumerate(feasible, 1)}
        winners, front = (
            {s.position for s in of} for of in (record.winners.values(), record.front)
        )
        rows = [_row(t, ranked.get(t.data.position), winners, front) for t in trials]
        frame = pd.DataFrame(rows, columns=_OWN_COLUMNS).astype({"rank": "Int64", "value": float})
        parts = {"flag": [t.flags for t in trials], "metric": [t.data.metrics for t in trials]}
        for kind, values in parts.items():
            part = pd.DataFrame(values)
            taken = {name: f"{kind}.{name}" for name in part if name in frame}
            frame = pd.concat([frame, part.rename(columns=taken)], axis=1)
        return frame.set_axis(pd.Index([trial.run.id for trial in trials], name="trial"))

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row for each trial, metric and step. The objective's steps count from 1."""
        rows = [
            (trial.run.id, scalar.name, scalar.step or scalar.at, scalar.value, scalar.time)
            for trial in self._record.trials
            for scalar in trial.journal.with_own_files()
        ]
        frame = pd.DataFrame(rows, columns=["trial", "metric", "step", "value", "time"])
        return frame.assign(time=pd.to_datetime(frame["time"], unit="s", utc=True))


def _row(
    trial: TrialRecord,
    ranked: tuple[int, Score[TrialRecord]] | None,
    best: set[int],
    front: set[int],
) -> tuple[object, ...]:
    data, (rank, value) = trial.data, (ranked[0], ranked[1].value) if ranked else (None, None)
    marks = data.position in best, data.position in front
    return data.state.value, rank, value, data.steps, data.position, *marks, str(trial.run.dir)


def load(search: str | None = None) -> Search:
    """The search whose id starts so, or the latest in the Guild home."""
    return Search(SearchRecord.find(search))
