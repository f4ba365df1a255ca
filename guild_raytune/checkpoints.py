"""Where a run keeps the checkpoints that the plugin manages. One that has a name is whole."""

import itertools
import os
import shutil
from pathlib import Path

FOLDER = "raytune-checkpoints"
LATEST = "latest"


def staging(run_dir: Path) -> Path:
    """The folder in which the next checkpoint is written."""
    folder = run_dir / FOLDER / ".partial"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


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


def store(run_dir: Path, step: int, source: Path) -> str:
    """Copies a file or a folder."""
    shutil.rmtree(staging(run_dir))
    copy = shutil.copytree if source.is_dir() else shutil.copyfile
    copy(source, staging(run_dir) / source.name)
    return commit(run_dir, step, source.name)


def folder_of(checkpoint: str) -> Path:
    return Path(*Path(checkpoint).parts[:2])


def keep_only(run_dir: Path, kept: list[str], sweep: bool = False) -> None:
    """Deletes the others, and links `latest` to the last. Without `sweep`, a trial may be
    writing the next one, so only older ones go."""
    root, names = run_dir / FOLDER, [folder_of(path).name for path in kept]
    if not root.exists():
        return
    if names:
        link = root / ".link"
        link.unlink(missing_ok=True)
        link.symlink_to(names[-1])
        link.replace(root / LATEST)
    else:
        (root / LATEST).unlink(missing_ok=True)
    newest = (root / names[-1]).stat().st_mtime_ns if names and not sweep else None
    for path in root.iterdir():
        if path.name in (*names, LATEST) or (path.name == ".partial" and not sweep):
            continue
        if newest is None or path.stat().st_mtime_ns <= newest:
            shutil.rmtree(path, ignore_errors=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
