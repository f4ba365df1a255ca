"""Runs slow work on threads, so that the controller's loop never waits for it."""

from collections.abc import Callable, Sequence
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_THREADS = 32  # they mostly wait, for a disk or a download


class TaskQueue:
    """Tasks that share a key run one after another, in order. One thread submits them all."""

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self._on_error = on_error
        self._threads = ThreadPoolExecutor(_THREADS, "store")
        self._last: dict[str, Future[Any]] = {}
        self._errors: list[Exception] = []

    def submit(self, keys: Sequence[str], task: Callable[[], T]) -> "Future[T | None]":
        """The result is None if the task raised, which `on_error` has been told by then."""
        self._last = {key: last for key, last in self._last.items() if not last.done()}
        earlier = [self._last[key] for key in keys if key in self._last]
        future = Future[T | None]()
        self._last.update(dict.fromkeys(keys, future))

        def start_in_turn(_done: object = None) -> None:
            if earlier:
                earlier.pop().add_done_callback(start_in_turn)
            else:
                self._threads.submit(lambda: future.set_result(self._run(task)))

        start_in_turn()
        return future

    def run(self, key: str, task: Callable[[], object]) -> None:
        """For a quick task. It runs at once, unless it must wait for an earlier one."""
        if key in self._last and not self._last[key].done():
            self.submit([key], task)
        else:
            task()

    def _run(self, task: Callable[[], T]) -> T | None:
        try:
            return task()
        except Exception as error:
            self._errors.append(error)
            self._on_error(error)
            return None

    def join(self) -> None:
        """Waits for every task, and raises the first error."""
        futures.wait(self._last.values())
        if self._errors:
            raise self._errors[0]
