"""What `raytune:add` and `raytune:set` leave in a search's folder: a numbered file for each."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.runs import Run
from guild_raytune.store import formats


@dataclass(frozen=True)
class Request:
    number: int  # from 1
    kind: str  # add or set
    values: dict[str, Any]


def _path(search: Run, number: int) -> Path:
    return search.ours / "commands" / f"{number}.json"


def put(search: Run, kind: str, values: dict[str, Any]) -> None:
    """A link fails if its name is taken, so two commands at once get a number each."""
    draft = _path(search, 0).with_name(f".{os.getpid()}")
    draft.parent.mkdir(exist_ok=True)
    formats.save(draft, {"kind": kind, "values": values})
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            os.link(draft, _path(search, number))
            break
    draft.unlink()


def read(search: Run, after: int = 0) -> Iterator[Request]:
    for number in itertools.count(after + 1):
        if not (path := _path(search, number)).exists():
            return
        yield Request(number, **formats.load(path))
