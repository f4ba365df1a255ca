"""MLflow. Every way of logging a metric leads to one of two methods of its client."""

import inspect
import itertools
import sys
from typing import Any

from guild_raytune.client import tracker
from guild_raytune.compat import patching
from guild_raytune.core.scalars import Rank, Source

SOURCE = Source("mlflow", "MLflow's log_metric", Rank.TRACKER)


def _attach(client: Any) -> None:
    patching.wrap(client.MlflowClient, "log_metric", _log_metric)
    patching.wrap(client.MlflowClient, "log_batch", _log_batch)
    tracker.expect(SOURCE)


def _log_metric(mlflows_own: Any, *args: Any, **kwargs: Any) -> Any:
    result = mlflows_own(*args, **kwargs)
    given = inspect.signature(mlflows_own).bind(*args, **kwargs).arguments
    tracker.report(SOURCE, {given.get("key"): given.get("value")}, given.get("step"), _end_run)
    return result


def _log_batch(mlflows_own: Any, *args: Any, **kwargs: Any) -> Any:
    result = mlflows_own(*args, **kwargs)
    metrics = inspect.signature(mlflows_own).bind(*args, **kwargs).arguments.get("metrics") or ()
    own = (metric for metric in metrics if not metric.key.startswith("system/"))
    for step, together in itertools.groupby(own, key=lambda metric: metric.step):
        tracker.report(SOURCE, {metric.key: metric.value for metric in together}, step, _end_run)
    return result


def _end_run() -> None:
    """Or else the exit of a pruned trial would mark its run as failed."""
    sys.modules["mlflow"].end_run("KILLED")


HOOKS = {"mlflow.tracking.client": _attach}
PER_RUN_VARIABLES = ("MLFLOW_RUN_ID",)
