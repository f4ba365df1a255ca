"""Events on their way from a running attempt to the search."""

import threading

from guild_raytune.core.events import Ended, Event, FileChunk, Output, Scalars

_CAPACITY = 32 << 20  # bytes, beyond which the trial must wait for the recorder
_LINGER = 0.05  # seconds. It makes batches, and lets a trial that printed its last step exit.


class Wakeup:
    """Wakes the one thread that waits for the events of several buffers."""

    def __init__(self) -> None:
        self._sent, self._urgent = threading.Event(), threading.Event()

    def send(self, is_urgent: bool) -> None:
        if is_urgent:
            self._urgent.set()
        self._sent.set()

    def wait(self, seconds: float) -> None:
        if self._sent.wait(seconds):
            self._urgent.wait(_LINGER)
        self._sent.clear()
        self._urgent.clear()


class EventBuffer:
    def __init__(self, wakeup: Wakeup) -> None:
        self._wakeup, self._changed = wakeup, threading.Condition()
        self._events: list[Event] = []
        self._size = 0
        self.count = 0  # of the events that were ever put
        self.taken = 0

    def put(self, *events: Event) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._size < _CAPACITY)
            was_empty = not self._events
            self._events += events
            self._size += sum(map(_size, events))
            self.count += len(events)
            is_urgent = self._size > _CAPACITY / 4 or any(isinstance(e, Ended) for e in events)
            if events and (was_empty or is_urgent):
                self._wakeup.send(is_urgent)

    def hurry(self) -> None:
        self._wakeup.send(is_urgent=True)

    def take(self) -> list[Event]:
        with self._changed:
            events, self._events, self._size, self.taken = self._events, [], 0, self.count
            self._changed.notify_all()
        return _merged(events)


def _size(event: Event) -> int:
    if isinstance(event, Scalars):
        return 400 * len(event.scalars)
    return 200 + (len(event.data) if isinstance(event, Output | FileChunk) else 0)


def _merged(events: list[Event]) -> list[Event]:
    """Joins batches of scalars that only output separates, so that the store writes less often."""
    merged: list[Event] = []
    open_batch = None
    for event in events:
        if isinstance(event, Scalars) and open_batch:
            open_batch.scalars.extend(event.scalars)
            continue
        merged.append(event)
        if not isinstance(event, Output):
            open_batch = event if isinstance(event, Scalars) else None
    return merged
