"""Writes files that others poll, so that no reader and no crash ever sees half of one."""

import os
from pathlib import Path


def write_whole(path: Path, text: str, aside: Path | None = None) -> None:
    """Writes in the folder `aside`, by default the file's own, and renames."""
    partial = (aside or path.parent) / f".{path.name}.{os.getpid()}"
    try:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise


def own_folder(run_dir: Path) -> Path:
    """Where a Guild run keeps the plugin's data."""
    return run_dir / ".guild" / "raytune"
