import pytest

from guild_raytune.core.events import Scalars
from guild_raytune.core.scalars import OUTPUT, REPORT, Rank, Scalar, Source
from guild_raytune.metrics.router import MetricRouter

LIGHTNING = Source("lightning", "Lightning", Rank.FRAMEWORK)


def accepted(events):
    return [(s.name, s.value) for e in events if isinstance(e, Scalars) for s in e.scalars]


def add(router, source, **values):
    return accepted(router.add(source, [Scalar(n, value, 0) for n, value in values.items()]))


def test_the_first_source_of_a_name_keeps_it():
    router = MetricRouter("loss", 0, None)
    assert add(router, OUTPUT, loss=1) == [("loss", 1)]
    assert add(router, REPORT, loss=2, acc=3) == [("acc", 3)]
    assert (router.steps, router.source) == (1, OUTPUT)


def test_a_printed_value_gives_way_to_the_expected_report():
    router = MetricRouter("loss", 0, None)
    router.expect(REPORT)
    assert add(router, OUTPUT, loss=0.3) == []
    assert add(router, REPORT, loss=0.3001) == [("loss", 0.3001)]
    assert accepted(router.release()) == []


def test_held_values_count_once_the_expected_source_keeps_silent():
    router = MetricRouter("loss", 0, None)
    router.expect(LIGHTNING)
    add(router, OUTPUT, loss=1)
    add(router, LIGHTNING, acc=1)
    assert add(router, LIGHTNING, acc=2) == [("acc", 2), ("loss", 1)]


def test_nothing_counts_past_max_steps():
    router = MetricRouter("loss", 1, 2)
    assert add(router, OUTPUT, loss=1, acc=1) == [("loss", 1), ("acc", 1)]
    assert add(router, OUTPUT, loss=2, acc=2) == []
    assert router.overran


TRACKER = Source("wandb", "wandb", Rank.TRACKER)


def test_a_framework_wins_over_the_tracker_that_it_logs_to():
    router = MetricRouter("loss", 0, None)
    router.expect(TRACKER)
    router.expect(LIGHTNING)
    assert add(router, TRACKER, loss=1, own=5) == []
    assert add(router, LIGHTNING, loss=1) == [("loss", 1), ("own", 5)]
    assert add(router, TRACKER, loss=2) == []


def test_a_tracker_that_does_not_get_the_objective_holds_it_back_only_briefly():
    router = MetricRouter("loss", 0, None)
    router.expect(TRACKER)
    assert router.add(OUTPUT, [Scalar("loss", 1, 100)]) == router.release_if_due(101) == []
    assert accepted(router.release_if_due(103)) == [("loss", 1)]


def test_later_trials_keep_to_the_source_of_the_first():
    router = MetricRouter("loss", 0, None)
    router.expect(OUTPUT, is_settled=True)
    router.expect(TRACKER)
    assert add(router, TRACKER, loss=9) == []
    assert add(router, OUTPUT, loss=1) == [("loss", 1)]


def test_another_name_goes_to_the_best_source_that_gives_it():
    router = MetricRouter("loss", 0, None)
    add(router, OUTPUT, acc=0.9)
    assert add(router, REPORT, acc=0.9012) == [("acc", 0.9012)]
    assert add(router, OUTPUT, acc=0.9) == []


def test_a_tracker_may_log_the_objective_last_of_several_calls():
    router = MetricRouter("acc", 0, None)
    router.expect(TRACKER)
    add(router, OUTPUT, acc=0.93)
    logged = [add(router, TRACKER, **{name: 0.934}) for name in ("loss", "lr", "f1", "acc")]
    assert (logged[-1], router.source) == ([("acc", 0.934)], TRACKER)


@pytest.mark.parametrize(
    ("later", "recall"),
    [
        ([("recall", 19.9), ("acc", 20)], 9.9),  # it is printed before the objective
        ([("recall", 10.1), ("acc", 20), ("recall", 20.1)], 10.1),  # after, and once at the start
        ([("recall", 10), ("acc", 20)], 10),  # in the same line
        ([("recall", 19.9)], 19.9),  # of a final test
    ],
)
def test_a_metric_is_dropped_with_its_step_beyond_max_steps(later, recall):
    router = MetricRouter("acc", 0, 1)
    scalars = [Scalar(name, when, when) for name, when in [("recall", 9.9), ("acc", 10), *later]]
    assert dict(accepted(router.add(OUTPUT, scalars) + router.close())) == {
        "acc": 10,
        "recall": recall,
    }
