"""MLflow. Every way of logging a metric leads to one of two methods of its client."""

import inspect
import itertools
import sys
from typing import Any

from guild_raytune.client import tracker
from guild_raytune.compat import patching
from guild_raytune.core.scalars import Rank, Source

SOURCE = Source("mlflow", "MLflow's log_metric", Rank.TRACKER)

_logged: set[tuple[str, int]] = set()  # the name and the step of each value


def _attach(client: Any) -> None:
    patching.wrap(client.MlflowClient, "log_metric", _log_metric)
    patching.wrap(client.MlflowClient, "log_batch", _log_batch)
    tracker.expect(SOURCE)


def _log_metric(mlflows_own: Any, *args: Any, **kwargs: Any) -> Any:
    result = mlflows_own(*args, **kwargs)
    given = inspect.signature(mlflows_own).bind(*args, **kwargs).arguments
    _report({given.get("key", ""): given.get("value")}, given.get("step"))
    return result


def _log_batch(mlflows_own: Any, *args: Any, **kwargs: Any) -> Any:
    result = mlflows_own(*args, **kwargs)
    metrics = inspect.signature(mlflows_own).bind(*args, **kwargs).arguments.get("metrics") or ()
    own = [m for m in metrics if not (m.key.startswith("system/") or _is_logged_again(m))]
    for step, together in itertools.groupby(own, key=lambda metric: metric.step):
        _report({metric.key: metric.value for metric in together}, step)
    return result


def _report(metrics: dict[str, Any], step: Any) -> None:
    if step is None or isinstance(step, int):
        _logged.update((name, step or 0) for name in metrics)
    tracker.report(SOURCE, metrics, step, _end_run)


def _is_logged_again(metric: Any) -> bool:
    """`log_model` logs the metrics of one step again, to link them to the model."""
    return bool(getattr(metric, "model_id", None)) and (metric.key, metric.step) in _logged


def _end_run() -> None:
    """Or else the exit of a pruned trial would mark its run as failed."""
    sys.modules["mlflow"].end_run("KILLED")


HOOKS = {"mlflow.tracking.client": _attach}
PER_RUN_VARIABLES = ("MLFLOW_RUN_ID",)
