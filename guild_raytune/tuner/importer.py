"""Records the trials of an experiment from its files."""

from typing import Any

from guild_raytune.compat.ray import STEP
from guild_raytune.core.events import STDERR, STDOUT, Ended
from guild_raytune.core.states import StopReason
from guild_raytune.store.trial import TrialRecord
from guild_raytune.tuner.recorder import TuneRecorder
from guild_raytune.tuner.stored import StoredTrial


def ending_of(trial: StoredTrial, longest: int) -> Ended:
    """Tune marks the result at which it stopped a trial as `done`. Such a trial counts as pruned
    if another of the experiment ran longer."""
    last = trial.last
    if trial.status == "ERROR" or (trial.error and not trial.status and not last.get("done")):
        return Ended(1, message=last_line(trial.error) or "failed")
    if not last or (trial.status not in (None, "TERMINATED") and not last.get("done")):
        return Ended(0, StopReason.INTERRUPT)
    return Ended(0, StopReason.PRUNE if last.get("done") and length(trial) < longest else None)


def length(trial: StoredTrial) -> int:
    return int(_number(trial.last, STEP, len(trial.results)))


def start_of(trial: StoredTrial) -> float:
    ended = _number(trial.first, "timestamp", trial.folder.stat().st_mtime)
    return ended - _number(trial.first, "time_this_iter_s", 0)


def add_results(recorder: TuneRecorder, record: TrialRecord, trial: StoredTrial) -> float:
    """Replaces the trial's scalars with the stored ones. Returns the time of the last."""
    recorder.repeat_from(record, 0)
    when = trial.folder.stat().st_mtime
    for result in trial.results:
        when = _number(result, "timestamp", when)
        recorder.result(record, result, when)
    return when


def record(recorder: TuneRecorder, origin: str, trial: StoredTrial, ended: Ended) -> TrialRecord:
    """A trial that was recorded before is brought up to date."""
    made, node = recorder.trial(origin, trial.config), str(trial.first.get("hostname", ""))
    if not made.data.attempts:
        recorder.begin_imported(made, node, start_of(trial))
    recorder.amend_attempt(made, ended=None)
    when = add_results(recorder, made, trial)
    for name in ("output", "output.index"):
        made.run.path(name).unlink(missing_ok=True)
    for name, stream in (("stdout", STDOUT), ("stderr", STDERR), ("error.txt", STDERR)):
        if (path := trial.folder / name).is_file():
            recorder.output(made, path.read_text(errors="replace"), stream)
    for warning in trial.warnings:
        made.note(warning)
    if trial.checkpoint:
        recorder.checkpoint(made, trial.checkpoint, may_link=False)
    recorder.end(made, ended, when=when)
    return made


def last_line(error: str) -> str:
    return "".join(error.strip().splitlines()[-1:]).strip()


def _number(result: dict[str, Any], name: str, default: float) -> float:
    value = result.get(name)
    return value if isinstance(value, int | float) else default
