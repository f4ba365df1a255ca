"""A trial's scalars: the journal that the plugin trusts, and the event files that Guild reads."""

import itertools
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from guild_raytune import eventfile
from guild_raytune.events import Scalar
from guild_raytune.guildapi.runs import Run


class History:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._journal, self._published = run.ours / "scalars.jsonl", run.path(eventfile.OURS)
        self._last_at: dict[str, int] = {}
        self.count = self.steps = 0

    def __iter__(self) -> Iterator[Scalar]:
        return _read(self._journal)

    def objective(self) -> Iterator[Scalar]:
        return (scalar for scalar in self if scalar.step)

    def append(self, scalars: Iterable[Scalar]) -> None:
        placed = [self._place(scalar) for scalar in scalars]
        with self._journal.open("a") as journal:
            journal.writelines(json.dumps(scalar) + "\n" for scalar in placed)
        self.publish(scalar for scalar in placed if not scalar.folder)

    def _place(self, scalar: Scalar) -> Scalar:
        """A scalar with no step of its own goes at the trial's, or after its own last one."""
        self.count += 1
        self.steps += scalar.step
        if scalar.at is None:
            scalar = scalar._replace(at=max(self._last_at.get(scalar.name, 0) + 1, self.steps))
        self._last_at[scalar.name] = scalar.at or 0
        return scalar

    def publish(self, scalars: Iterable[Scalar]) -> None:
        """Shows them in Guild."""
        rest = iter(scalars)
        if first := next(rest, None):
            eventfile.append(self._published, itertools.chain([first], rest))

    def rewind(self, count: int, time: float, source: "History | None" = None) -> None:
        """Keeps the first `count` scalars, and of the rest those up to `time`.

        Times are compared only within an attempt, since two nodes' clocks may differ.
        With `source`, this trial takes on another's history in place of its own.
        """
        kept = (s for i, s in enumerate(source or self) if i < count or s.time <= time)
        aside = self._journal.with_suffix(".aside")
        with aside.open("w") as file:
            file.writelines(json.dumps(s._replace(folder="") if source else s) + "\n" for s in kept)
        aside.replace(self._journal)
        self._published.unlink(missing_ok=True)
        self._last_at, self.count, self.steps = {}, 0, 0
        self.publish(scalar for scalar in map(self._place, self) if not scalar.folder)

    def cut_own_files(self, after: float) -> None:
        """Drops the later scalars from the TensorBoard files that the trial wrote itself."""
        for path in eventfile.find(self._run.dir):
            if any(scalar.time > after for scalar in eventfile.Reader(path).read()):
                eventfile.drop_scalars(path, lambda _, time: time > after)

    def names(self) -> set[str]:
        return {scalar.name for scalar in itertools.chain(self, self._own(-math.inf))}

    def _own(self, since: float) -> Iterator[Scalar]:
        for path in eventfile.find(self._run.dir):
            scalars = eventfile.Reader(path, str(path.parent)).read()
            yield from (scalar for scalar in scalars if scalar.time >= since)

    def settle(self, since: float, was_continued: bool) -> None:
        """Leaves each name in one place, since of two Guild would silently pick either.

        The trial's own files win unless ours are fuller. A series that several attempts
        wrote into one folder each is joined in ours.
        """
        theirs, spans = Counter[str](), defaultdict[str, dict[str, tuple[float, float]]](dict)
        for scalar in self._own(since):
            theirs[scalar.name] += 1
            first, _ = spans[scalar.name].get(scalar.folder, (scalar.time, 0))
            spans[scalar.name][scalar.folder] = first, scalar.time
        if not theirs:
            return
        ours = Counter(scalar.name for scalar in eventfile.Reader(self._published).read())
        superseded = {name for name in theirs if ours[name] > theirs[name]}
        scattered = {
            name for name in theirs if was_continued and _follow_each_other(spans[name].values())
        } - superseded
        if doubled := {name for name in theirs if ours[name]} - superseded:
            eventfile.drop_scalars(self._published, lambda name, _: name in doubled)
        if scattered:
            moved = (scalar for scalar in self._own(since) if scalar.name in scattered)
            self.publish(sorted(moved, key=lambda scalar: scalar.time))
        if taken := superseded | scattered:
            for path in eventfile.find(self._run.dir):
                eventfile.drop_scalars(path, lambda name, time: name in taken and time >= since)


def _follow_each_other(spans: Iterable[tuple[float, float]]) -> bool:
    ordered = sorted(spans)
    return len(ordered) > 1 and all(a[1] < b[0] for a, b in itertools.pairwise(ordered))


def _read(journal: Path) -> Iterator[Scalar]:
    try:
        with journal.open() as lines:
            for line in lines:
                yield Scalar(*json.loads(line))
    except (FileNotFoundError, ValueError):  # a kill can tear the last line
        return
