"""The one writer of a trial's state, whether it is a command, Tune's own, or an imported one."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from guild_raytune.core import results
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import (
    Checkpointed,
    Ended,
    Event,
    Finishing,
    Resumed,
    Scalars,
    SourceChosen,
    Started,
    Uploaded,
)
from guild_raytune.core.objective import Objective
from guild_raytune.core.results import Result
from guild_raytune.core.scalars import Progress, Scalar
from guild_raytune.core.states import MEMORY_FAULTS, CutBy, Fault, Reset, State, StopReason
from guild_raytune.core.values import Flags
from guild_raytune.metrics import values
from guild_raytune.search import failures, outcome
from guild_raytune.search.outcome import Circumstances, Outcome
from guild_raytune.search.trial_state import Saved, TrialData

Checkpoint = tuple[float, Iterable[Scalar]]  # its time, and the scalars up to it


class Trial:
    def __init__(self, data: TrialData, has_run: bool = False) -> None:
        self.data = data
        self.has_run = has_run  # its Guild run is made when it first starts
        self.allocation: Allocation | None = None
        self.stop_reason: StopReason | None = None
        self.why_pruned = ""  # if it is not for its results
        self.is_finishing = self._fits_again = False
        self.concurrency_cap: int | None = None  # the most trials at a time, for lack of memory
        self._record = values.Record()
        self._folds: tuple[object, list[float]] = None, []
        # In case the checkpoint to start from is gone.
        self._fallback: tuple[TrialData, values.Record] | None = None
        self._is_pruned = False
        self._was_alone = True
        self._losses = self._refusals = 0

    def _set(self, **fields: Any) -> None:
        self.data = replace(self.data, **fields)

    def amend_attempt(self, **fields: Any) -> None:
        *earlier, last = self.data.attempts
        self._set(attempts=(*earlier, last | fields))

    @property
    def id(self) -> str:
        return self.data.id

    @property
    def state(self) -> State:
        return self.data.state

    @property
    def is_running(self) -> bool:
        """Whether it holds an allocation. Its process may not have started yet."""
        return self.allocation is not None

    @property
    def is_waiting(self) -> bool:
        return not self.is_running and not self.state.final

    @property
    def first_fold_steps(self) -> float:
        return self._record.first_fold_steps

    def finished_folds(self, keeps_best: bool) -> list[float]:
        """The value of each. They are worked out again only once the script has stated more."""
        if self._folds[0] != (basis := (len(self._record.statements), keeps_best)):
            self._folds = basis, values.of(self._record, self.data.objective, keeps_best).folds[:-1]
        return self._folds[1]

    def has_work_left(self, max_steps: int | None) -> bool:
        is_at_limit = max_steps and self.data.steps >= max_steps
        return not (self.is_finishing or is_at_limit or self.state.final)

    def begin_attempt(self, allocation: Allocation, running: "list[Trial]") -> None:
        """It goes back to its checkpoint. Without one, it keeps its curve until `Resumed`."""
        self.allocation, self.has_run, self.is_finishing = allocation, True, False
        self._was_alone = not running
        for other in running:
            other._was_alone = False
        if saved := self.data.saved:
            self._fallback = self._fallback or (replace(self.data, saved=None), self._record)
            self._go_back_to(saved, self._record)

    def _go_back_to(self, saved: Saved, record: values.Record) -> None:
        self._record = record.until(saved.progress.steps)
        self._set(progress=saved.progress, metrics=saved.metrics, saved=saved)

    def apply(self, event: Event, now: float) -> list[Result]:
        """Returns the results that the event holds."""
        data = self.data
        match event:
            case Started(node, allocation, forked):
                attempt = {"started": now, "ended": None, "node": node, "forked": forked}
                attempt |= {"step": data.steps} | asdict(allocation)
                if event.uploads:
                    attempt["uploading"] = True
                self._set(state=State.RUNNING, message="", attempts=(*data.attempts, attempt))
                self._fallback = None
            case Resumed(progress, metrics):
                self.amend_attempt(step=progress.steps)
                self._record = self._record.until(progress.steps)
                self._set(progress=progress, metrics=metrics)
            case Scalars(scalars):
                return self._add(scalars, now)
            case SourceChosen(source):
                self._set(source=source.name)
            case Checkpointed(time=time, is_model=False):
                self._set(saved=Saved(data.progress, data.metrics, time))
                self._losses = 0
                if data.attempts and "saved_after" not in data.attempts[-1]:
                    seconds = data.seconds(now) - data.seconds(data.attempts[-1]["started"])
                    self.amend_attempt(saved_after=seconds)
            case Uploaded() if data.attempts:
                self.amend_attempt(uploading=False)
            case Finishing():
                self.is_finishing = not self._fits_again
            case Ended(exit_code=0, stop_reason=None, fault=None):
                self.is_finishing = True
        return []

    def _add(self, scalars: Sequence[Scalar], now: float) -> list[Result]:
        data, saved, metrics = self.data, self.data.saved, dict(self.data.metrics)
        found = list(results.collect(metrics, scalars, data.seconds))
        self._record.add(scalars)
        if saved and (late := [scalar for scalar in scalars if scalar.time <= saved.time]):
            saved = self._saved_with(saved, late)
        if found:
            self._fits_again |= self.is_finishing  # so the end of a fit says nothing of its own
            self.is_finishing = False
        progress, stepped = data.progress.after(scalars, data.objective), data.stepped
        self._set(
            progress=progress, metrics=metrics, saved=saved, stepped=now if found else stepped
        )
        return found

    def _saved_with(self, saved: Saved, scalars: Sequence[Scalar]) -> Saved:
        metrics = saved.metrics | {each.name: each.value for each in scalars if not each.statement}
        return Saved(saved.progress.after(scalars, self.data.objective), metrics, saved.time)

    def replay(self, scalars: Iterable[Scalar], checkpoint: Checkpoint | None) -> list[Result]:
        """Takes all the scalars that its run holds."""
        self._set(progress=Progress(), metrics={}, saved=None)
        self._record = values.Record()
        found = self._add(list(scalars), self.data.stepped or 0)
        self._evaluate()
        if checkpoint:
            time, saved = checkpoint
            self._set(saved=self._saved_with(Saved(Progress(), {}, time), list(saved)))
        return found

    def _evaluate(self) -> None:
        self._set(values=values.of(self._record, self.data.objective))

    def request_stop(self, reason: StopReason) -> StopReason:
        """Returns the reason that holds. That is the first, unless a later one is hurried."""
        if reason == StopReason.PRUNE:
            self._is_pruned = True
        if not self.stop_reason or reason.is_hurried:
            self.stop_reason = reason
        return self.stop_reason

    def end_attempt(self, ended: Ended, now: float, retries: int = 0, others: int = 0) -> Outcome:
        """Also ends a trial that is not running. `others` is how many trials still run."""
        known = Circumstances(
            retries,
            self.data.failures,
            self._losses,
            self._refusals,
            self._was_alone,
            self._is_pruned,
            is_interrupted=self.stop_reason == StopReason.INTERRUPT,
            is_known_error=failures.is_known(self.data, ended.cause),
        )
        decided = outcome.decide(ended, known)
        self.allocation = self.stop_reason = None
        if ended.fault == Fault.CHECKPOINT_GONE and self._fallback:
            (self.data, self._record), self._fallback = self._fallback, None
        elif ended.fault == Fault.LOST:
            self._losses += 1
        elif ended.fault == Fault.CANNOT_RESUME:
            self._refusals += 1
        elif ended.fault in MEMORY_FAULTS and decided.is_retried:
            self.concurrency_cap = max(1, others)
        if self.data.attempts and self.data.attempts[-1]["ended"] is None:
            self.amend_attempt(ended=now)
            if decided.is_failure and not ended.reset:
                self.amend_attempt(cause=ended.cause)
            if ended.has_finished:
                self.amend_attempt(finished=True)
        self._evaluate()
        if decided.is_failure:
            self._set(failures=self.data.failures + 1)
        if decided.reset == Reset.ALL:
            self._set(saved=None)
        message = self.why_pruned if decided.state == State.PRUNED else decided.message
        self._set(state=decided.state, message=message, cause=decided.cause)
        self._set(cut_by=decided.cut_by, reset=decided.reset)
        if decided.state.final:
            self._record.others.clear()  # a search keeps its ended trials in memory
        return decided

    def restart(self, retries_failed: bool) -> None:
        """Takes it up again if a restart of its search goes on with it."""
        data = self.data
        if data.cut_by == CutBy.OUTSIDE or (retries_failed and data.state == State.FAILED):
            self._set(state=State.INTERRUPTED, failures=0)
        if self.state == State.INTERRUPTED:
            self._set(message="", cause="", cut_by=None)

    def suspend(self, seconds: float) -> None:
        if self.state == State.RUNNING:
            self.amend_attempt(suspended=self.data.attempts[-1].get("suspended", 0) + seconds)

    def set_objective(self, objective: Objective) -> None:
        self._set(objective=objective)

    def reread(self, objective: Objective, scalars: Iterable[Scalar], source: str | None) -> None:
        """With another objective. A trial that lacked only a readable one has now completed."""
        self._set(objective=objective, source=source)
        self.replay(scalars, None)
        if self.data.steps and self.data.attempts[-1].get("finished"):
            self._set(state=State.COMPLETED, message="")

    def move_to(self, position: int) -> None:
        self._set(position=position)

    def change_flags(self, flags: Flags, **origin: Any) -> None:
        old = self.data.flags
        changed = {name: value for name, value in flags.items() if old.get(name) != value}
        change = {"step": self.data.steps, "flags": changed}
        change |= {"before": {name: old.get(name) for name in changed}} | origin
        self._set(flags=flags, changes=(*self.data.changes, change))

    def clone(self, source: "Trial", flags: Flags) -> None:
        """Puts it at another trial's last checkpoint, with new flags, as PBT asks."""
        assert source.data.saved
        self._fallback = self._fallback or (self.data, self._record)
        self._go_back_to(source.data.saved, source._record)
        self._set(reset=None)
        self.change_flags(flags, copied=source.id, inherited=source.data.trained_flags)

    def restore_trained_flags(self) -> bool:
        """If a PBT clone completed and never trained, restore the flags that produced its result.

        Returns whether the flags changed.
        """
        data = self.data
        is_untrained = data.saved_steps == data.steps and data.trained_flags != data.flags
        if is_restored := data.state == State.COMPLETED and is_untrained:
            self.change_flags(data.trained_flags)
        return is_restored
