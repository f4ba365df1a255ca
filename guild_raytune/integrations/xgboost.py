"""XGBoost. It prints each round, but not that early stopping has chosen one of them."""

from typing import Any

from guild_raytune.client import connection
from guild_raytune.compat import patching
from guild_raytune.core.scalars import Rank, Source
from guild_raytune.core.statements import Says

SOURCE = Source("xgboost", "XGBoost's early stopping", Rank.FRAMEWORK)


def _after_training(theirs: Any, callbacks: Any, /, *args: Any, **kwargs: Any) -> Any:
    model = theirs(callbacks, *args, **kwargs)
    stoppers = [each for each in callbacks.callbacks if hasattr(each, "stopping_history")]
    if not stoppers or callbacks.is_cv or getattr(model, "best_iteration", None) is None:
        return model
    best = model.best_iteration - stoppers[0].starting_round
    values = {
        f"{data}-{metric}": float(curve[best])
        for data, metrics in callbacks.history.items()
        for metric, curve in metrics.items()
    }
    evidence = "XGBoost's early stopping chooses the best round"
    connection.current().state(SOURCE, Says.BEST, evidence, values)
    return model


def _attach(module: Any) -> None:
    patching.wrap(module.CallbackContainer, "after_training", _after_training)


HOOKS = {"xgboost.callback": _attach}
