from guild_raytune.core import results
from guild_raytune.core.results import Result
from guild_raytune.core.scalars import Scalar


def collect(*scalars):
    return list(results.collect({}, [Scalar(n, v, time, step=s) for n, v, time, s in scalars]))


def test_what_is_reported_with_the_objective_belongs_to_its_step():
    expected = [Result(1, {"loss": 9, "acc": 1}), Result(2, {"loss": 8, "acc": 2})]
    loss, acc = [("loss", 9, 0, 1), ("loss", 8, 0, 2)], [("acc", 1, 0, 0), ("acc", 2, 0, 0)]
    assert collect(loss[0], acc[0], loss[1], acc[1]) == expected
    assert collect(acc[0], loss[0], acc[1], loss[1]) == expected


def test_a_later_metric_is_known_from_the_next_step_on():
    found = collect(("loss", 9, 0, 1), ("acc", 1, 5, 0), ("loss", 8, 6, 2))
    assert found == [Result(1, {"loss": 9}), Result(2, {"loss": 8, "acc": 1})]


def test_a_mean_has_the_metrics_that_all_members_have():
    assert results.mean([{"a": 1, "b": 1}, {"a": 2}]) == {"a": 1.5}
