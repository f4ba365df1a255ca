"""The TensorBoard files that a trial's script writes. Guild must see each value once, and none of
them may be lost."""

import itertools
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from guild_raytune.core import eventfile
from guild_raytune.core.files import set_aside_folder
from guild_raytune.core.scalars import Scalar


def read(run_dir: Path) -> Iterator[Scalar]:
    for path in sorted(eventfile.find(run_dir) + _hidden(run_dir)):
        yield from eventfile.Reader(path, str(path.parent)).read()


def _hidden(run_dir: Path) -> list[Path]:
    found = eventfile.find(run_dir, eventfile.HIDDEN)
    return [path for path in found if not path.is_relative_to(set_aside_folder(run_dir))]


def unhide(run_dir: Path) -> None:
    """Undoes `deduplicate`, for a trial that goes on."""
    for path in _hidden(run_dir):
        eventfile.unhide(path)


def sizes(run_dir: Path) -> dict[Path, tuple[int, int]]:
    """Of each file, with the time at which it last changed."""
    found = {path: path.stat() for path in eventfile.find(run_dir)}
    return {path: (each.st_size, each.st_mtime_ns) for path, each in found.items()}


def cut(run_dir: Path, after: float, files: Iterable[Path] | None = None) -> None:
    """Takes out the scalars of steps that no longer count. Each file is first set aside whole."""
    for path in eventfile.find(run_dir) if files is None else files:
        if any(scalar.time > after for scalar in eventfile.Reader(path).read()):
            whole = eventfile.hidden(set_aside_folder(run_dir) / path.relative_to(run_dir))
            whole.parent.mkdir(parents=True, exist_ok=True)
            if not whole.exists():
                shutil.copy2(path, whole)
            eventfile.drop_scalars(path, lambda _, time: time > after)


def deduplicate(run_dir: Path, published: Path, since: float, was_continued: bool) -> None:
    """Leaves each name in one place, since of two Guild would silently pick either.

    The script's files win unless the `published` one is fuller, or several attempts wrote a series
    into one folder each. Such files are hidden from Guild, and their scalars are published.
    """
    times = defaultdict[str, dict[Path, list[float]]](lambda: defaultdict(list))
    files = defaultdict[str, set[Path]](set)
    for path in eventfile.find(run_dir):
        for scalar in eventfile.Reader(path).read():
            if scalar.time >= since:
                times[scalar.name][path.parent].append(scalar.time)
                files[scalar.name].add(path)
    if not times:
        return

    ours = Counter(scalar.name for scalar in eventfile.Reader(published).read())
    superseded = {name for name in times if ours[name] > sum(map(len, times[name].values()))}
    scattered = {n for n in times if was_continued and _follow_each_other(times[n].values())}
    if doubled := {name for name in times if ours[name]} - superseded:
        eventfile.drop_scalars(published, lambda name, _: name in doubled)

    hidden = sorted({path for name in superseded | scattered for path in files[name]})
    found = (scalar for path in hidden for scalar in eventfile.Reader(path).read())
    if moved := [scalar for scalar in found if scalar.name not in superseded]:
        eventfile.append(published, sorted(moved, key=lambda scalar: scalar.time))
    for path in hidden:
        eventfile.hide(path)


def _follow_each_other(series: Iterable[list[float]]) -> bool:
    spans = sorted((min(times), max(times)) for times in series)
    return len(spans) > 1 and all(a[1] < b[0] for a, b in itertools.pairwise(spans))
