"""The rules of a search, on the simulated executor."""

import math

import pytest
from simulation import Script, Search

from guild_raytune.algorithms.scheduler import Scheduler, Stop
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Checkpointed, Ended, Scalars
from guild_raytune.core.states import Fault
from guild_raytune.search import notifications as told
from guild_raytune.search.checks import MissingObjectiveError
from guild_raytune.search.commands import Abort, Interrupt, StopTrial

OUT_OF_MEMORY = Ended(1, fault=Fault.OUT_OF_MEMORY)


def fails_once(at, ended=None):
    return lambda trial, step: (ended or Ended(1)) if step == at and not trial.attempts else None


def send_at(search, step, command):
    """A listener that sends `command(trial)` when a trial first reports that step."""
    sent = []

    def listener(notification):
        is_report = isinstance(getattr(notification, "event", None), Scalars)
        if is_report and notification.trial.steps == step and not sent:
            sent.append(search.commands.put(command(notification.trial)))

    return listener


class TestPruning:
    def test_asha_prunes_at_its_rungs_and_has_no_cap(self):
        options = {"scheduler": "asha", "grace_period": 4, "max_concurrent": 1}
        search = Search({"x": [1.0, 2.0, 0.5]}, Script(steps=500), **options).run()
        assert search.steps() == {1: 500, 2: 4, 0.5: 500}
        assert search.states() == {1: "completed", 2: "pruned", 0.5: "completed"}

    @pytest.mark.parametrize("sign", [1, -1])
    def test_median_with_max_steps_in_both_directions(self, sign):
        script = Script(50, metrics=lambda flags, step: {"loss": sign * (flags["x"] + 1 / step)})
        options = {"max_steps": 4, "grace_period": 2, "max_concurrent": 1, "rank_by": "best"}
        objective = "-loss" if sign > 0 else "loss"
        search = Search({"x": [5, 6, 7, 1, 9]}, script, objective, scheduler="median", **options)
        assert search.run().steps() == {5: 4, 6: 4, 7: 4, 1: 2, 9: 4}
        assert search.best.flags["x"] == 9

    def test_a_trial_is_not_pruned_at_its_last_step(self):
        search = Search({"x": [1, 2]}, Script(steps=1), scheduler="asha", max_concurrent=1).run()
        assert search.states() == {1: "completed", 2: "completed"}

    def test_a_scheduler_gets_every_metric_of_a_step(self):
        class ByAnotherMetric(Scheduler):
            def on_result(self, entry, result, left):
                return [Stop(entry.position)] if result.metrics["x_seen"] > 1 else []

        assert Search({"x": [1, 2]}).run(scheduler=ByAnotherMetric).steps() == {1: 3, 2: 1}

    def test_a_value_that_is_not_finite_never_wins(self):
        assert Search({"x": [math.nan, -math.inf, 7]}).run().best.flags["x"] == 7


class TestRetries:
    @pytest.mark.parametrize(("save_every", "start"), [(0, 0), (2, 2)])
    def test_a_retry_goes_on_from_the_last_checkpoint(self, save_every, start):
        script = Script(5, save_every=save_every, fault=fails_once(4))
        (run,) = Search({"x": 0}, script, retries=1).run().trials
        assert run.values() == [1 / step for step in range(1, 6)]
        assert [attempt["step"] for attempt in run.data.attempts] == [0, start]

    @pytest.mark.parametrize(("retries", "attempts"), [(0, 1), (2, 3), (-1, 1)])
    def test_a_bug_uses_up_its_retries(self, retries, attempts):
        (run,) = Search({"x": 0}, Script(fault=lambda *_: Ended(1)), retries=retries).run().trials
        assert (run.state, len(run.data.attempts)) == ("failed", attempts)

    def test_the_scheduler_gets_no_step_twice(self):
        steps = []

        class Counting(Scheduler):
            def on_result(self, entry, result, left):
                steps.append(result.step)
                return []

        Search({"x": 0}, Script(4, fault=fails_once(3)), retries=1).run(scheduler=Counting)
        assert steps == [1, 2, 3, 4]

    def test_out_of_memory_waits_for_another_trial_to_end(self):
        def fault(trial, step):
            return OUT_OF_MEMORY if trial.flags["x"] == 2 and not trial.attempts else None

        runs = Search({"x": [1, 2, 3]}, Script(fault=fault), retries=-1).run().by("x")
        retry = runs[2].data.attempts[1]
        assert retry["started"] >= runs[1].data.attempts[0]["ended"]
        assert runs[3].data.attempts[0]["started"] >= retry["ended"]

    def test_out_of_memory_alone_is_final(self):
        (run,) = Search({"x": 0}, Script(fault=lambda *_: OUT_OF_MEMORY), retries=-1).run().trials
        assert run.data.message == "ran out of memory with no other trial running"

    def test_a_trial_that_was_deleted_while_it_waited_is_made_again(self):
        def fault(trial, step):
            faults = [Ended(1), Ended(0, fault=Fault.DELETED)]
            return faults[len(trial.attempts)] if not search.all(told.TrialDiscarded) else None

        search = Search({"x": 0}, Script(fault=fault), retries=1)
        assert [(run.state, run.data.failures) for run in search.run().trials] == [("completed", 0)]


class TestPausing:
    def test_hyperband_pauses_trials_at_their_checkpoints(self):
        flags, script = {"x": [4, 2, 7, 1, 8, 3, 9, 5, 6]}, Script(9, save_every=1)
        search = Search(flags, script, scheduler="hyperband", max_steps=9).run()
        assert search.best.flags["x"] == 1
        assert list(search.states().values()).count("pruned") >= 3
        assert any(len(run.data.attempts) > 1 for run in search.trials)
        for x, run in search.by("x").items():
            assert [attempt["step"] for attempt in run.data.attempts].count(0) == 1
            assert run.values() == [x + 1 / step for step in range(1, run.data.steps + 1)]

    def test_under_pbt_a_trial_ends_with_the_flags_that_gave_its_result(self):
        options = {"scheduler": "pbt", "perturb_every": 2, "max_concurrent": 1, "count": 6}
        space, script = {"x": "uniform[0.0:9.0]"}, Script(4, save_every=1)
        searches = [Search(space, script, seed=seed, **options).run() for seed in range(20)]
        assert any(change.cloned for s in searches for change in s.all(told.FlagsChanged))
        for run in (run for search in searches for run in search.trials):
            assert [scalar.step for scalar in run.scalars if scalar.step] == [1, 2, 3, 4]
            assert run.values("x_seen")[-1] == run.flags["x"]

    def test_pbt_needs_checkpoints(self):
        search = Search({"x": "uniform[0.0:1.0]"}, Script(9), count=6, scheduler="pbt")
        with pytest.raises(UsageError, match="so they must save checkpoints"):
            search.run()
        assert all(len(run.data.attempts) <= 1 for run in search.trials)


class TestResizing:
    def sizes(self, steps, **options):
        search = Search({"x": 1, "steps": steps}, Script(save_every=1), num_cpus=8, **options).run()
        return {n: [a["cpus"] for a in run.data.attempts] for n, run in search.by("steps").items()}

    def test_even_shares_what_ended_trials_leave(self):
        sizes = self.sizes([40, 30, 20, 10], resize="even")
        assert [found[:2] for found in sizes.values()] == [[1, 2]] * 4
        assert sizes[40][-2:] == [4, 8]
        assert any(3 in found for found in sizes.values())

    def test_best_gives_it_to_the_leader(self):
        options = {"num_cpus": 8, "cpus_per_trial": 2, "resize_by": "CPU=2", "resize": "best"}
        runs = Search({"x": [1, 2, 3]}, Script(9, save_every=1), **options).run().by("x")
        assert {x: run.data.attempts[-1]["cpus"] for x, run in runs.items()} == {1: 4, 2: 2, 3: 2}

    def test_a_trial_with_no_checkpoint_is_not_resized(self):
        search = Search({"x": [1, 2]}, Script(5), resize="even", num_cpus=4).run()
        assert [len(run.data.attempts) for run in search.trials] == [1, 1]
        assert {notice.text for notice in search.all(told.Notice)} == {
            "Trials that save no checkpoint are not resized"
        }


class TestAveraging:
    def test_members_that_run_in_turn_are_pruned_together(self):
        options = {"average_over": "fold", "scheduler": "asha", "max_concurrent": 1, "retries": 1}
        script = Script(4, save_every=1, fault=fails_once(3))
        script.counters = lambda flags, step: (("epoch", step), ("of", 4))
        search = Search({"x": [0.5, 5.0], "fold": [0, 10]}, script, **options).run()
        assert [run.state for run in search.trials] == ["completed"] * 2 + ["pruned"] * 2
        assert search.trials[3].data.steps == 1
        assert search.all(told.ConfigurationEnded)[0].value == 5.75

    def test_a_member_that_ends_sooner_counts_with_its_last_value(self):
        means = []

        class Watching(Scheduler):
            def on_result(self, entry, result, left):
                means.append(result.metrics["loss"])
                return []

        Search({"x": 0, "steps": [1, 2]}, average_over="steps").run(scheduler=Watching)
        assert means == [1, 0.75]

    def test_a_deleted_member_is_made_up_for(self):
        search = Search({"x": [1, 5], "fold": [0, 10]}, average_over="fold").run()
        del search.runs[search.trials[1].data.id]
        assert len(search.run().trials) == 4
        assert search.best.flags == {"x": 1, "fold": 10}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"num_gpus": 3, "gpus_per_trial": 0.5}, ["0", "1", "2", "0"]),
        ({"num_gpus": 3, "gpus_per_trial": 0.5, "gpu_order": "2,0,1"}, ["2", "0", "1", "2"]),
        ({"num_gpus": 2, "gpus_per_trial": 0.5, "gpu_placement": "pack"}, ["0", "0", "1", "1"]),
        ({"num_gpus": 8, "gpus_per_trial": 2}, ["0,1", "2,3", "4,5", "6,7"]),
        ({"num_gpus": 2, "gpus_per_trial": 1, "gpu_by": "x"}, ["0", "1", "0", "1"]),
    ],
)
def test_gpu_placement(options, expected):
    search = Search({"x": [1, 2, 3, 4]}, num_cpus=4, **options).run()
    assert [",".join(run.data.attempts[0]["devices"]) for run in search.trials] == expected


class TestLimitsAndCommands:
    def test_trial_timeout(self):
        search = Search({"x": 0, "seconds": [1, 99]}, trial_timeout="10s").run()
        assert search.states("seconds") == {1: "completed", 99: "terminated"}
        assert search.clock.now < 15

    def test_time_budget(self):
        search = Search({"x": [1, 2, 3]}, Script(4), time_budget=6, max_concurrent=1).run()
        assert search.states() == {1: "completed", 2: "interrupted"}
        assert search.controller.limit == "time-budget"

    def test_stopping_one_trial_leaves_the_others(self):
        search = Search({"x": [1, 2, 3]}, retries=3)
        search.run(send_at(search, 1, lambda trial: StopTrial(trial.id)))
        assert search.states() == {1: "terminated", 2: "completed", 3: "completed"}

    @pytest.mark.parametrize("ended", [None, Ended(0, fault=Fault.SIGNALLED), Ended(-9), Ended(1)])
    def test_only_its_own_failure_makes_a_point_bad(self, ended):
        """With no `ended`, a person stops it."""
        script = Script(4, fault=fails_once(3, ended) if ended else Script.fault)
        for name in ("auto", "optuna"):
            search = Search({"x": "uniform[0.0:1.0]"}, script, count=1, searcher=name)
            stop = send_at(search, 1, lambda trial: StopTrial(trial.id))
            searcher = search.run(*([] if ended else [stop])).searcher
            if name == "auto":
                searcher._curves.refresh()
                is_bad = bool(searcher._curves.failed)
            else:
                is_bad = searcher._study.trials[0].state.name == "PRUNED"
            assert is_bad == (ended == Ended(1))

    @pytest.mark.parametrize(
        ("error", "state"), [(UsageError("bad"), "interrupted"), (OSError("full"), "running")]
    )
    def test_an_error_from_outside_is_raised(self, error, state):
        search = Search({"x": [1, 2, 3]})
        with pytest.raises(type(error)):
            search.run(send_at(search, 1, lambda _: Abort(error)))
        assert search.states() == {1: state, 2: state}

    def test_fail_on_trial_error(self):
        search = Search({"x": [1, 2]}, Script(fault=fails_once(1)), max_concurrent=1)
        with pytest.raises(UsageError, match="--fail-on-trial-error was given"):
            search.run(stops_at_failure=True)
        assert search.states() == {1: "failed"}

    def test_three_trials_without_the_objective_end_the_search(self):
        search = Search({"x": "[0:1000]"}, objective="los", max_concurrent=1)
        with pytest.raises(MissingObjectiveError):
            search.run()
        assert len(search.trials) == 3

    def test_refused_flags_end_the_search_and_leave_no_run(self):
        script = Script(fault=lambda *_: Ended(1, fault=Fault.REFUSED, message="no such flag"))
        search = Search({"x": [1, 2, 3]}, script, max_concurrent=1)
        with pytest.raises(UsageError, match="no such flag"):
            search.run()
        assert search.trials == []


class TestResuming:
    def test_interrupted_trials_go_on_from_their_checkpoints(self):
        search = Search({"x": [1, 2, 3]}, Script(5, save_every=2))
        search.run(send_at(search, 3, lambda _: Interrupt()))
        assert search.states() == {1: "interrupted", 2: "interrupted"}
        assert [run.values() for run in search.run().trials] == [
            [x + 1 / step for step in range(1, 6)] for x in (1, 2, 3)
        ]
        assert [attempt["step"] for attempt in search.trials[0].data.attempts] == [0, 2]
        saves = [n for n in search.all(told.EventReceived) if isinstance(n.event, Checkpointed)]
        assert len(saves) == 6

    @pytest.mark.parametrize("searcher", ["optuna", "hyperopt"])
    def test_extending_repeats_no_point_and_prunes_by_the_earlier_trials(self, searcher):
        options = {
            "searcher": searcher,
            "scheduler": "asha",
            "max_concurrent": 1,
            "rank_by": "last",
        }
        search = Search({"x": "[0:14:9]"}, Script(2), "-loss", count=12, **options).run()
        assert search.trials[0].flags["x"] == 9
        del search.runs[search.best.data.id]
        earlier, search.count = set(search.by("x")), 15
        assert sorted(run.flags["x"] for run in search.run().trials) == list(range(15))
        assert search.best.flags["x"] == 14
        assert all(s == "pruned" for x, s in search.states().items() if x not in earlier and x < 7)
