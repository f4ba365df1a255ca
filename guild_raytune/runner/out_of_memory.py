"""Tells from the outside whether a process failed for lack of memory."""

import re
import signal
from pathlib import Path

_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemoryError|\bMemoryError|ArrayMemoryError|ResourceExhaustedError"
    r"|RESOURCE_EXHAUSTED|(?:CUBLAS|CUDNN)_STATUS_ALLOC_FAILED|std::bad_alloc"
    r"|can(?:no|')t allocate memory",
    re.IGNORECASE,
)


def kernel_kills() -> int:
    """How many processes the kernel has killed for memory."""
    try:
        found = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0


def ran_out_of_memory(exit_code: int, last_output: str, kernel_killed: bool) -> bool:
    """Only the final error counts: a script may have caught an earlier one and gone on."""
    if exit_code in (-signal.SIGKILL, 128 + signal.SIGKILL) or "signal: Killed" in last_output:
        return kernel_killed
    final_error = last_output.rpartition("Traceback (most recent call last)")[2]
    lines = [line for line in final_error.splitlines() if line.strip() and line[0] != " "]
    return exit_code != 0 and any(map(_OUT_OF_MEMORY.search, lines[-8:]))
