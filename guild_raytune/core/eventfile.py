"""Reads and writes scalars in TensorBoard's event files, which is where Guild looks for them.

TensorBoard's own reader and writer compute checksums in Python, cannot follow a growing file
cheaply, and write float32.
"""

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
from tensorboard.compat.proto import event_pb2, types_pb2

from guild_raytune.core.scalars import Scalar

OURS = "events.out.tfevents.0.raytune"
# Guild looks for the first of these in a file's name. TensorBoard reads a file with either.
_SHOWN, HIDDEN = ".tfevents.", ".tfevents_"

_HEADER = struct.Struct("<QI")
_LARGEST_SCALAR_RECORD = 1 << 16  # larger ones hold images or graphs, and need no parsing
_FORMATS = {types_pb2.DT_FLOAT: "<f", types_pb2.DT_DOUBLE: "<d"}


def is_one(name: str) -> bool:
    return _SHOWN in name


def hidden(path: Path) -> Path:
    return path.with_name(path.name.replace(_SHOWN, HIDDEN))


def hide(path: Path) -> None:
    """Keeps Guild from taking the file's scalars for the run's."""
    path.rename(hidden(path))


def unhide(path: Path) -> None:
    path.rename(path.with_name(path.name.replace(HIDDEN, _SHOWN)))


def find(root: Path, mark: str = _SHOWN) -> list[Path]:
    """The event files that a run's own code wrote. Links lead to those of other runs."""
    return sorted(
        path
        for folder, _, names in os.walk(root)
        for name in names
        if mark in name and name != OURS and not (path := Path(folder, name)).is_symlink()
    )


def find_in_steps(root: Path) -> list[Path]:
    """Those of the runs that a `steps:` operation has linked into its own, at any depth."""
    links = (path for path in sorted(root.iterdir()) if path.is_symlink())
    steps = [path for path in links if (path / ".guild" / "opref").exists()]
    return [
        path
        for step in steps
        for path in (*find(step), *(step / ".guild").glob(OURS), *find_in_steps(step))
    ]


def append(path: Path, scalars: Iterable[Scalar]) -> None:
    """Writes each scalar as float64, at the step that its `at` gives."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        if not file.tell():
            file.write(_frame(event_pb2.Event(file_version="brain.Event:2").SerializeToString()))
        event = event_pb2.Event()
        value = event.summary.value.add()
        value.metadata.plugin_data.plugin_name = "scalars"
        value.tensor.dtype = types_pb2.DT_DOUBLE
        value.tensor.double_val.append(0)
        for scalar in scalars:
            event.wall_time, event.step = scalar.time, scalar.at or 0
            value.tag, value.tensor.double_val[0] = scalar.name, scalar.value
            file.write(_frame(event.SerializeToString()))


class Reader:
    """Follows one event file. Each call of `read` goes on from the last whole record."""

    def __init__(self, path: Path, folder: str = "", offset: int = 0) -> None:
        self.path, self._folder, self._offset = path, folder, offset

    def read(self) -> Iterator[Scalar]:
        try:
            file = self.path.open("rb")
        except OSError:
            return
        with file:
            file.seek(self._offset)
            for record in _records(file):
                self._offset = file.tell()
                if len(record) > _LARGEST_SCALAR_RECORD:
                    continue
                event = event_pb2.Event.FromString(record)
                for value in event.summary.value:
                    if (number := _number(value)) is not None:
                        yield Scalar(value.tag, number, event.wall_time, event.step, self._folder)


def drop_scalars(path: Path, unwanted: Callable[[str, float], bool]) -> None:
    """Rewrites a file without some scalars, chosen by name and time. Images and the like stay."""
    aside = path.with_name(".raytune-rewrite")
    with path.open("rb") as source, aside.open("wb") as target:
        for record in _records(source):
            event = event_pb2.Event.FromString(record)
            values = event.summary.value
            doomed = [
                index
                for index, value in enumerate(values)
                if _number(value) is not None and unwanted(value.tag, event.wall_time)
            ]
            for index in reversed(doomed):
                del values[index]
            if values or not doomed:
                target.write(_frame(event.SerializeToString()))
    aside.replace(path)


def _number(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return value.simple_value
    tensor = value.tensor
    if tensor.dtype not in _FORMATS or any(dim.size != 1 for dim in tensor.tensor_shape.dim):
        return None
    if tensor.tensor_content:
        return struct.unpack(_FORMATS[tensor.dtype], tensor.tensor_content)[0]
    return next(iter(tensor.double_val or tensor.float_val), None)


def _records(file: BinaryIO) -> Iterator[bytes]:
    """Stops at a record that is torn, or not yet whole."""
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        length, checksum = _HEADER.unpack(header)
        if checksum != _checksum(header[:8]):
            return
        record, footer = file.read(length), file.read(4)
        if footer != struct.pack("<I", _checksum(record)):
            return
        yield record


def _frame(record: bytes) -> bytes:
    length = struct.pack("<Q", len(record))
    return length + struct.pack(f"<I{len(record)}sI", _checksum(length), record, _checksum(record))


def _checksum(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF
