"""For the integration of an experiment tracker, which has no callback through which to stop."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from guild_raytune.client import connection
from guild_raytune.core.scalars import Source
from guild_raytune.core.values import as_scalars

_last_steps: dict[str, int] = {}


def expect(source: Source) -> bool:
    """Says that the objective may come from that source. Returns whether this is a trial."""
    connection.current().send(expect=source)
    return connection.current().in_search


def report(
    source: Source, logged: Any, step: Any, before_exit: Callable[[], None] | None = None
) -> None:
    """A pruned trial exits here, so that its tracker can close the run that it has for it."""
    if not (isinstance(logged, Mapping) and connection.is_first_rank()):
        return
    trial, metrics = connection.current(), as_scalars(logged)
    trial.state_missing(source, logged)
    if not metrics:
        return
    # Guild takes the highest step for the last, and a tracker's step may stay at 0 or start again.
    is_later = isinstance(step, int) and all(step > _last_steps.get(n, -1) for n in metrics)
    _last_steps.update(dict.fromkeys(metrics, step if is_later else 2**62))
    own = (("step", step),) if isinstance(step, int) else ()
    trial.report(source, metrics, step if is_later else None, counters=own)
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and not trial.has_framework and trial.should_stop() and not trial.is_exiting:
        trial.is_exiting = True
        if before_exit:
            before_exit()
        raise SystemExit(0)
