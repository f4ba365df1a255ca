"""Trials are compared only where they are comparable, and a budget goes where it buys the most."""

import math
import random

import logs
import numpy as np
import pytest
from simulation import Script, Search

from guild_raytune.algorithms.auto.durations import _Fit
from guild_raytune.algorithms.auto.encoding import Encoding
from guild_raytune.algorithms.auto.main_flag import MainFlagModel
from guild_raytune.algorithms.auto.model import normal_scores
from guild_raytune.algorithms.auto.scaling import scaled_up
from guild_raytune.algorithms.lengths import Lengths
from guild_raytune.core.errors import UsageError
from guild_raytune.core.objective import Objective
from guild_raytune.metrics import values
from guild_raytune.plan.space import Space

SCHEDULERS = pytest.mark.parametrize("scheduler", ["auto", "asha", "median"])


def by_batch(flags, step):
    """A smaller batch has more steps, is behind at each of them, and ends best."""
    return {"loss": flags["batch"] / 1000 + 2 * math.exp(-5 * step * flags["batch"] / 640)}


def batch_script(counters=lambda flags, step: ()):
    return Script(
        metrics=by_batch, durations=lambda f: [1] * (640 // f["batch"]), counters=counters
    )


COUNTERS = {
    "none": lambda flags, step: (),
    "epoch": lambda flags, step: (("epoch", step * flags["batch"] / 160), ("step", step)),
    "stated": lambda flags, step: (("step", step), ("of", 640 // flags["batch"])),
}


@SCHEDULERS
@pytest.mark.parametrize("counters", COUNTERS)
@pytest.mark.parametrize("workers", [1, 4])
def test_a_longer_trial_is_compared_at_the_same_share(scheduler, counters, workers):
    flags, script = {"batch": [160, 80, 40, 20, 8]}, batch_script(COUNTERS[counters])
    search = Search(flags, script, scheduler=scheduler, num_cpus=workers).run()
    assert (search.best.flags["batch"], search.best.state) == (8, "completed")


@SCHEDULERS
def test_a_poor_trial_of_another_length_is_still_pruned(scheduler):
    def metrics(flags, step):
        return {"loss": by_batch(flags, step)["loss"] + 3 * (flags["batch"] == 8)}

    script = batch_script(COUNTERS["stated"])
    script.metrics = metrics
    search = Search({"batch": [20, 32, 40, 8]}, script, scheduler=scheduler, num_cpus=1).run()
    assert search.by("batch")[8].data.steps < 40


def test_progress_names_the_metric_by_which_trials_are_compared():
    script = batch_script()
    script.metrics = lambda flags, step: by_batch(flags, step) | {"seen": step * flags["batch"]}
    search = Search({"batch": [40, 8]}, script, scheduler="asha", num_cpus=1, progress="seen").run()
    assert list(search.history.own[1].counts["seen"])[:2] == [8, 16]
    assert search.best.flags["batch"] == 8


@SCHEDULERS
def test_a_value_from_before_training_prunes_nothing(scheduler):
    def metrics(flags, step):
        return {"loss": 9 - flags["x"] if step == 1 else flags["x"] + 1 / step}

    script = Script(9, metrics=metrics, counters=lambda flags, step: (("step", 50 * (step - 1)),))
    search = Search({"x": [4.0, 3.0, 2.0, 1.0]}, script, scheduler=scheduler, num_cpus=1).run()
    assert search.best.flags["x"] == 1


@SCHEDULERS
def test_a_gap_within_the_noise_prunes_little(scheduler):
    def metrics(flags, step):
        return {"loss": 10 + random.Random(f"{flags} {step}").gauss(0, 1)}

    flags = {"x": "uniform[0.0:1.0]"}
    search = Search(flags, Script(30, metrics=metrics), count=20, scheduler=scheduler, num_cpus=1)
    assert sum(run.data.steps < 4 for run in search.run().trials) <= 8


@SCHEDULERS
def test_a_trial_that_has_given_its_last_step_is_not_pruned(scheduler):
    def metrics(flags, step):
        return {"loss": 1 + flags["x"] * (step == 9)}

    script = Script(9, metrics=metrics, saving_seconds=5)
    search = Search({"x": [0.0, 0.1, 0.2, 5.0]}, script, scheduler=scheduler, num_cpus=1).run()
    assert set(search.states().values()) == {"completed"}


def test_folds_that_run_in_turn_are_dropped_after_two_bad_ones():
    flags = {"x": [1.0, 5.0, 0.5], "fold": [0, 10, 20, 30, 40]}
    search = Search(flags, average_over="fold", scheduler="asha", num_cpus=1).run()
    for _restart in range(2):
        assert [run.flags["x"] for run in search.trials] == [1] * 5 + [5] * 2 + [0.5] * 5
        assert {run.state for run in search.trials[5:7]} == {"pruned"}
        assert search.best.flags["x"] == 0.5
        search.run()


def test_a_running_trials_folds_count_with_their_best_step_if_the_leaders_do():
    folds = [[0.9, 0.2, 0.5], [0.9, 0.3, 0.6], [0.9]]
    log = "".join(
        f"Fold {number}/4\n" + "".join(f"epoch {n} val_loss: {v}\n" for n, v in enumerate(fold, 1))
        for number, fold in enumerate(folds, 1)
    )
    (record := values.Record()).add(logs.read(log, "val_loss").scalars)
    objective = Objective.parse("val_loss")
    assert values.of(record, objective).folds[:2] == [0.5, 0.6]
    assert values.of(record, objective, keeps_best=True).folds[:2] == [0.2, 0.3]


def test_folds_that_disagree_all_run():
    def metrics(flags, _step):
        return {"loss": 5 + flags["x"] * (-1) ** flags["fold"]}

    flags = {"x": [0.0, 1.0], "fold": [0, 1, 2, 3]}
    options = {"average_over": "fold", "scheduler": "asha", "num_cpus": 1}
    assert len(Search(flags, Script(1, metrics=metrics), **options).run().trials) == 8


def test_under_a_time_budget_cheap_trials_come_first_and_the_winner_is_a_large_one():
    def metrics(flags, step):
        return {"loss": (flags["x"] - 0.3) ** 2 + flags["size"] ** -0.3 + 0.1 / step}

    script = Script(metrics=metrics, durations=lambda flags: [flags["size"] / 50] * 5)
    flags = {"x": "uniform[0.0:1.0]", "size": "loguniform[1:10000]"}
    search = Search(flags, script, searcher="auto", time_budget=300).run()
    early = [run for run in search.trials if run.data.attempts[0]["started"] < 10]
    assert max(run.flags["size"] for run in early) < 700 < search.best.flags["size"]
    assert search.best.state == "completed"


def test_a_restart_does_not_go_through_the_cheap_trials_again():
    search = scaled_search(scaling_law)
    before = len(search.trials)
    first_again = search.run().trials[before : before + 4]
    assert max(run.data.seconds(math.inf) for run in first_again) > 50


def scaled_search(metrics, **options):
    """The largest model would take a hundred times the budget."""
    script = Script(metrics=metrics, durations=lambda f: [f["width"] * f["data"] / 200] * 4)
    script.starting_seconds = 0.5
    flags = {"x": "uniform[0.0:1.0]", "width": "loguniform[1:1000]", "data": "loguniform[1:1000]"}
    return Search(flags, script, searcher="auto", time_budget=200, num_cpus=4, **options).run()


def scaling_law(flags, step):
    size = flags["width"] ** -0.3 + flags["data"] ** -0.3
    return {"loss": (flags["x"] - 0.3) ** 2 + size + 0.1 / step}


def test_all_flags_that_buy_quality_with_time_grow_until_the_winner_fills_the_budget():
    winners = [scaled_search(scaling_law, seed=seed).best for seed in range(4)]
    assert {winner.state for winner in winners} == {"completed"}
    ideal = scaling_law({"x": 0.3, "width": 100, "data": 100}, 4)["loss"]  # it takes all 200 s
    assert np.mean([each.data.progress.last for each in winners]) < 1.12 * ideal


def test_a_trial_that_is_scaled_up_keeps_to_where():
    search = scaled_search(scaling_law, where="width<=data")
    assert all(run.flags["width"] <= run.flags["data"] for run in search.trials)
    assert search.best.flags["data"] > 50


def test_trials_are_scaled_up_as_far_as_a_requirement_allows():
    def metrics(flags, step):
        return scaling_law(flags, step) | {"size": flags["width"]}

    winners = [scaled_search(metrics, require="size<=60", seed=seed).best for seed in range(4)]
    assert max(each.flags["width"] for each in winners) <= 60
    ideal = scaling_law({"x": 0.3, "width": 60, "data": 160}, 4)["loss"]
    assert np.mean([each.data.progress.last for each in winners]) < 1.15 * ideal


@pytest.mark.parametrize(
    "seconds",
    [
        lambda flags: flags["layers"] * flags["epochs"],
        lambda flags: 100 * flags["share"] * flags["epochs"],
    ],
)
def test_a_dozen_cheap_trials_tell_how_long_a_large_one_takes(seconds):
    flags = {"layers": "randint[1:40]", "epochs": [1, 2, 5, 50], "share": "loguniform[0.01:1]"}
    flags |= {f"rate{n}": "loguniform[1e-5:1e-1]" for n in range(6)}
    encoding, rng = Encoding(Space.parse(flags, {})), np.random.default_rng(0)
    cheap = rng.random((12, encoding.size)) * ([0.7] * 3 + [1] * 6)
    large = 0.9 + rng.random((20, encoding.size)) * ([0.1] * 3 + [-0.9] * 6)
    took, takes = (np.array([seconds(encoding.flags(p)) for p in each]) for each in (cheap, large))
    fit = _Fit(encoding, encoding.features(cheap), took * rng.lognormal(0, 0.1, 12), 0)
    assert fit.predict(encoding.features(large))[0] == pytest.approx(np.log(takes), abs=1)


def search_of_slow_defaults(seconds, workers, steps=100):
    script = Script(durations=lambda flags: [seconds(flags) / steps] * steps)
    script.counters = lambda flags, step: (("step", step), ("of", steps))
    flags = {"x": "uniform[0.0:1.0]", "width": "logint[1:1000]"}
    return Search(flags, script, searcher="auto", time_budget=100, num_cpus=workers).run()


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("steps", [100, 12])
def test_first_trials_that_cannot_finish_make_room_for_some_that_can(workers, steps):
    search = search_of_slow_defaults(lambda f: 0.2 * f["width"] ** 2, workers, steps)
    assert search.best.state == "completed"


def test_a_quick_leader_does_not_stop_all_that_learn_later_and_end_better():
    def metrics(flags, step):
        if flags["x"] < 2:
            return {"loss": 0.5 + 0.1 / step}
        return {"loss": (1 if step <= 4 else 0.4) - flags["x"] / 1000}

    script = Script(20, metrics=metrics, counters=lambda flags, step: (("step", step), ("of", 20)))
    search = Search({"x": list(range(40))}, script, scheduler="auto", num_cpus=1).run()
    assert search.best.flags["x"] == 39


def test_a_hopeless_trial_is_pruned_although_the_last_steps_have_no_other_use():
    script = Script(20, metrics=lambda flags, step: {"loss": flags["x"] + 1 / step})
    script.counters = lambda flags, step: (("step", step), ("of", 20))
    search = Search({"x": [1, 9]}, script, scheduler="auto", step_budget=50, num_cpus=1).run()
    assert [run.state for run in search.trials] == ["completed", "pruned"]


def test_no_trial_is_stopped_for_a_length_that_its_flags_only_might_give_it():
    script = Script(20, metrics=lambda flags, step: {"loss": 1 / flags["depth"] + 1 / step})
    search = Search({"depth": [1, 2]}, script, scheduler="auto", step_budget=50, num_cpus=1).run()
    assert (search.best.flags["depth"], search.best.state) == (2, "completed")


def late_drop(flags, step):
    """The noise of SGD grows with the rate, until that is lowered after step 24."""
    rate = flags["lr"] if step <= 24 else flags["lr"] / 50
    return {"loss": 1 + (1 + 3 * flags["lr"] * min(step, 24)) ** -0.3 + 5 * rate}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("workers", [1, 2])
def test_a_high_rate_that_pays_only_once_it_is_lowered_can_win(seed, workers):
    script = Script(30, metrics=late_drop, counters=lambda _, step: (("step", step), ("of", 30)))
    flags = {"lr": "loguniform[1e-3:0.6]", "unused": "uniform[0.0:1.0]"}
    search = Search(flags, script, seed=seed, searcher="auto", step_budget=450, num_cpus=workers)
    assert search.run().best.flags["lr"] > 0.25


@SCHEDULERS
def test_one_trial_tests_a_trend_and_those_beyond_a_turn_are_pruned_again(scheduler):
    def metrics(flags, step):
        return {"loss": (5 if flags["x"] > 0.65 else 2 - flags["x"]) + 0.1 / step}

    script = Script(20, metrics=metrics, counters=lambda flags, step: (("step", step), ("of", 20)))
    flags = {"x": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}
    runs = Search(flags, script, scheduler=scheduler, num_cpus=1).run().by("x")
    assert [runs[x].state for x in (0.7, 0.8, 0.9)] == ["completed", "pruned", "pruned"]


def test_a_trial_says_so_if_it_was_pruned_for_lack_of_time():
    search = search_of_slow_defaults(lambda f: 0.2 * f["width"] ** 2, 1)
    first = search.trials[0].data
    assert (first.state.value, first.message) == ("pruned", "too little of time-budget was left")
    assert not search.best.data.message


def test_a_slow_start_is_not_taken_for_the_pace_of_every_step():
    def metrics(flags, step):
        return {"loss": flags["x"] + 1 / step}

    script = Script(metrics=metrics, durations=lambda flags: [8] + [0.15] * 14)
    flags = {"x": "uniform[0.0:1.0]"}
    search = Search(flags, script, searcher="auto", time_budget=60, num_cpus=2).run()
    assert search.best.flags["x"] < 0.1


def test_if_no_trial_can_finish_one_gets_about_half_of_the_budget():
    assert max(run.data.steps for run in search_of_slow_defaults(lambda f: 200, 1).trials) >= 22


def test_the_first_trials_cover_the_range_of_every_flag():
    flags = dict.fromkeys("abcdefgx", "uniform[0.0:1.0]")
    script = Script(1, metrics=lambda flags, step: {"loss": 1})
    trials = Search(flags, script, count=9, searcher="auto").run().trials[1:]
    for name in flags:
        assert sorted(int(8 * run.flags[name]) for run in trials) == list(range(8))


def test_nothing_is_scaled_up_if_the_leaders_are_too_slow_already_or_the_largest_is_quick():
    def found(limit):
        bounds, leaders = (np.zeros(2), np.ones(2)), np.full((6, 2), 0.5)
        cost, rng = lambda at: at.sum(axis=1), np.random.default_rng(0)
        return scaled_up(leaders, bounds, cost, lambda at: cost(at) - limit, rng)

    assert (len(found(0.9)), len(found(2.1))) == (0, 0)
    assert found(1.5).mean(axis=0) == pytest.approx([0.75, 0.75], abs=0.05)


def test_size_is_not_bought_beyond_where_it_helps():
    def metrics(flags, step):
        sizes = math.log10(flags["width"] / 20) ** 2 + math.log10(flags["data"] / 20) ** 2
        return {"loss": (flags["x"] - 0.3) ** 2 + sizes + 0.1 / step}

    assert metrics(scaled_search(metrics).best.flags, math.inf)["loss"] < 0.05


def test_a_gain_that_comes_at_the_end_is_expected_of_a_trial_of_unknown_length():
    lengths = dict(enumerate([3, 7, 2, 6, 4, 6, 5, 3, 12]))

    def metrics(flags, step):
        is_last, is_best = step == lengths[flags["n"]], flags["n"] == 8
        return {"loss": 2 + 0.1 / step - 0.3 * is_last - 0.05 * is_best}

    script = Script(metrics=metrics, durations=lambda flags: [1] * lengths[flags["n"]])
    search = Search({"n": list(lengths)}, script, scheduler="auto", num_cpus=1).run()
    assert (search.best.flags["n"], search.best.state) == (8, "completed")


def test_no_trial_is_pruned_at_a_step_where_all_differ_only_by_noise():
    def metrics(flags, step):
        noise = random.Random(f"{flags} {step}").gauss(0, 40)
        return {"loss": -(200 - 20 * flags["x"]) * min(1, step / 50) + noise}

    search = Search({"x": "uniform[0.0:1.0]"}, Script(100, metrics=metrics), count=30)
    search.options |= {"scheduler": "auto", "num-cpus": 1, "rank-by": "mean"}
    assert sum(run.data.steps <= 12 for run in search.run().trials[5:]) <= 1


def test_noisy_trials_are_judged_by_three_values():
    def metrics(flags, step):
        return {"loss": 10 + 9 * flags["x"] + random.Random(f"{flags} {step}").gauss(0, 1)}

    flags, options = {"x": "uniform[0.0:1.0]"}, {"scheduler": "auto", "num_cpus": 1}
    search = Search(flags, Script(12, metrics=metrics), count=30, **options).run()
    assert min(run.data.steps for run in search.trials[5:]) == 3


@pytest.mark.parametrize("main", [0, 7])
def test_a_few_noisy_results_show_the_best_value_of_the_one_flag_that_matters(main):
    rng = np.random.default_rng(main)
    points, candidates, model = rng.random((25, 12)), rng.random((200, 12)), MainFlagModel(12)
    model.fit(points, normal_scores(abs(points[:, main] - 0.6) + rng.normal(0, 0.08, 25)), rng)
    best = candidates[np.argsort(model.predict(candidates)[0])[:10], main]
    assert best == pytest.approx([0.6] * 10, abs=0.15)


@pytest.mark.parametrize(
    ("length", "expected"),
    [
        (lambda f: 50, 50),
        (lambda f: 3 * f["epochs"], 300),
        (lambda f: math.ceil(5000 / f["batch"]), 1250),
        (lambda f: f["epochs"] * 6400 / f["batch"], 160_000),
    ],
)
def test_a_length_is_learnt_from_whole_number_flags(length, expected):
    space = Space.parse({"epochs": "randint[1:100]", "batch": [4, 16, 64, 128]}, {})
    lengths = Lengths(space)
    assert lengths.of({"epochs": 1, "batch": 4}) is None
    for epochs, batch in [(10, 16), (30, 64), (20, 128)]:
        lengths.add(flags := {"epochs": epochs, "batch": batch}, length(flags))
    assert lengths.of({"epochs": 100, "batch": 4}) == pytest.approx(expected, rel=0.01)


def test_a_choice_among_very_many_words_has_few_features():
    encoding = Encoding(Space.parse({"word": [f"w{n}" for n in range(4000)]}, {}))
    features = encoding.features(np.array([[0.1], [0.1], [0.9]]))
    assert features.shape == (3, 12)
    assert (features[0] == features[1]).all() and (features[0] != features[2]).any()


def test_a_named_counter_may_stay_the_same_for_some_steps_but_must_exist():
    script = batch_script(lambda flags, step: (("epoch", (step - 1) * flags["batch"] // 160),))
    flags, options = {"batch": [40, 20, 8]}, {"scheduler": "auto", "num_cpus": 1}
    search = Search(flags, script, progress="epoch", **options).run()
    assert (search.best.flags["batch"], list(search.history.own[2].counts)) == (8, ["epoch"])
    with pytest.raises(UsageError, match="Its counters are: epoch"):
        Search(flags, script, progress="tokens", **options).run()


@SCHEDULERS
def test_a_configuration_whose_first_seeds_won_is_not_pruned_in_its_last(scheduler):
    def metrics(flags, step):
        return {"loss": 1 / flags["x"] + flags["x"] * (12 - step)}

    flags = {"x": [1.0, 1.1, 1.2, 3.0], "seed": [0, 1, 2]}
    options = {"average_over": "seed", "scheduler": scheduler, "num_cpus": 1}
    assert Search(flags, Script(12, metrics=metrics), **options).run().best.flags["x"] == 3


@SCHEDULERS
def test_slow_starters_are_spared_while_the_leader_overfits(scheduler):
    def metrics(flags, step):
        return {"loss": 0.5 + (flags["lr"] * step / 30 - 1) ** 2 / (1 + flags["lr"] * step / 30)}

    flags = {"lr": [3.0, 2.8, 2.5, 1.0]}
    search = Search(flags, Script(30, metrics=metrics), scheduler=scheduler, num_cpus=1).run()
    assert search.best.flags["lr"] == 1


@SCHEDULERS
@pytest.mark.parametrize("counters", COUNTERS)
def test_a_longer_trial_is_spared_when_the_best_step_counts_too(scheduler, counters):
    flags, script = {"batch": [160, 80, 40, 20, 8]}, batch_script(COUNTERS[counters])
    search = Search(flags, script, scheduler=scheduler, num_cpus=1, rank_by="best").run()
    assert (search.best.flags["batch"], search.best.state) == (8, "completed")


def test_one_trial_that_stopped_by_patience_lets_others_be_compared_at_the_same_count():
    def metrics(flags, step):
        return {"loss": flags["width"] + abs(step - 20) / 100}

    script = Script(25, metrics=metrics)
    search = Search({"width": [1, 64]}, script, scheduler="asha", num_cpus=1, rank_by="best").run()
    assert search.by("width")[64].data.steps < 5


@SCHEDULERS
@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("sizes", [[5e2, 1e3, 4e3], ["small", "base", "large"]])
def test_a_length_may_be_set_by_a_real_or_by_a_word(scheduler, workers, sizes):
    def length(flags):
        return [10, 20, 80][sizes.index(flags["size"])]

    def metrics(flags, step):
        return {"loss": flags["x"] + 5 / length(flags) + 2 * (1 - step / length(flags)) ** 0.2}

    script = Script(metrics=metrics, durations=lambda flags: [1] * length(flags))
    flags = {"size": sizes, "x": [0.0, 0.01, 0.02]}
    search = Search(flags, script, scheduler=scheduler, num_cpus=workers).run()
    assert search.best.flags["size"] == sizes[2]


@pytest.mark.parametrize("scheduler", ["auto", "asha"])
def test_a_pruned_trial_shows_by_its_stated_length_that_a_word_sets_none(scheduler):
    def counters(flags, step):
        return (("epoch", 1),) if flags["case"] == "loop" else (("epoch", step), ("of", 10))

    def metrics(flags, step):
        return {"loss": 0.3 / step if flags["case"] == "good" else 1.4 - step / 1000}

    flags, script = (
        {"case": ["good", "fit", "loop"]},
        Script(10, metrics=metrics, counters=counters),
    )
    search = Search(flags, script, scheduler=scheduler, num_cpus=1).run()
    assert [run.state for run in search.trials] == ["completed", "pruned", "pruned"]


def test_a_word_is_not_waited_for_once_two_have_had_the_same_length():
    lengths = Lengths(Space.parse({"optimizer": ["sgd", "adam", "lion"]}, {}))
    lengths.add({"optimizer": "sgd"}, 10)
    assert lengths.of({"optimizer": "lion"}) is None
    lengths.add({"optimizer": "adam"}, 10)
    assert lengths.of({"optimizer": "lion"}) == 10


@SCHEDULERS
@pytest.mark.parametrize("workers", [1, 4])
def test_a_slow_learner_that_stops_by_patience_can_win(scheduler, workers):
    def metrics(flags, step):
        eta, late = flags["eta"], max(0, step - round(4 / flags["eta"]))
        return {"loss": 1 + eta + 3 * math.exp(-eta * (step - late)) + late / 100}

    script = Script(metrics=metrics, durations=lambda f: [1] * (round(4 / f["eta"]) + 4))
    options = {"scheduler": scheduler, "num_cpus": workers, "rank_by": "best"}
    search = Search({"eta": [0.6, 0.5, 0.4, 0.3, 0.1, 0.03]}, script, **options).run()
    assert (search.best.flags["eta"], search.best.state) == (0.03, "completed")


@SCHEDULERS
@pytest.mark.parametrize("workers", [1, 4])
def test_a_length_may_follow_from_the_learning_rate(scheduler, workers):
    def metrics(flags, step):
        return {"loss": 1 + flags["lr"] + flags["x"] + 3 * math.exp(-3 * flags["lr"] * step)}

    script = Script(metrics=metrics, durations=lambda flags: [1] * int(2 / flags["lr"]))
    flags = {"lr": [0.3, 0.1, 0.03, 0.015], "x": [0.0, 0.001]}
    search = Search(flags, script, scheduler=scheduler, num_cpus=workers).run()
    assert (search.best.flags["lr"], search.best.state) == (0.015, "completed")
