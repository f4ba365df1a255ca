"""Tells one of Tune's searchers of points that it did not suggest."""

import uuid
from collections.abc import Mapping
from typing import Any

from ray.tune.search import Searcher

from guild_raytune.compat.ray import versions


def innermost(searcher: Any) -> Any:
    """What a Repeater or a ConcurrencyLimiter wraps."""
    while isinstance(getattr(searcher, "searcher", None), Searcher):
        searcher = searcher.searcher
    return searcher


@versions.internals()
def teach(searcher: Any, config: dict[str, Any], metrics: Mapping[str, Any], metric: str) -> bool:
    """Returns whether it can learn so.

    Optuna's `add_evaluated_point` takes neither a define-by-run space nor several metrics. So it is
    made to suggest the point, and is then given the result.
    """
    searcher = innermost(searcher)
    if study := getattr(searcher, "_ot_study", None):
        study.enqueue_trial(config)
        suggested = searcher.suggest(name := uuid.uuid4().hex)
        is_same = all(config.get(key, value) == value for key, value in suggested.items())
        searcher.on_trial_complete(name, dict(metrics) if is_same else None, error=not is_same)
        return True
    try:
        searcher.add_evaluated_point(config, metrics[metric])
    except NotImplementedError:
        return False
    return True
