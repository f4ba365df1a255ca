"""Finds, in the end of a failed trial's output, the error that ended it and what kind it is."""

import re
import signal
from pathlib import Path

from guild_raytune.core.states import Fault

LOOKBACK = 32_768  # characters; torchrun and TensorFlow print that much after the error

_TRACEBACK = "Traceback (most recent call last)"
_RANK = re.compile(r"^\[(?:rank|default) ?\d+\]: ?", re.MULTILINE)
_EXCEPTION = re.compile(r"[\w.]*(?:Error|Exception|Interrupt)\b")
# Hints and closing lines that libraries print after any error.
_NO_CAUSE = re.compile(
    r"Set the environment variable HYDRA_FULL_ERROR|full_key: |See https://hydra\.cc|wandb: (?!ERR)"
    r"|Config search path:|Execution halted|[\u2500-\u257f]+$"
)
# Errors that only follow from that of another process.
_SECONDARY = re.compile(
    r"ChildFailedError|ProcessExitedException|CalledProcessError|Dist(?:Backend|Network)Error"
    r"|Connection (?:closed|reset) by peer|DataLoader worker \(pid\(s\).*exited unexpectedly"
    r"|SignalException"
)
_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemoryError|\bMemoryError|ArrayMemoryError|ResourceExhaustedError"
    r"|RESOURCE_EXHAUSTED|_STATUS_\w*ALLOC(?:ATION)?_FAILED|std::bad_alloc"
    r"|can(?:no|')t allocate memory|Unable to find a valid cuDNN algorithm",
    re.IGNORECASE,
)
_LONG_OUT_OF_MEMORY = re.compile(  # these stand anywhere in a message of many lines
    r"^ *(?:\(\d+\) )?RESOURCE_EXHAUSTED|^ *OOM when allocating|running low on memory", re.MULTILINE
)
_SHARED_MEMORY = re.compile(
    r"insufficient shared memory|out of shared memory|unable to allocate shared memory"
    r"|unable to \w+ (?:to )?file </torch_|shared memory object </torch_.*No space"
)
_KILLED = re.compile(r"signal: Killed|SIGKILL|\bKilled\b")
_SIGNALS = {
    signal.SIGTERM: r"killed by signal: Terminated|(?:signal|Signal \d+) \(?SIGTERM\b",
    signal.SIGHUP: r"killed by signal: Hangup|(?:signal|Signal \d+) \(?SIGHUP\b",
    signal.SIGINT: r"killed by signal: Interrupt|(?:signal|Signal \d+) \(?SIGINT\b"
    r"|^KeyboardInterrupt$",
}


def kernel_kills() -> int:
    """How many processes the kernel has killed for memory."""
    try:
        found = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0


class LastError:
    """Only the final error counts: a script may have caught an earlier one and gone on."""

    def __init__(self, exit_code: int, output: str, told: str = "") -> None:
        """`told` is the cause as a framework in the trial has given it."""
        self._told = told if exit_code > 0 else ""
        self._code, self._tail = exit_code, output[-4096:]
        self._is_killed = exit_code in (-signal.SIGKILL, 128 + signal.SIGKILL)
        # When another rank fails, Lightning kills the first. Any other kill leaves no message.
        is_silent = not exit_code or (self._is_killed and not _RANK.search(output))
        *earlier, last = _RANK.sub("", "" if is_silent else output).split(_TRACEBACK)
        while earlier and _SECONDARY.search(self._exception(last)):
            last = earlier.pop()
        self._text, self._has_traceback = last, bool(earlier)

    @staticmethod
    def _exception(text: str) -> str:
        return next(filter(_EXCEPTION.match, text.splitlines()), "")

    @property
    def _last_lines(self) -> list[str]:
        lines = (line for line in self._text.splitlines() if not _NO_CAUSE.match(line))
        return [line for line in lines if line[:1].strip()][-8:]

    @property
    def cause(self) -> str:
        exception = self._exception(self._text) if self._has_traceback else ""
        last = "" if self._is_killed else "".join(self._last_lines[-1:])
        return (self._told or exception or last).strip()[:300]

    def memory_fault(self, kernel_killed: bool) -> Fault | None:
        """`kernel_killed` says that during the attempt some process was killed for memory."""
        if self._code and kernel_killed and (self._is_killed or _KILLED.search(self._tail)):
            return Fault.OUT_OF_MEMORY
        lines = [self.cause, *self._last_lines]
        if any(map(_SHARED_MEMORY.search, lines)):
            return Fault.OUT_OF_SHARED_MEMORY
        if any(map(_OUT_OF_MEMORY.search, lines)) or _LONG_OUT_OF_MEMORY.search(self._text):
            return Fault.OUT_OF_MEMORY
        return None

    @property
    def signal(self) -> int | None:
        """SIGTERM, SIGHUP or SIGINT, if the trial or one of its child processes died of it."""
        if direct := next((s for s in _SIGNALS if self._code in (-s, 128 + s)), None):
            return direct
        return next((s for s, words in _SIGNALS.items() if re.search(words, self.cause)), None)
