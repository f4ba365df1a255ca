"""The clock by which a search keeps to its time limits."""

import threading
import time

_BEAT_SECONDS = 0.2
_SUSPENDED_SECONDS = 1


class RunningClock:
    """Its monotonic time stands still while the process is suspended.

    No signal tells of a frozen container. So a thread reads the clock all the time, and a long gap
    between two readings means that nothing ran.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last, self._suspended = time.monotonic(), 0.0
        threading.Thread(target=self._beat, daemon=True).start()

    def _beat(self) -> None:
        while True:
            time.sleep(_BEAT_SECONDS)
            self.monotonic()

    def monotonic(self) -> float:
        with self._lock:
            last, self._last = self._last, time.monotonic()
            if self._last - last > _SUSPENDED_SECONDS:
                self._suspended += self._last - last
            return self._last - self._suspended

    def time(self) -> float:
        return time.time()
