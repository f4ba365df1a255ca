"""Events on their way from a running attempt to the search."""

import threading

from guild_raytune.core.events import Ended, Event, FileChunk, Output, Scalars

_CAPACITY = 32 << 20  # bytes, beyond which the trial must wait for the recorder
_LINGER = 0.05  # seconds. It makes batches, and lets a trial that printed its last step exit.


class EventBuffer:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._events: list[Event] = []
        self._size = 0
        self._urgent = False
        self.count = 0  # of the events that were ever put
        self.taken = 0

    def put(self, *events: Event) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._size < _CAPACITY)
            was_empty = not self._events
            for event in events:
                self._events.append(event)
                self._size += _size(event)
                self._urgent |= isinstance(event, Ended) or self._size > _CAPACITY / 4
            self.count += len(events)
            if was_empty or self._urgent:
                self._changed.notify_all()

    def hurry(self) -> None:
        with self._changed:
            self._urgent = True
            self._changed.notify_all()

    def take(self, seconds: float) -> list[Event]:
        with self._changed:
            if self._changed.wait_for(lambda: self._events or self._urgent, seconds):
                self._changed.wait_for(lambda: self._urgent, _LINGER)
            events, self._events, self._size, self._urgent = self._events, [], 0, False
            self.taken = self.count
            self._changed.notify_all()
        return _merged(events)


def _size(event: Event) -> int:
    if isinstance(event, Scalars):
        return 400 * len(event.scalars)
    return 200 + (len(event.data) if isinstance(event, Output | FileChunk) else 0)


def _merged(events: list[Event]) -> list[Event]:
    """Joins the scalars between two other events, output aside, to save the recorder writes."""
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
