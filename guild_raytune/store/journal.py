"""A trial's scalars: the journal that the plugin trusts, and the event files that Guild reads."""

import itertools
import json
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import eventfile
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.statements import Says, Statement
from guild_raytune.store import script_events


@dataclass(frozen=True)
class Mark:
    """A point in a history, to which it can be cut back without reading what came before."""

    journal_size: int = 0
    published_size: int = 0
    count: int = 0
    steps: int = 0
    latest: dict[str, Scalar] = field(default_factory=dict)


class Journal:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._journal, self._published = run.ours / "scalars.jsonl", run.path(eventfile.OURS)
        self._latest: dict[str, Scalar] = {}
        self.count = self._steps = 0

    def __iter__(self) -> Iterator[Scalar]:
        return self._read(Mark())

    def _read(self, start: Mark) -> Iterator[Scalar]:
        """The journal says only whether a scalar is a step, so steps are numbered as they come."""
        steps = itertools.count(start.steps + 1)
        try:
            with self._journal.open("rb") as lines:
                lines.seek(start.journal_size)
                for name, value, time, at, folder, is_step, *counters in map(json.loads, lines):
                    if not name and counters:
                        stated = counters[0] | {"says": Says(counters[0]["says"])}
                        yield Scalar.stating(Statement(**stated), time)
                        continue
                    step = next(steps) if is_step else 0
                    yield Scalar(name, value, time, at, folder, step, tuple(map(tuple, counters)))
        except (FileNotFoundError, ValueError):  # a kill can tear the last line
            return

    def numbers(self) -> Iterator[Scalar]:
        return (scalar for scalar in self if not scalar.statement)

    def objective(self) -> Iterator[Scalar]:
        return (scalar for scalar in self if scalar.step)

    def append(self, scalars: Iterable[Scalar]) -> None:
        placed = [self._place(scalar) for scalar in scalars]
        with self._journal.open("a") as journal:
            journal.writelines(map(_line, placed))
        self._publish(placed)

    def _place(self, scalar: Scalar) -> Scalar:
        """A scalar with no step of its own goes at the trial's, or after its own last one."""
        self.count += 1
        self._steps = scalar.step or self._steps
        if scalar.at is None:
            before = self._latest.get(scalar.name)
            scalar = scalar._replace(at=max((before.at or 0) + 1 if before else 1, self._steps))
        self._latest[scalar.name] = scalar
        return scalar

    def _publish(self, scalars: Iterable[Scalar]) -> None:
        """Shows Guild those that it does not find in the script's own files."""
        rest = (scalar for scalar in scalars if not (scalar.folder or scalar.statement))
        if first := next(rest, None):
            eventfile.append(self._published, itertools.chain([first], rest))

    def mark(self) -> Mark:
        sizes = _size(self._journal), _size(self._published)
        return Mark(*sizes, self.count, self._steps, dict(self._latest))

    def truncate(self, mark: Mark, time: float) -> None:
        """Drops what came after the mark, except for the scalars up to `time`.

        Those were written before the mark and read after it, as happens with TensorBoard files.
        """
        late = [scalar for scalar in self._read(mark) if scalar.time <= time]
        if mark.count + len(late) < self.count:
            os.truncate(self._journal, mark.journal_size)
            if self._published.exists():
                os.truncate(self._published, mark.published_size)
            self.count, self._steps, self._latest = mark.count, mark.steps, dict(mark.latest)
            self.append(late)

    def until(self, count: float, time: float) -> Iterator[Scalar]:
        """The first `count` scalars, and of the rest those up to `time`.

        Times are compared only within an attempt, since two nodes' clocks may differ.
        """
        return (scalar for index, scalar in enumerate(self) if index < count or scalar.time <= time)

    def rewrite(self, count: float, time: float, source: "Journal | None" = None) -> None:
        """Keeps what `until` gives, of its own scalars or of another trial's."""
        kept = (source or self).until(count, time)
        self.replace(scalar._replace(folder="") if source else scalar for scalar in kept)

    def replace(self, scalars: Iterable[Scalar]) -> None:
        aside = self._journal.with_suffix(".aside")
        with aside.open("w") as file:
            file.writelines(map(_line, scalars))
        aside.replace(self._journal)
        self._published.unlink(missing_ok=True)
        self._latest, self.count, self._steps = {}, 0, 0
        self._publish(map(self._place, self))

    def keep_steps(self, steps: int) -> float:
        """Drops what came after that step. Returns its time, or minus infinity for step 0."""
        count, time = 0, -math.inf
        for index, scalar in enumerate(self, 1):
            if scalar.step > steps:
                break
            if scalar.step:
                count, time = index, scalar.time
            elif scalar.time == time:
                count = index
        self.rewrite(count, -math.inf)
        return time

    def names(self) -> set[str]:
        linked = (eventfile.Reader(path).read() for path in eventfile.find_in_steps(self._run.dir))
        own = script_events.read(self._run.dir)
        return {scalar.name for scalar in itertools.chain(self.numbers(), own, *linked)}

    def with_own_files(self) -> Iterator[Scalar]:
        """Also the names that only the trial's own TensorBoard files have."""
        ours = list(self.numbers())
        names, own = {scalar.name for scalar in ours}, script_events.read(self._run.dir)
        return itertools.chain(ours, (scalar for scalar in own if scalar.name not in names))


def _line(scalar: Scalar) -> str:
    rest = [scalar.statement._asdict()] if scalar.statement else scalar.counters
    return json.dumps([*scalar[:5], bool(scalar.step), *rest]) + "\n"


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
