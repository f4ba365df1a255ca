"""The checkpoints that an integration saves unasked, which never fail or change a trial."""

import contextlib
import os
import pickle
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guild_raytune.client import connection, received_signals
from guild_raytune.client.saving import random_state, script_files
from guild_raytune.client.saving.script_state import NotRestorable, ScriptState, is_scripts_file
from guild_raytune.core import checkpoints
from guild_raytune.core.files import own_folder
from guild_raytune.core.scalars import Source

RESUME = "resume"  # the folder in a checkpoint for all that serves only to resume
_LINKED, _BY_HAND = f"{RESUME}/linked", f"{RESUME}/by-hand"
_TRAINED, _REFUSALS = "trained", "refused-checkpoints"  # in the run's `own_folder`
_MAX_REFUSALS = 2  # a scheduler that pauses or clones would otherwise start a trial for ever

_trainings: int | None = None  # that this attempt has begun


@dataclass
class Snapshot:
    """What an integration has to save at the end of a step."""

    name: str  # of the file or folder that holds the model
    size: int  # in bytes, roughly
    write: Callable[[Path], None]  # writes that into the given folder
    state: dict[str, Any]  # `load` returns it
    is_final: bool
    files: dict[str, Path] = field(default_factory=dict)  # the script's, for `put_back`
    resume_only: tuple[str, ...] = ()  # patterns for such files outside RESUME


class Checkpointer:
    """For one call of `fit` or `train`.

    If a script trains several times, a checkpoint belongs to one of those trainings. A later
    attempt runs the ones before it again, since the script may need what they leave behind.
    """

    def __init__(
        self, source: Source, marker: str, resumes_itself: bool, is_wanted: bool = True
    ) -> None:
        """The file `marker` beside a checkpoint shows it to be this integration's."""
        global _trainings
        trial = connection.current()
        self._source, self._marker = source, marker
        # A script may well resume by itself from another line than it starts from.
        self._lines = [] if resumes_itself else _calling_lines()
        self._number = _trained_before() if _trainings is None else _trainings
        _trainings, resumed = self._number + 1, _resumed_training()
        self.saves = is_wanted and trial.may_save and not trial.is_helper
        self.saves &= self._number >= resumed
        self.resumed_from = None
        if self.saves and self._number == resumed:
            self.resumed_from = trial.checkpoint_beside(marker)
        self._script: ScriptState | None = None
        self._obstacle = ""  # to resuming exactly, for all of this training
        self._has_warned = False
        self._files_at_start: dict[Path, script_files.Stamp] = {}
        self._last = self.resumed_from
        self._loaded: dict[str, Any] = {}

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        trial = connection.current()
        if self._number and trial.in_search:
            with contextlib.suppress(OSError):
                (own_folder(_run_dir()) / checkpoints.SEVERAL).touch()
        try:
            with trial.training(self._source):
                yield
        finally:
            if trial.in_search:
                with contextlib.suppress(OSError):
                    count = f"{trial.context.address} {self._number + 1}"
                    (own_folder(_run_dir()) / _TRAINED).write_text(count)

    def start(self, watch: Callable[[], ScriptState]) -> None:
        """When training begins, after the script's own hooks for that."""
        if not self.saves:
            return
        if self.resumed_from and connection.is_first_rank():
            connection.current().note_resumed()
        try:
            with random_state.preserved():
                self._files_at_start = script_files.find_weights(_run_dir())
                self._script = watch()
                self._script.start()
        except Exception as error:
            self._obstacle = str(error) if isinstance(error, NotRestorable) else repr(error)

    def save(
        self,
        metrics: dict[str, float],
        take_snapshot: Callable[[], Snapshot],
        rank: int = 0,
        all_ranks: Callable[[bool], bool] = bool,
    ) -> str | None:
        """Returns the checkpoint for the report of these metrics, if one could be saved.

        Every rank calls it, and `all_ranks` says whether each of them gives True. They agree after
        each stage, so that none waits for one that has failed.
        """
        # A script's handler of a signal may end its training early, which must not count as final.
        is_sound = _refusals() < _MAX_REFUSALS and not received_signals.first(_run_dir())
        if not all_ranks(connection.current().may_save and is_sound):
            return None
        snapshot, state, path = None, b"", None
        with random_state.preserved():
            with self._warning_of_errors():
                taken = take_snapshot()
                state = pickle.dumps(self._state(taken), protocol=5)
                if rank == 0:
                    _prepare_staging(taken.size + len(state))
                snapshot = taken
            if not all_ranks(snapshot is not None) or not snapshot:
                return None
            is_written = False
            with self._warning_of_errors():
                snapshot.write(staged := checkpoints.staging(_run_dir()))
                _state_file(staged, rank).write_bytes(state)
                is_written = True
            if all_ranks(is_written) and rank == 0:
                with self._warning_of_errors():
                    path = self._commit(snapshot, metrics)
        if rank == 0:
            checkpoints.discard_staged(_run_dir())
        return path

    def _commit(self, snapshot: Snapshot, metrics: dict[str, float]) -> str:
        staged = checkpoints.staging(_run_dir())
        self._carry_files(staged, snapshot.files)
        matches = (path for pattern in snapshot.resume_only for path in staged.glob(pattern))
        names = [RESUME, *(str(path.relative_to(staged)) for path in matches)]
        (staged / checkpoints.RESUME_ONLY).write_text("\n".join(names) + "\n")
        (staged / self._marker).write_text("{}")
        (staged / checkpoints.TRAINING).write_text(str(self._number))
        step = connection.current().step_of(self._source, metrics)
        path = checkpoints.commit(_run_dir(), step, snapshot.name)
        self._last = _run_dir() / path
        return path

    def _state(self, snapshot: Snapshot) -> dict[str, Any]:
        try:
            if self._obstacle or not self._script:
                raise NotRestorable(self._obstacle or "the start of training was not seen")
            script = self._script.changes()
        except NotRestorable as error:
            if not snapshot.is_final:
                raise
            return {"obstacle": str(error)}  # the last checkpoint still serves as the model
        state = {"script": script, "random": random_state.capture(), "lines": self._lines}
        return state | {"framework": snapshot.state}

    @contextlib.contextmanager
    def _warning_of_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._warn(error)

    def _warn(self, error: Exception) -> None:
        if self._has_warned:
            return
        self._has_warned = True
        if isinstance(error, NotRestorable):
            text = f"a trial could not be resumed exactly, so it goes on unsaved: {error}"
        else:
            cause = str(error).strip().partition("\n")[0].replace(str(_run_dir()), "its run")
            text = f"a checkpoint could not be saved, and its trial goes on without it: {cause}"
        connection.current().warn(text)

    def _carry_files(self, staged: Path, files: dict[str, Path]) -> None:
        for key, path in files.items():
            script_files.link(path, staged / _LINKED / key)
        linked = {os.path.realpath(path) for path in files.values()}
        found = script_files.find_weights(_run_dir()).items()
        written = {name: stamp for name, stamp in found if stamp != self._files_at_start.get(name)}
        for name, is_series in script_files.newest_of_each_series(written):
            path, target = _run_dir() / name, staged / _BY_HAND / name
            if os.path.realpath(path) in linked:
                continue
            earlier = self._last.parent / _BY_HAND / name if self._last else None
            if is_series:  # the script adds to it, and writes over nothing
                script_files.link(path, target)
            elif earlier and earlier.exists() and script_files.stamp_of(earlier) == written[name]:
                script_files.link(earlier, target)
            elif checkpoints.has_room(_run_dir(), path.stat().st_size):
                script_files.copy(path, target)
            else:
                raise OSError(f"there is too little free space for a copy of {name}")

    @contextlib.contextmanager
    def resuming(self) -> Iterator[None]:
        """If what is done here fails, the search starts the trial afresh."""
        try:
            yield
        except Exception as error:
            if _refusals() >= _MAX_REFUSALS:
                raise
            if not isinstance(error, NotRestorable):
                traceback.print_exc()
            if connection.is_first_rank():
                with contextlib.suppress(OSError):
                    (own_folder(_run_dir()) / _REFUSALS).write_text("x" * (_refusals() + 1))
            reason = str(error) if isinstance(error, NotRestorable) else repr(error)
            connection.current().send(cannot_resume=reason.partition("\n")[0][:300])
            raise SystemExit(1) from error

    def load(self, rank: int = 0) -> dict[str, Any]:
        """The `state` of the snapshot that is resumed."""
        assert self.resumed_from
        own, first = (_state_file(self.resumed_from.parent, each) for each in (rank, 0))
        if not first.exists():
            raise NotRestorable("its checkpoint holds too little to go on exactly")
        self._loaded = pickle.loads((own if own.exists() else first).read_bytes())
        if "obstacle" in self._loaded:
            raise NotRestorable(self._loaded["obstacle"])
        if self._lines and self._loaded["lines"] not in ([], self._lines):
            raise NotRestorable("the script has skipped the training that saved its checkpoint")
        if not own.exists():  # a worker that resizing added must not repeat the first one's draws
            del self._loaded["random"]
        return dict(self._loaded["framework"])

    def put_back(self, name: str, target: Path) -> None:
        """One of the snapshot's `files`, at the place where this attempt expects it."""
        assert self.resumed_from
        script_files.link(self.resumed_from.parent / _LINKED / name, target)

    def restore(self) -> None:
        """The script's state, after `load` and `start`."""
        assert self.resumed_from
        if self._obstacle or not self._script:
            raise NotRestorable(self._obstacle)
        self._script.restore(self._loaded["script"])
        if connection.is_first_rank():
            carried = self.resumed_from.parent / _BY_HAND
            files = filter(Path.is_file, carried.rglob("*"))
            for name in (path.relative_to(carried) for path in files):
                script_files.copy(carried / name, _run_dir() / name)
                self._files_at_start.pop(name, None)
        if "random" in self._loaded:
            random_state.restore(self._loaded["random"])


def _run_dir() -> Path:
    run_dir = connection.current().run_dir
    assert run_dir
    return run_dir


def _prepare_staging(size: int) -> None:
    checkpoints.discard_staged(_run_dir())
    if not checkpoints.has_room(_run_dir(), size):
        raise OSError("it would leave the script too little free space on the disk")
    (checkpoints.staging(_run_dir()) / RESUME).mkdir()


def _state_file(folder: Path, rank: int) -> Path:
    return folder / RESUME / f"state-{rank}.pickle"


def _read_note(name: str) -> str:
    try:
        return (own_folder(_run_dir()) / name).read_text()
    except OSError:
        return ""


def _refusals() -> int:
    return len(_read_note(_REFUSALS))


def _trained_before() -> int:
    """In earlier processes of this attempt, as in a shell script with two stages."""
    trial = connection.current()
    if not trial.in_search:
        return 0
    address, _, count = _read_note(_TRAINED).rpartition(" ")
    return int(count) if count and address == trial.context.address else 0


def _resumed_training() -> int:
    checkpoint = connection.current().context.checkpoint
    return checkpoints.training_of(_run_dir(), checkpoint) if checkpoint else 0


def _calling_lines() -> list[tuple[str, int | None]]:
    """The script's innermost lines that lead to this training."""
    frames = (each for each in traceback.extract_stack() if is_scripts_file(each.filename))
    own = (each for each in frames if "/guild_raytune/" not in each.filename)
    return [(os.path.basename(each.filename), each.lineno) for each in own][-3:]


def refuse_other_length(before: float, now: float) -> None:
    """For a training whose position is counted in updates. Both are the updates of an epoch."""
    if before != now:
        connection.current().send(
            error=f"pbt changed a flag so that an epoch has {now:g} updates and no longer "
            f"{before:g}, but this training counts in updates and cannot go on like that. Give "
            "the batch size a list of values, which pbt does not change, and search again."
        )
        raise SystemExit(1)
