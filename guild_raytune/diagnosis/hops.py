"""Takes the measurements: of a plain script, and of a real trial."""

import json
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from guild_raytune.diagnosis import probe
from guild_raytune.errors import RayError
from guild_raytune.events import Allocation, Ended, Output
from guild_raytune.files import own_folder
from guild_raytune.options import Options
from guild_raytune.search import local
from guild_raytune.trial.client import Briefing
from guild_raytune.trial.job import Job

_SECONDS = 300
_PROBE = [sys.executable, "-um", probe.__name__]


@dataclass(frozen=True)
class Hop:
    name: str
    mask: list[int]
    threads: int | None
    runtimes: list[str]
    env: dict[str, str]


def at_launch(env: Mapping[str, str]) -> Hop:
    return replace(Hop(**probe.look("launch")), env=dict(env))


def without_plugin(env: Mapping[str, str], scratch: Path) -> list[Hop]:
    try:
        done = subprocess.run(
            [*_PROBE, "plain", str(scratch)],
            env=env,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise RayError(f"a plain script with torch and Ray did not end in {_SECONDS} s") from None
    return _parse(done.stdout + done.stderr, 3)


def with_plugin(env: Mapping[str, str], scratch: Path, gpus: int) -> list[Hop]:
    own_folder(folder := scratch / "run").mkdir(parents=True)
    job = Job(folder, [*_PROBE, "trial"], {}, Allocation(1, gpus), Briefing(objective="none"))
    site = local.ThisMachine(Options(), job, None if gpus else ("torch",), env, scratch)
    site.connect()
    from guild_raytune.search.pool import Pool

    pool, booking = Pool[str](site), site.book("probe", job.allocation, None)
    assert booking
    pool.submit("probe", booking, replace(job, allocation=booking.allocation))
    output, deadline = b"", time.monotonic() + _SECONDS
    while time.monotonic() < deadline:
        events = [event for _, batch in pool.exchange({}) for event in batch]
        output += b"".join(event.data for event in events if isinstance(event, Output))
        if any(isinstance(event, Ended) for event in events):
            break
    site.close()
    return _parse(output.decode(), 2)


def _parse(output: str, expected: int) -> list[Hop]:
    lines = output.splitlines()
    marked = [line.removeprefix(probe.MARK) for line in lines if line.startswith(probe.MARK)]
    if len(marked) < expected:
        rest = [line for line in lines if not line.startswith(probe.MARK)]
        raise RayError("a probe did not get through. It ended with:\n" + "\n".join(rest[-15:]))
    return [Hop(**json.loads(line)) for line in marked]
