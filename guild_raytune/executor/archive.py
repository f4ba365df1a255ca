"""Packs files for a node that cannot see the Guild home, and unpacks them there."""

import io
import os
import tarfile
from collections.abc import Iterable
from pathlib import Path

LIMIT = 100 << 20  # bytes of the source, and of each dependency, that are sent


def pack(root: Path, names: Iterable[str]) -> bytes:
    """Links are followed, since their targets may not exist on the node."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for name in names:
            archive.add(root / name, name)
    return buffer.getvalue()


def unpack(data: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)


def size_of(path: Path, enough: int) -> int:
    """In bytes. It stops counting at `enough`."""
    total = path.stat().st_size if path.is_file() else 0
    for folder, _, names in os.walk(path, followlinks=True):
        files = (Path(folder, name) for name in names)
        total += sum(file.stat().st_size for file in files if file.is_file())
        if total >= enough:
            break
    return total
