"""Small functions for writing files."""

import os
from pathlib import Path

from guild_raytune.core.errors import UsageError

FORMAT = 2  # of all that the plugin stores
SEARCH_FILE = "search.json"  # in `own_folder`; a run that has it is a search
LARGE = 100 << 20  # bytes: too many to send to a node, or to copy into each trial unasked
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet runs a cell that starts so


def check_format(what: object, version: int) -> None:
    if version > FORMAT:
        raise UsageError(
            f"{what} has format {version}, and guild-raytune reads up to {FORMAT}. Upgrade it."
        )


def write_whole(path: Path, text: str | bytes, aside: Path | None = None) -> None:
    """No reader and no crash sees half: it is written in `aside`, or beside itself, and renamed."""
    partial = (aside or path.parent) / f".{path.name}.{os.getpid()}"
    try:
        partial.write_bytes(
            text.encode(errors="backslashreplace") if isinstance(text, str) else text
        )
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise


def own_folder(run_dir: Path) -> Path:
    """Where a Guild run keeps the plugin's data."""
    return run_dir / ".guild" / "raytune"


def set_aside_folder(run_dir: Path) -> Path:
    """Where a trial's run keeps the files of its script that had to make way."""
    return own_folder(run_dir) / "set-aside"


def can_write_in(folder: Path) -> bool:
    """Or can make it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def size_of(path: Path) -> int:
    """In bytes. It stops counting at LARGE."""
    total = path.stat().st_size if path.is_file() else 0
    for folder, _, names in os.walk(path, followlinks=True):
        files = (Path(folder, name) for name in names)
        total += sum(file.stat().st_size for file in files if file.is_file())
        if total >= LARGE:
            break
    return total


def is_large(path: Path) -> bool:
    return size_of(path) >= LARGE
