"""Which source feeds each metric, and how the steps are numbered."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import replay

from guild_raytune.core.events import SourceChosen
from guild_raytune.core.scalars import OUTPUT, REPORT, Rank, Source
from guild_raytune.metrics import curve
from guild_raytune.metrics.curve import Curve, Rules
from guild_raytune.metrics.readings import Reading
from guild_raytune.metrics.sources.printed import Printed

LIGHTNING = Source("lightning", "Lightning", Rank.FRAMEWORK)
TRACKER = Source("wandb", "wandb", Rank.TRACKER)


def add(live, source, when=0, **values):
    scalars = live.add(Reading(source, name, value, when) for name, value in values.items())
    return [(scalar.name, scalar.value) for scalar in scalars]


def test_the_first_source_of_a_name_keeps_it():
    live = Curve(Rules("loss"))
    assert add(live, OUTPUT, loss=1) == [("loss", 1)]
    assert add(live, REPORT, loss=2, acc=3) == [("acc", 3)]
    assert (live.steps.count, live.chosen.source) == (1, OUTPUT)


def test_a_printed_value_gives_way_to_the_expected_report():
    live = Curve(Rules("loss"))
    live.expect(REPORT)
    assert add(live, OUTPUT, loss=0.3) == []
    assert add(live, REPORT, loss=0.3001) == [("loss", 0.3001)]
    assert live.close() == []


def test_held_values_count_once_the_expected_source_keeps_silent():
    live = Curve(Rules("loss"))
    live.expect(LIGHTNING)
    add(live, OUTPUT, loss=1)
    add(live, LIGHTNING, acc=1)
    assert add(live, LIGHTNING, acc=2) == [("acc", 2), ("loss", 1)]


def test_nothing_counts_past_max_steps():
    live = Curve(Rules("loss", max_steps=2, steps_before=1))
    assert add(live, OUTPUT, loss=1, acc=1) == [("loss", 1), ("acc", 1)]
    assert add(live, OUTPUT, loss=2, acc=2) == []
    assert live.steps.overran


def test_a_framework_wins_over_the_tracker_that_it_logs_to():
    live = Curve(Rules("loss"))
    live.expect(TRACKER)
    live.expect(LIGHTNING)
    assert add(live, TRACKER, loss=1, own=5) == []
    assert add(live, LIGHTNING, loss=1) == [("loss", 1), ("own", 5)]
    assert add(live, TRACKER, loss=2) == []


def test_a_tracker_that_does_not_get_the_objective_holds_it_back_only_briefly():
    live = Curve(Rules("loss"))
    live.expect(TRACKER)
    assert add(live, OUTPUT, 100, loss=1) == add(live, OUTPUT, 101, loss=2) == []
    assert add(live, OUTPUT, 103, loss=3) == [("loss", 1), ("loss", 2), ("loss", 3)]


def test_later_trials_keep_to_the_source_of_the_first():
    live = Curve(Rules("loss", chosen=SourceChosen(OUTPUT)))
    live.expect(TRACKER)
    assert add(live, TRACKER, loss=9) == []
    assert add(live, OUTPUT, loss=1) == [("loss", 1)]


def test_another_name_goes_to_the_best_source_that_gives_it():
    live = Curve(Rules("loss"))
    add(live, OUTPUT, acc=0.9)
    assert add(live, REPORT, acc=0.9012) == [("acc", 0.9012)]
    assert add(live, OUTPUT, acc=0.9) == []


def test_a_tracker_may_log_the_objective_last_of_several_calls():
    live = Curve(Rules("acc"))
    live.expect(TRACKER)
    add(live, OUTPUT, acc=0.93)
    logged = [add(live, TRACKER, **{name: 0.934}) for name in ("loss", "lr", "f1", "acc")]
    assert (logged[-1], live.chosen.source) == ([("acc", 0.934)], TRACKER)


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
    readings = [
        Reading(OUTPUT, n, when, when) for n, when in [("recall", 9.9), ("acc", 10), *later]
    ]
    scalars, _ = curve.of(readings, Rules("acc", max_steps=1))
    assert {s.name: s.value for s in scalars} == {"acc": 10, "recall": recall}


def test_a_step_keeps_the_scripts_counters():
    readings = Printed(["loss"], None, []).read("Fold 2 | Epoch 3/9 batch 40 loss: 1", 0)
    (_fold, step), _ = curve.of(readings, Rules("loss"))
    assert step.counters == (("fold", 2), ("epoch", 3), ("batch", 40), ("of", 9))


SOURCES = st.sampled_from([OUTPUT, TRACKER, LIGHTNING])
GIVEN = st.lists(st.tuples(SOURCES, st.sampled_from(["loss", "acc", None])), max_size=30)


@given(GIVEN, st.none() | st.integers(1, 5))
def test_a_running_trial_gets_the_curve_of_its_recorded_log(given, max_steps):
    log = [
        Reading(source, name, when, when) if name else source
        for when, (source, name) in enumerate(given)
    ]
    rules = Rules("loss", max_steps=max_steps)
    live, scalars = Curve(rules), []
    for item in log:
        if isinstance(item, Source):
            live.expect(item)
        else:
            scalars += live.add([item])
    scalars += live.close()
    assert replay(log, rules) == (scalars, "")
    steps = [scalar for scalar in scalars if scalar.step]
    assert [each.step for each in steps] == list(range(1, len(steps) + 1))
    assert len({log[each.time].source for each in steps}) == any(n == "loss" for _, n in given)
