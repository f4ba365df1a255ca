import pytest

from guild_raytune.core.events import (
    OUTPUT,
    REPORT,
    Ended,
    Fault,
    Rank,
    Scalar,
    Scalars,
    Source,
    State,
    StopReason,
)
from guild_raytune.runner.metric_router import MetricRouter
from guild_raytune.runner.out_of_memory import ran_out_of_memory
from guild_raytune.search.outcome import decide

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


@pytest.mark.parametrize(
    ("ended", "failures", "retries", "alone", "state"),
    [
        (Ended(0), 0, 0, True, State.COMPLETED),
        (Ended(-9, StopReason.PRUNE), 0, 0, True, State.PRUNED),
        (Ended(-15, StopReason.MAX_STEPS), 0, 0, True, State.COMPLETED),
        (Ended(-15), 0, 3, True, State.TERMINATED),
        (Ended(-11), 0, 0, True, State.FAILED),
        (Ended(1), 1, 2, True, State.WAITING),
        (Ended(1), 2, 2, True, State.FAILED),
        (Ended(1), 0, -1, False, State.FAILED),
        (Ended(1, fault=Fault.LOST), 99, -1, True, State.WAITING),
        (Ended(1, fault=Fault.OUT_OF_MEMORY), 99, -1, False, State.WAITING),
        (Ended(1, fault=Fault.OUT_OF_MEMORY), 0, 0, False, State.FAILED),
        (Ended(1, fault=Fault.OUT_OF_MEMORY), 0, 5, True, State.FAILED),
    ],
)
def test_what_an_ending_makes_of_a_trial(ended, failures, retries, alone, state):
    assert decide(ended, failures, retries, alone).state == state


TRACEBACK = "Traceback (most recent call last):\n  File 'x', line 1\n    code()\n"


@pytest.mark.parametrize(
    ("code", "output", "kernel_killed", "expected"),
    [
        (1, TRACEBACK + "torch.OutOfMemoryError: CUDA out of memory.", False, True),
        (1, TRACEBACK + "MemoryError", False, True),
        (1, "RuntimeError: DefaultCPUAllocator: can't allocate memory", False, True),
        (-9, "", True, True),
        (-9, "", False, False),
        (1, "caught: out of memory\n" + TRACEBACK + "KeyError: 1", False, False),
        (1, TRACEBACK + "    log('out of memory')\nNameError: log", False, False),
        (0, "out of memory", False, False),
    ],
)
def test_running_out_of_memory(code, output, kernel_killed, expected):
    assert ran_out_of_memory(code, output, kernel_killed) == expected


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
