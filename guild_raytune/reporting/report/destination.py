"""The folder of a report. A list of our files lets us replace them, and touch nothing else."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import can_write_in, write_whole

_MANIFEST = ".raytune-report.json"


def check(folder: Path, names: Iterable[str] = ("README.md", "index.html")) -> None:
    """Raises if writing these files would overwrite another's."""
    if not can_write_in(folder):
        raise UsageError(f"cannot write the report into {folder}. Name a writable folder.")
    ours = _listed(folder)
    for name in names:
        if os.path.lexists(folder / name) and name not in ours:
            raise UsageError(
                f"{folder / name} is not from an earlier report, and would be overwritten. Name "
                "another folder, or move that file."
            )


def replace(folder: Path, staged: Path) -> None:
    names = {str(path.relative_to(staged)) for path in staged.rglob("*") if path.is_file()}
    check(folder, names)
    folder.mkdir(parents=True, exist_ok=True)
    earlier = _listed(folder)
    write_whole(folder / _MANIFEST, json.dumps(sorted(earlier | names)))  # true even if we fail
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink(missing_ok=True)
        shutil.copyfile(staged / name, folder / name)
    for name in earlier - names:
        (folder / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # at the first folder that holds something
            os.removedirs((folder / name).parent)
    write_whole(folder / _MANIFEST, json.dumps(sorted(names), indent=0))


def _listed(folder: Path) -> set[str]:
    try:
        names = json.loads((folder / _MANIFEST).read_bytes())
        return {n for n in names if (folder / n).parent.resolve().is_relative_to(folder.resolve())}
    except (OSError, ValueError, TypeError):
        return set()
