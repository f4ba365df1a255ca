"""Follows an attempt that is not its trial's first.

It starts among the earlier files, since the script may resume from them. Without a checkpoint of
the search's, only its first step shows whether it has done so. Until then the earlier curve stays.
"""

import bisect
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from guild_raytune.core import checkpoints, eventfile
from guild_raytune.core.events import Ended, Event, Resumed, Scalars
from guild_raytune.core.scalars import Progress, Scalar
from guild_raytune.core.states import Fault, Reset
from guild_raytune.metrics.readings import Reading
from guild_raytune.metrics.steps import counters
from guild_raytune.runner import earlier_files
from guild_raytune.runner.earlier_files import SetAside
from guild_raytune.runner.job import Earlier, Job
from guild_raytune.runner.read_watch import ReadWatch

_MOST_HELD = 100_000
_READING_SECONDS = 0.1  # between a step and the time that the runner gives it


def steps_kept(earlier: Sequence[Scalar], first: Reading | None, has_read_files: bool) -> int:
    """How many of the earlier steps come before the `first` step of a new attempt.

    The script's own counters decide. Without them, a script goes on if it has read a file that it
    wrote during training, unless it then gives its very first value again.
    """
    counts = [step.counters for step in earlier]
    is_counted = all(counts) and all(a < b for a, b in itertools.pairwise(counts))
    if first and counters(first) and is_counted:
        return bisect.bisect_left(counts, counters(first))
    if first and earlier and first.value == earlier[0].value:
        return 0
    return len(earlier) if has_read_files else 0


class Continuation:
    def __init__(self, job: Job, earlier: Earlier) -> None:
        """Comes before the attempt's process starts."""
        self._job, self._earlier = job, earlier
        self._outputs = list(map(Path, job.outputs))
        self._aside = self._set_aside(f"attempt-{earlier.attempts}")
        if earlier.reset or self._could_be_misled():
            self._aside.move()
        self._left = self._find_files()
        self._logs = self._aside.copy_logs(self._left)
        self._watch = ReadWatch(self._training_state())
        self._kept: int | None = None
        self._is_announced = bool(job.context.checkpoint)
        self._before_first_step = deque[Scalar](maxlen=_MOST_HELD)
        self.refusal = ""  # why an integration cannot go on from the checkpoint

    def _could_be_misled(self) -> bool:
        """By its earlier files. A script may skip a training whose output exists, and the next
        would be taken for it. Or a clone may load the settings that it has discarded."""
        run_dir, context = self._job.run_dir, self._job.context
        if not (context.checkpoint and checkpoints.is_ours(run_dir, context.checkpoint)):
            return False
        is_one_of_several = checkpoints.is_one_of_several_trainings(run_dir, context.checkpoint)
        return is_one_of_several or context.has_new_flags

    def _set_aside(self, name: str) -> SetAside:
        return SetAside(self._job.run_dir, self._earlier.given, self._outputs, name)

    def _find_files(self) -> list[Path]:
        outside = (path for folder in self._outputs for path in earlier_files.find(folder))
        return [*earlier_files.find(self._job.run_dir, self._earlier.given), *outside]

    def _training_state(self) -> list[Path]:
        """What was written before the first step is a cache, and the runner reads event files."""
        if checkpoint := self._job.context.checkpoint:
            folder = self._job.run_dir / checkpoints.folder_of(checkpoint)
            return list(earlier_files.regular_files([folder]))
        steps = self._earlier.steps
        since = steps[0].time - _READING_SECONDS if steps else 0
        files = earlier_files.regular_files(self._left)
        return [p for p in files if p.stat().st_mtime >= since and not eventfile.is_one(p.name)]

    def place(self, first: Reading | None) -> int:
        """The number of steps before this one, which is the attempt's first."""
        if self._job.context.checkpoint:
            return self._job.context.steps
        self._kept = 0
        if not self._earlier.reset:
            self._kept = steps_kept(self._earlier.steps, first, self._watch.has_read)
        return self._kept

    def before(self, event: Event | None) -> Iterator[Event]:
        """What must come before that event: `Resumed`, and again the scalars that it drops."""
        if self._is_announced:
            return
        if self._kept is None:
            if isinstance(event, Scalars):
                self._before_first_step += event.scalars
            return
        self._is_announced, earlier = True, self._earlier
        progress = Progress().after(earlier.steps[: self._kept], earlier.objective)
        yield Resumed(progress, earlier.metrics if self._kept else {})
        if self._before_first_step:
            yield Scalars(list(self._before_first_step))

    def end(self, ended: Ended, steps: int) -> Ended:
        """Says whether the earlier files may be why the attempt gave nothing new."""
        has_read = self._watch.has_read
        self._watch.close()
        earlier_files.drop_needless_copies(self._logs)
        job, earlier = self._job, self._earlier
        has_stepped = steps > job.context.steps
        if earlier.reset and ended.exit_code and not (has_stepped or ended.stop_reason):
            self._set_aside(f"attempt-{earlier.attempts + 1}").move()  # they were not the cause
            self._aside.bring_back()
        elif earlier.reset and job.context.checkpoint:
            self._aside.bring_back()

        if self.refusal and not ended.stop_reason:
            return Ended(1, fault=Fault.CANNOT_RESUME, message=self.refusal, reset=Reset.ALL)
        if ended.stop_reason or ended.fault or ended.error:
            return ended
        reset = self._next_reset(has_read)
        if ended.exit_code:
            is_stuck = steps <= max(job.context.steps, len(earlier.steps))
            return replace(ended, reset=reset if is_stuck else None)
        if has_stepped:
            return ended
        if reset and not has_read and (job.needs_objective or earlier.steps):
            return replace(ended, fault=Fault.CANNOT_RESUME, message=_SKIPPED, reset=reset)
        if self._kept is None:
            self.place(None)
        return ended

    def _next_reset(self, has_read: bool) -> Reset | None:
        """A checkpoint is given up only if the attempt came as far as reading it."""
        if self._job.context.checkpoint and has_read:
            return Reset.ALL
        return Reset.FILES if self._left else None


_SKIPPED = "ended without training, among the files of its earlier attempt"
