"""Tasks from recorded learning curves. docs/performance.md gives their format and their sources."""

import functools
import json
import math
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from reference import COUNTS, Reference

SECONDS = 20  # of simulated time, that a training of mean cost takes
_NOT_APPLIED = 0.1  # the distance to a flag that a row does not have


def family(folder):
    names = json.loads(Path(folder, "meta.json").read_text())["tasks"]
    return [Recorded(str(folder), name) for name in names]


@functools.cache
def _load(folder, name):
    meta = json.loads(Path(folder, "meta.json").read_text())
    return meta, dict(np.load(Path(folder, f"{name}.npz")))


@dataclass(frozen=True)
class Recorded:
    """A configuration gets the nearest row of a table, and a trial one of that row's seeds."""

    folder: str
    name: str

    @property
    def key(self):
        return f"{Path(self.folder).name} {self.name}"

    @property
    def _meta(self):
        return _load(self.folder, self.name)[0]

    @property
    def _table(self):
        return _load(self.folder, self.name)[1]

    @property
    def _columns(self):
        return self._meta["tasks"][self.name]

    @property
    def objective(self):
        return "-value" if self._meta["direction"] == "max" else "value"

    @property
    def rank_by(self):
        return self._meta["rank_by"]

    @property
    def flags(self):
        return {name: _flag(column) for name, column in self._columns.items()}

    @property
    def steps(self):
        return int(self._table["lengths"].max())

    @property
    def mean_steps(self):
        return float(self._table["lengths"].mean())

    @property
    def is_timed(self):
        """Whether its budget is time, since the cost of a step varies."""
        return "cost" in self._table and self.steps > 1

    @functools.cached_property
    def _units(self):
        columns = zip(self._columns.values(), self._table["configs"].T, strict=True)
        return np.stack([_unit(column, values) for column, values in columns], axis=1)

    def row(self, flags):
        point = [
            _unit(each, each["choices"].index(flags[name]) if "choices" in each else flags[name])
            for name, each in self._columns.items()
        ]
        squares = np.nan_to_num(np.minimum((self._units - point) ** 2, 1), nan=_NOT_APPLIED)
        return int(np.argmin(squares @ [each["weight"] for each in self._columns.values()]))

    def training(self, flags, seed):
        """The value and the seconds of each step."""
        row, table = self.row(flags), self._table
        drawn = random.Random(f"{seed} {flags}").randrange(table["curves"].shape[1])
        length = table["lengths"][row]
        seconds = np.full(length, SECONDS / self.mean_steps)
        if "cost" in table:
            seconds = np.diff(table["cost"][row, :length], prepend=0) * SECONDS / self._mean_cost
        return table["curves"][row, drawn, :length].astype(float), seconds

    @functools.cached_property
    def _mean_cost(self):
        lengths = self._table["lengths"]
        return float(self._table["cost"][np.arange(len(lengths)), lengths - 1].mean())

    def true_value(self, flags, steps):
        row = self.row(flags)
        return float(self._true_values(self._table["curves"][[row]], np.array([steps]))[0])

    def _true_values(self, curves, lengths):
        """The mean over the seeds that have not diverged, with higher always better."""
        gains = curves * (1 if self._meta["direction"] == "max" else -1)
        if self.rank_by == "best":
            gains = np.fmax.accumulate(gains, axis=2)
        ends = np.ma.masked_invalid(gains[np.arange(len(gains)), :, lengths - 1])
        return ends.mean(axis=1).filled(-np.inf)

    def reference(self, _cache):
        """Random trainings draw from the space and not from the rows, as a tuner does."""
        table, rng = self._table, np.random.default_rng(0)
        true = self._true_values(table["curves"], table["lengths"])
        top, median = float(true.max()), float(np.median(true))
        rows = self._random_rows()
        seeds = rng.integers(table["curves"].shape[1], size=len(rows))
        seen = self._true_values(table["curves"][rows, seeds][:, None], table["lengths"][rows])
        worst = top - 2 * (top - median)
        ordered = np.maximum(true[rows][np.argsort(seen, kind="stable")], worst)
        shares = np.arange(len(rows) + 1) / len(rows)
        return Reference(median, top, [float(np.diff(shares**n) @ ordered) for n in COUNTS[:-1]])

    def _random_rows(self):
        from guild_raytune.plan.space import Space

        if len(self._units) > 10_000:  # a whole grid
            return np.arange(len(self._units))
        space = Space.parse(self.flags, {})
        return np.array([self.row(space.sample("reference", n)) for n in range(4000)])


def _flag(column):
    if listed := column.get("choices") or column.get("values"):
        return listed
    kinds = [["uniform", "loguniform"], ["randint", "logint"]][column["integer"]]
    low, high = (int(x) if column["integer"] else float(x) for x in (column["low"], column["high"]))
    return f"{kinds[column['log']]}[{low!r}:{high!r}]"


def _unit(column, values):
    """A choice stays its index, so that any two are at least 1 apart."""
    if "choices" in column:
        return values
    scale = np.log if column["log"] else np.asarray
    low, high = scale(column["low"]), scale(column["high"])
    return (scale(values) - low) / ((high - low) or math.inf)
