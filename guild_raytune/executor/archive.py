"""Packs files for a node that cannot see the Guild home, and unpacks them there."""

import io
import tarfile
from collections.abc import Iterable
from pathlib import Path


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
