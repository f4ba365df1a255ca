"""The listener that keeps a search's record of its SLURM job up to date."""

from guild_raytune.core.errors import UsageError
from guild_raytune.resources import slurm
from guild_raytune.search import notifications as told
from guild_raytune.search.limits import Clock, JobTime
from guild_raytune.store.job import JobRecord
from guild_raytune.store.search import SearchRecord

_SAVE_SECONDS = 2  # the most that a signal takes off the time that was spent


class JobListener:
    def __init__(self, record: JobRecord, search: SearchRecord, clock: Clock) -> None:
        self._record, self._search, self._clock = record, search, clock
        limit = slurm.TimeLimit(record.job, clock.monotonic)
        self.time = JobTime(record.start.seconds, limit.seconds_left)
        self._saved = clock.monotonic()

    def __call__(self, notification: told.Notification) -> None:
        is_due = self._clock.monotonic() - self._saved > _SAVE_SECONDS
        if isinstance(notification, told.Tick) and is_due:
            self._save()

    def _save(self) -> None:
        last, self._saved = self._saved, self._clock.monotonic()
        self._record.start.seconds += self._saved - last
        self._record.save()

    def note_end(self) -> None:
        self._record.start.has_ended = True
        self._save()

    def note_out_of_time(self) -> None:
        """Raises if another run of the job was of no use, or it would be requeued for ever."""
        start, before = self._record.start, self._record.start.progress
        start.progress = sum(trial.data.steps + trial.state.final for trial in self._search.trials)
        self._save()
        if before is not None and start.progress <= before:
            raise UsageError(
                f"job {self._record.job.id} has run out of time again, and its trials have come no "
                "further. Have the script save checkpoints, or go on in a job with a longer "
                f"--time: guild run --restart {self._search.run.short_id}"
            )
