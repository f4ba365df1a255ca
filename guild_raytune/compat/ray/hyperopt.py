"""Tune's HyperOpt searcher, taught to learn from points that it did not suggest."""

from typing import Any

import hyperopt
from hyperopt.fmin import generate_trial
from ray.tune.search.hyperopt import HyperOptSearch

from guild_raytune.compat.ray import versions


class ReplayingHyperOptSearch(HyperOptSearch):
    @versions.internals()
    def add_evaluated_point(self, parameters: dict[str, Any], value: float, **_: Any) -> None:
        trials, point = self._hpopt_trials, dict(parameters)
        self._convert_categories_to_indices(point)
        trial = generate_trial(trials.new_trial_ids(1)[0], point)
        trial["state"] = hyperopt.JOB_STATE_DONE
        trial["result"] = {"loss": self.metric_op * value, "status": hyperopt.STATUS_OK}
        trials.insert_trial_docs([trial])
        trials.refresh()
