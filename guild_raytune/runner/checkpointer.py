"""The checkpoints that an integration saves unasked, which never fail or change a trial."""

import contextlib
import os
import pickle
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guild_raytune.core import checkpoints
from guild_raytune.core.events import Source
from guild_raytune.core.files import own_folder
from guild_raytune.runner import client, random_state, script_files
from guild_raytune.runner.script_state import NotRestorable, ScriptState

RESUME = "resume"  # the folder in a checkpoint for all that serves only to resume
_LINKED, _COPIED = f"{RESUME}/linked", f"{RESUME}/copied"
_TRAINED, _REFUSALS = "trained", "refused-checkpoints"  # in the run's `own_folder`
_MAX_REFUSALS = 2  # a scheduler that pauses or clones would otherwise start a trial for ever

_has_trained = False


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
    rank: int = 0
    all_ranks: Callable[[bool], bool] = bool  # whether every rank gives True


class Checkpointer:
    """For one call of `fit` or `train`. Only a trial's first call is saved and resumed."""

    def __init__(self, source: Source, marker: str, is_wanted: bool = True) -> None:
        """The file `marker` beside a checkpoint shows it to be this integration's."""
        global _has_trained
        trial = client.current()
        self._source, self._marker = source, marker
        self.saves = is_wanted and trial.may_save and not _has_trained and not _another_trained()
        _has_trained = True
        self.resumed_from = trial.checkpoint_beside(marker) if self.saves else None
        self._script: ScriptState | None = None
        self._obstacle = ""  # to resuming exactly, for all of this training
        self._has_warned = False
        self._files_at_start: dict[Path, tuple[int, int]] = {}
        self._last = self.resumed_from
        self._loaded: dict[str, Any] = {}

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        trial = client.current()
        try:
            with trial.training(self._source):
                yield
        finally:
            if self.saves:
                with contextlib.suppress(OSError):
                    (own_folder(_run_dir()) / _TRAINED).write_text(trial.context.address)

    def start(self, watch: Callable[[], ScriptState]) -> None:
        """When training begins, after the script's own hooks for that."""
        client.current().drop_held()
        if not self.saves:
            return
        try:
            with random_state.preserved():
                self._files_at_start = _stamps_of_files()
                self._script = watch()
                self._script.start()
        except Exception as error:
            self._obstacle = str(error) if isinstance(error, NotRestorable) else repr(error)

    def save(self, metrics: dict[str, float], snapshot: Callable[[], Snapshot]) -> str | None:
        """Returns the checkpoint for the report of these metrics, if one could be saved.

        Every rank calls it. They agree after each stage, so that none waits for one that failed.
        """
        with random_state.preserved():
            try:
                path = self._save(metrics, snapshot())
            except Exception as error:
                self._warn(error)
                path = None
        if path:
            self._last = _run_dir() / path
        elif client.is_first_rank():
            checkpoints.discard_staged(_run_dir())
        return path

    def _save(self, metrics: dict[str, float], snapshot: Snapshot) -> str | None:
        trial, run_dir, state = client.current(), _run_dir(), {}
        if not snapshot.all_ranks(trial.may_save and _refusals() < _MAX_REFUSALS):
            return None

        def prepare() -> None:
            state.update(self._state(snapshot))
            if snapshot.rank == 0:
                checkpoints.discard_staged(run_dir)
                if not checkpoints.has_room(run_dir, snapshot.size):
                    raise OSError(f"it would leave the script too little free space in {run_dir}")
                (checkpoints.staging(run_dir) / RESUME).mkdir()

        def write() -> None:
            snapshot.write(staged := checkpoints.staging(run_dir))
            with _state_file(staged, snapshot.rank).open("wb") as file:
                pickle.dump(state, file, protocol=5)

        for stage in (prepare, write):
            if not snapshot.all_ranks(self._succeeds(stage)):
                return None
        if snapshot.rank != 0:
            return None
        staged = checkpoints.staging(run_dir)
        self._carry_files(staged, snapshot.files)
        matches = (path for pattern in snapshot.resume_only for path in staged.glob(pattern))
        names = [RESUME, *(str(path.relative_to(staged)) for path in matches)]
        (staged / checkpoints.RESUME_ONLY).write_text("\n".join(names) + "\n")
        (staged / self._marker).write_text("{}")
        return checkpoints.commit(run_dir, trial.step_of(self._source, metrics), snapshot.name)

    def _state(self, snapshot: Snapshot) -> dict[str, Any]:
        try:
            if self._obstacle or not self._script:
                raise NotRestorable(self._obstacle or "the start of training was not seen")
            script = self._script.changes()
        except NotRestorable as error:
            if not snapshot.is_final:
                raise
            return {"obstacle": str(error)}  # the last checkpoint still serves as the model
        return {"script": script, "random": random_state.capture(), "framework": snapshot.state}

    def _succeeds(self, stage: Callable[[], None]) -> bool:
        try:
            stage()
        except Exception as error:
            self._warn(error)
            return False
        return True

    def _warn(self, error: Exception) -> None:
        if self._has_warned:
            return
        self._has_warned = True
        if isinstance(error, NotRestorable):
            text = f"a trial could not be resumed exactly, so it goes on unsaved: {error}"
        else:
            cause = str(error).strip().partition("\n")[0].replace(str(_run_dir()), "its run")
            text = f"a checkpoint could not be saved, and its trial goes on without it: {cause}"
        client.current().warn(text)

    def _carry_files(self, staged: Path, files: dict[str, Path]) -> None:
        for name, path in files.items():
            script_files.link(path, staged / _LINKED / name)
        linked = {os.path.realpath(path) for path in files.values()}
        for name, stamp in _stamps_of_files().items():
            path, target = _run_dir() / name, staged / _COPIED / name
            if stamp == self._files_at_start.get(name) or os.path.realpath(path) in linked:
                continue
            earlier = self._last.parent / _COPIED / name if self._last else None
            if earlier and earlier.exists() and _stamp(earlier.stat()) == stamp:
                script_files.link(earlier, target)
            elif checkpoints.has_room(_run_dir(), stamp[0]):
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
            if client.is_first_rank():
                with contextlib.suppress(OSError):
                    (own_folder(_run_dir()) / _REFUSALS).write_text("x" * (_refusals() + 1))
            reason = str(error) if isinstance(error, NotRestorable) else repr(error)
            client.current().send(cannot_resume=reason.partition("\n")[0][:300])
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
        if client.is_first_rank():
            copied = self.resumed_from.parent / _COPIED
            for name in (path.relative_to(copied) for path in copied.rglob("*") if path.is_file()):
                script_files.copy(copied / name, _run_dir() / name)
                self._files_at_start.pop(name, None)
        if "random" in self._loaded:
            random_state.restore(self._loaded["random"])


def _run_dir() -> Path:
    run_dir = client.current().run_dir
    assert run_dir
    return run_dir


def _state_file(folder: Path, rank: int) -> Path:
    return folder / RESUME / f"state-{rank}.pickle"


def _stamp(found: os.stat_result) -> tuple[int, int]:
    return found.st_size, found.st_mtime_ns


def _stamps_of_files() -> dict[Path, tuple[int, int]]:
    return {name: _stamp(found) for name, found in script_files.saved_by_hand(_run_dir())}


def _read_note(name: str) -> str:
    try:
        return (own_folder(_run_dir()) / name).read_text()
    except OSError:
        return ""


def _refusals() -> int:
    return len(_read_note(_REFUSALS))


def _another_trained() -> bool:
    """Whether an earlier process of this attempt did, as in a shell script with two stages."""
    return _read_note(_TRAINED) == client.current().context.address
