"""What the results of other searches say about each point, and how far to trust that.

Only their ranks count, since they may be of other data, another length or another metric.
"""

import numpy as np

from guild_raytune.algorithms.auto.encoding import Encoding
from guild_raytune.algorithms.auto.finals import imputed
from guild_raytune.algorithms.auto.model import Model, normal_scores
from guild_raytune.algorithms.curves import Array, Curves
from guild_raytune.algorithms.history import History

_LEAST_RESULTS = 5
_LEADERS = 4
_KERNEL_EVALUATIONS = 20
_FIRST_TRUST, _AS_SURE_AS = 0.6, 4  # a correlation, and the number of results that it is worth
_WEIGHT = 0.3  # of a fully trusted score, beside that of the search's own model


class Prior:
    def __init__(self, model: Model, leaders: Array) -> None:
        self._model, self.leaders = model, leaders
        self._trust = _FIRST_TRUST

    @classmethod
    def of(cls, earlier: History, encoding: Encoding) -> "Prior | None":
        places = {each: encoding.point(each.flags, may_lack=True) for each in earlier.entries}
        curves = Curves(earlier, lambda entry: places[entry] is not None)
        curves.refresh()
        finals = imputed(curves)[0].finals
        if np.count_nonzero(is_known := ~np.isnan(finals)) < _LEAST_RESULTS:
            return None
        points = np.array([places[entry] for entry in curves.rows])[is_known]
        features, scores = encoding.features(points), normal_scores(finals[is_known])
        model = Model(features.shape[1], _KERNEL_EVALUATIONS)
        model.fit(features, scores, np.random.default_rng(0))
        leaders = points[np.argsort(scores, kind="stable")[:_LEADERS]]
        return cls(model, np.clip(leaders, *encoding.bounds(leaders)))

    def compare(self, features: Array, finals: Array) -> None:
        """With the search's own results. The trust is how well the two agree."""
        is_known = ~np.isnan(finals)
        if (count := np.count_nonzero(is_known)) < 3:
            return
        own = normal_scores(finals[is_known])
        expected = normal_scores(self._model.predict(features[is_known])[0])
        agreement = float(own @ expected / (np.linalg.norm(own) * np.linalg.norm(expected) or 1))
        self._trust = max(
            0, (count * agreement + _AS_SURE_AS * _FIRST_TRUST) / (count + _AS_SURE_AS)
        )

    def cost(self, features: Array) -> Array:
        return _WEIGHT * self._trust * self._model.predict(features)[0]
