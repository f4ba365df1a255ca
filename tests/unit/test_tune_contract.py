"""Each searcher and scheduler that Ray ships works as in Tune, or is refused by name."""

import pytest
from ray import tune
from ray.tune import schedulers, search
from ray.tune.search.optuna import OptunaSearch
from simulation import Script, Search

from guild_raytune.core.errors import UsageError
from guild_raytune.search import notifications as told

UNIT = "uniform[0.0:1.0]"
MUTATIONS = {"hyperparam_mutations": {"x": tune.uniform(0, 1)}}
BY_STEP = {"time_attr": "training_iteration"}
PBT = BY_STEP | {"perturbation_interval": 2}
SETTINGS = {
    "async_hyperband": {"max_t": 9},
    "asynchyperband": {"max_t": 9},
    "hyperband": {"max_t": 9},
    "hb_bohb": {"max_t": 9},
    "median_stopping_rule": BY_STEP | {"grace_period": 1},
    "medianstopping": {"grace_period": 2},
    "pbt": PBT | MUTATIONS,
    "pb2": PBT | {"hyperparam_bounds": {"x": [0, 1]}},
}
made = None


def run(option, factory, flags=None, script=None, **options):
    global made
    made = factory
    script = script or Script(9, save_every=1)
    options = {"count": 12, option: f"{__name__}:made"} | options
    return Search({"x": UNIT} if flags is None else flags, script, **options).run()


# The libraries of Ax and HEBO are large, and are not installed.
@pytest.mark.parametrize("name", sorted(search.SEARCH_ALG_IMPORT.keys() - {"ax", "hebo"}))
def test_each_searcher(name):
    settings = {"budget": 12} if name == "zoopt" else {}
    if name == "nevergrad":
        settings["optimizer"] = pytest.importorskip(name).optimizers.OnePlusOne
    if name == "bohb":
        pytest.importorskip("hpbandster", reason="only the main environment has hpbandster")
    searcher = search.create_searcher(name, **settings)
    if name == "zoopt" or not isinstance(searcher, search.Searcher):
        with pytest.raises(UsageError, match=type(searcher).__name__):
            run("searcher", lambda: searcher)
        return
    options = {"scheduler": f"{__name__}:for_bohb"} if name == "bohb" else {}
    points = run("searcher", lambda: searcher, **options).by("x")
    assert len(points) > 6
    assert all(0 <= x <= 1 for x in points)


def for_bohb():
    return schedulers.HyperBandForBOHB(max_t=9)


@pytest.mark.parametrize("name", sorted(schedulers.SCHEDULER_IMPORT))
@pytest.mark.filterwarnings("ignore")
def test_each_scheduler(name):
    def create():
        if name == "pbt_replay":
            return object.__new__(schedulers.PopulationBasedTrainingReplay)
        return schedulers.create_scheduler(name, **SETTINGS.get(name, {}))

    scheduler = create()
    if name in ("pbt_replay", "resource_changing"):
        with pytest.raises(UsageError, match=f"{type(scheduler).__name__} cannot be used"):
            run("scheduler", lambda: scheduler)
        return
    ended = run("scheduler", lambda: scheduler)
    assert {run.state for run in ended.trials} <= {"completed", "pruned"}
    assert ended.best.data.steps == 9
    acted = ended.all(told.FlagsChanged) or any(run.data.steps < 9 for run in ended.trials)
    assert bool(acted) == (name != "fifo")


def test_synchronous_pbt_exploits():
    ended = run(
        "scheduler",
        lambda: schedulers.PopulationBasedTraining(**PBT, **MUTATIONS, synch=True),
        count=4,
    )
    assert [each for each in ended.all(told.FlagsChanged) if each.cloned]


def test_a_scheduler_prunes_by_a_metric_of_its_own_and_says_if_none_is_reported():
    def asha(metric):
        return lambda: schedulers.ASHAScheduler(metric=metric, mode="max")

    ended = run("scheduler", asha("x_seen"), {"x": [3, 2, 1]}, num_cpus=1)
    assert ended.steps() == {3: 9, 2: 1, 1: 1}
    with pytest.raises(UsageError, match=r"needs the metric 'x_sen'.*'x_seen'"):
        run("scheduler", asha("x_sen"))


class Noting(search.Searcher):
    """It has nothing to suggest at its first three calls."""

    def __init__(self):
        super().__init__()
        self.calls, self.results, self.finals = 0, [], []

    def suggest(self, trial_id):
        self.calls += 1
        return None if self.calls <= 3 else {"x": self.calls} if self.calls <= 5 else self.FINISHED

    def on_trial_result(self, trial_id, result):
        self.results.append((result["training_iteration"], result["time_total_s"]))

    def on_trial_complete(self, trial_id, result=None, error=False):
        self.finals.append(result["x_seen"])


def test_a_searcher_with_its_own_space_gets_every_result_and_may_take_its_time():
    searcher = Noting()
    run("searcher", lambda: searcher, {}, Script(2, seconds=5), num_cpus=1)
    assert searcher.results == [(1, 5), (2, 10)] * 2
    assert searcher.finals == [4, 5]


def test_a_repeater_repeats():
    ended = run("searcher", lambda: search.Repeater(OptunaSearch(), 3, set_index=False))
    points = [run.flags["x"] for run in ended.trials]
    assert [points.count(x) for x in set(points)] == [3] * 4


def test_define_by_run_with_several_metrics_learns_and_resumes():
    def space(trial):
        trial.suggest_float("x", 0, 1)

    ended = run(
        "searcher", lambda: OptunaSearch(space, ["loss", "x_seen"], ["min", "max"]), {}, count=4
    )
    ended.count = 6
    study = ended.run().searcher._searcher._ot_study
    assert sorted(each.values[1] for each in study.trials) == sorted(ended.by("x"))
    assert len(ended.trials) == 6
