"""The plugin's own files in a run are JSON, and carry the version of their format."""

import json
from pathlib import Path
from typing import Any

from guild_raytune.errors import UsageError
from guild_raytune.files import write_whole

VERSION = 1


def save(path: Path, data: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"format": VERSION} | data, default=str))


def load(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(path.read_bytes())
        version = data.pop("format")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"{path} is damaged. Restore it, or delete that run.") from None
    if version > VERSION:
        raise UsageError(
            f"{path} has format {version}, and guild-raytune reads up to {VERSION}. Upgrade it."
        )
    return data
