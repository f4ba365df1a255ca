"""Takes the measurements: of a plain script, and of a real trial."""

import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from guild_raytune.core.errors import RayError
from guild_raytune.resources.diagnosis import probe

SECONDS = 300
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
            timeout=SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise RayError(f"a plain script with torch and Ray did not end in {SECONDS} s") from None
    return _parse(done.stdout + done.stderr, 3)


def trial_command() -> list[str]:
    """Its output goes to `of_trial`."""
    return [*_PROBE, "trial"]


def of_trial(output: str) -> list[Hop]:
    return _parse(output, 2)


def _parse(output: str, expected: int) -> list[Hop]:
    lines = output.splitlines()
    marked = [line.removeprefix(probe.MARK) for line in lines if line.startswith(probe.MARK)]
    if len(marked) < expected:
        rest = [line for line in lines if not line.startswith(probe.MARK)]
        raise RayError("a probe did not get through. It ended with:\n" + "\n".join(rest[-15:]))
    return [Hop(**json.loads(line)) for line in marked]
