"""Which GPUs this process was given, found without starting CUDA."""

import itertools
import shutil
import subprocess
from collections.abc import Mapping

from guild_raytune.core.errors import UsageError

VISIBLE = "CUDA_VISIBLE_DEVICES"


def detect(env: Mapping[str, str]) -> tuple[str, ...]:
    if VISIBLE in env:
        return parse_visible(env[VISIBLE])
    if not (program := shutil.which("nvidia-smi", path=env.get("PATH"))):
        return ()
    try:
        listing = subprocess.run([program, "-L"], capture_output=True, text=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ()
    return tuple(map(str, range(sum(line.startswith("GPU ") for line in listing.splitlines()))))


def parse_visible(text: str) -> tuple[str, ...]:
    """Indexes and UUIDs, up to the first entry that is neither, where CUDA stops too."""
    entries = (entry.strip() for entry in text.split(","))
    valid = itertools.takewhile(lambda e: e.isdecimal() or e.startswith(("GPU-", "MIG-")), entries)
    return tuple(dict.fromkeys(valid))


def arrange(visible: tuple[str, ...], count: int | None, order: tuple[str, ...]) -> tuple[str, ...]:
    """The devices that a search reserves, in the order in which it hands them out.

    A count above what is visible reserves the visible devices again, and never one that the user
    was not given. With none visible, the devices are logical ones numbered from 0.
    """
    count = len(visible) if count is None else count
    visible = visible or tuple(map(str, range(count)))
    if not set(order) <= set(visible):
        if not all(entry.isdecimal() and int(entry) < len(visible) for entry in order):
            raise UsageError(
                f"gpu-order is {','.join(order)}, but the GPUs are: {','.join(visible) or 'none'}. "
                "Name those, or their positions from 0."
            )
        order = tuple(visible[int(entry)] for entry in order)
    ordered = dict.fromkeys(order + visible)
    return tuple(itertools.islice(itertools.cycle(ordered), count))
