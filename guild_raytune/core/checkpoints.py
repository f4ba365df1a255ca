"""Where a run keeps the checkpoints that the plugin manages. One that has a name is whole."""

import itertools
import os
import shutil
from pathlib import Path

from guild_raytune.core.files import own_folder

FOLDER = "raytune-checkpoints"
LATEST = "latest"
RESUME_ONLY = "resume-only.txt"  # in a checkpoint's folder: a path on each line, relative to it
TRAINING = "resume/training"  # there too: which of the script's trainings saved it, from 0
SEVERAL = "several-trainings"  # in the run's `own_folder`, once a second has begun
WRITES_OUTSIDE = "writes-outside"  # there too, once the script has written a file outside its run

_STAGING = ".partial"
_RESERVED_CHECKPOINTS, _RESERVED_BYTES = 4, 2 << 30


def staging(run_dir: Path) -> Path:
    """The folder in which the next checkpoint is written."""
    folder = run_dir / FOLDER / _STAGING
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def discard_staged(run_dir: Path) -> None:
    shutil.rmtree(run_dir / FOLDER / _STAGING, ignore_errors=True)


def has_room(run_dir: Path, size: int) -> bool:
    """Whether a checkpoint leaves the script room for its own files, and for other trials'."""
    disk = shutil.disk_usage(run_dir)
    reserve = max(_RESERVED_CHECKPOINTS * size, min(_RESERVED_BYTES, disk.total // 10))
    return disk.free - size >= reserve


def commit(run_dir: Path, step: int, name: str) -> str:
    """Puts what was staged on disk for good. Returns the path of `name` within the run."""
    staged = staging(run_dir)
    for path in [*staged.rglob("*"), staged]:
        _sync(path)
    names = (f"step-{step:06}" + (f"-{n}" if n > 1 else "") for n in itertools.count(1))
    target = next(path for path in map(staged.with_name, names) if not path.exists())
    staged.rename(target)
    _sync(target.parent)
    return f"{FOLDER}/{target.name}/{name}"


def store(run_dir: Path, step: int, source: Path, may_link: bool = False, name: str = "") -> str:
    """Copies a file or a folder. Hard links save the space, if the source will never change."""
    shutil.rmtree(staging(run_dir))
    target, copy = staging(run_dir) / (name or source.name), link if may_link else shutil.copyfile
    if source.is_dir():
        shutil.copytree(source, target, copy_function=copy)
    else:
        copy(str(source), str(target))
    return commit(run_dir, step, target.name)


def link(source: str | Path, target: str | Path) -> None:
    """Or copies, where the file system has no hard links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def folder_of(checkpoint: str) -> Path:
    return Path(*Path(checkpoint).parts[:2])


def is_ours(run_dir: Path, checkpoint: str) -> bool:
    """Whether an integration saved it, and it can still be resumed."""
    return (run_dir / folder_of(checkpoint) / RESUME_ONLY).exists()


def training_of(run_dir: Path, checkpoint: str) -> int:
    path = run_dir / folder_of(checkpoint) / TRAINING
    return int(path.read_text()) if path.exists() else 0


def is_one_of_several_trainings(run_dir: Path, checkpoint: str) -> bool:
    has_several = training_of(run_dir, checkpoint) > 0 or (own_folder(run_dir) / SEVERAL).exists()
    return has_several and is_ours(run_dir, checkpoint)


def cannot_be_reached(run_dir: Path, checkpoint: str) -> bool:
    """Whether files that cannot be set aside may change the trainings that lead up to it."""
    writes_outside = (own_folder(run_dir) / WRITES_OUTSIDE).exists()
    return writes_outside and is_one_of_several_trainings(run_dir, checkpoint)


def link_latest(run_dir: Path, checkpoint: str) -> None:
    """With hard links, since Guild's `select` follows no symbolic one."""
    latest, new, old = (run_dir / FOLDER / name for name in (LATEST, ".new", ".old"))
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    shutil.copytree(run_dir / folder_of(checkpoint), new, copy_function=link)
    if latest.exists():
        latest.rename(old)
    new.rename(latest)
    shutil.rmtree(old, ignore_errors=True)


def discard(run_dir: Path, checkpoint: str) -> None:
    shutil.rmtree(run_dir / folder_of(checkpoint), ignore_errors=True)


def drop_resume_state(run_dir: Path, checkpoint: str) -> None:
    """Leaves only the model, for a trial that will never go on."""
    for folder in (run_dir / folder_of(checkpoint), run_dir / FOLDER / LATEST):
        if not (listing := folder / RESUME_ONLY).exists():
            continue
        for path in (folder / name for name in listing.read_text().splitlines()):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        listing.unlink()


def keep_only(run_dir: Path, kept: list[str]) -> None:
    """Deletes all others, half-written ones too. For when nothing is saving one."""
    root, names = run_dir / FOLDER, [folder_of(path).name for path in kept]
    if not kept:
        shutil.rmtree(root, ignore_errors=True)
        return
    link_latest(run_dir, kept[-1])
    for path in root.iterdir():
        if path.name not in (*names, LATEST):
            shutil.rmtree(path, ignore_errors=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
