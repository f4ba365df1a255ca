"""Each private part of Ray that `guild_raytune.rayapi` relies on. A failure names what moved."""

import functools
import importlib
import inspect
import math

import pytest

from guild_raytune.events import Allocation
from guild_raytune.rayapi.referee import Verdict
from guild_raytune.search import schedulers
from guild_raytune.search.plan import Plan

CONTROLLER = "ray.tune.execution.tune_controller:TuneController"


@pytest.mark.parametrize(
    ("name", "mentions"),
    [
        ("ray._private.node:Node.start_api_server", ""),
        ("ray._private.node:Node.start_monitor", ""),
        ("ray._private.node:Node.start_log_monitor", ""),
        ("ray._private.node:Node.__init__", "all_processes"),
        ("ray._private.services:start_raylet", "start_ray_process( --dashboard_agent_command"),
        ("ray._private.services:canonicalize_bootstrap_address", ""),
        ("ray._private.serialization:SerializationContext", "serialization_addons.apply("),
        ("ray._private.ray_constants:ENABLE_RAY_CLUSTER", ""),
        ("ray._private.state:state.get_cluster_config", ""),
        ("ray._private.log_monitor:LogMonitor", "LOG_PREFIX_TASK_NAME task_name is_err"),
        ("ray._private.worker:connect", "global_worker_stdstream_dispatcher ray_print_logs"),
        ("ray.experimental.internal_kv:_internal_kv_list", ""),
        ("ray.train.constants:DEFAULT_STORAGE_PATH", ""),
        ("ray.train._internal.session:get_session", "_session"),
        ("ray.train.v2.api.data_parallel_trainer:DataParallelTrainer.fit", "_get_train_func"),
        ("ray.tune.tune:run", "_create_default_callbacks( search_alg metric mode"),
        ("ray.tune.execution.class_cache:_ActorClassCache.get", ""),
        ("ray.tune.trainable:Trainable.reset", "_open_logfiles _setup_logdir"),
        (
            "ray.tune.experiment:Trial.create_placement_group_factory",
            "_default_placement_group_factory",
        ),
        ("ray.tune.schedulers:ASHAScheduler", "_max_t _time_attr _metric _mode"),
        ("ray.tune.schedulers:HyperBandScheduler", "_max_t_attr"),
        ("ray.tune.schedulers:ResourceChangingScheduler", "_base_scheduler"),
        ("ray.tune.search:ConcurrencyLimiter", "self.searcher"),
        ("ray.tune.utils.callback:_create_default_callbacks", "has_tbx_logger"),
        (f"{CONTROLLER}.__init__", "_scheduler_alg _search_alg _storage"),
        (f"{CONTROLLER}.request_stop_trial", ""),
        ("ray.tune.search.hyperopt:HyperOptSearch", "_hpopt_trials _convert_categories_to_indices"),
    ],
)
def test_it_is_still_there(name, mentions):
    module, _, path = name.partition(":")
    found = functools.reduce(getattr, path.split("."), importlib.import_module(module))
    assert found is not None
    assert [word for word in mentions.split() if word not in inspect.getsource(found)] == []


def referee(count, **options):
    plan = Plan({"x": "uniform[0.0:1.0]"}, given_options=options)
    made = schedulers.referee(plan, Allocation(8))
    for position in range(count):
        made.add(position, {"x": 0.5})
        made.resume(position)
        made.saved(position)
    return made


@pytest.mark.parametrize("bad", [2, math.nan, -math.inf])
def test_asha_prunes_what_is_worse_or_not_finite(bad):
    asha = referee(2, scheduler="asha")
    assert [asha.judge(0, 1, 1), asha.judge(1, 1, bad)] == [Verdict.GO_ON, Verdict.PRUNE]


def test_hyperband_prunes_paused_trials():
    hyperband = referee(5, **{"scheduler": "hyperband", "max-steps": 3})
    verdicts = [hyperband.judge(position, 1, -position) for position in (2, 3, 4)]
    assert verdicts == [Verdict.PAUSE, Verdict.PAUSE, Verdict.GO_ON]
    assert sorted(hyperband.pruned) == [2, 3]


def test_pbt_copies_the_better_trial_within_the_space():
    pbt = referee(2, **{"scheduler": "pbt", "perturb-every": 1})
    verdicts = [pbt.judge(1, 1, 9), pbt.judge(0, 1, 1), pbt.judge(1, 2, 9)]
    assert verdicts == [Verdict.GO_ON, Verdict.GO_ON, Verdict.PAUSE]
    assert pbt.exploits[1].source == 0
    assert 0 <= pbt.exploits[1].flags["x"] <= 1


def test_resources_go_back_when_trials_wait():
    even = referee(1, resize="even")
    assert even.judge(0, 1, 1, at_checkpoint=False) == Verdict.GO_ON
    assert even.judge(0, 2, 1, at_checkpoint=True) == Verdict.PAUSE
    assert even.request(0) == Allocation(8)
    even.resume(0, Allocation(8))
    even.add(1, {"x": 0.5})
    assert even.judge(0, 3, 1, at_checkpoint=True) == Verdict.PAUSE
    assert even.request(0).cpus < 8


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resize-times": 2}, Allocation(3)),
        ({"resize-reserve": "CPU=3"}, Allocation(5)),
        ({"resize-workers": True, "cpus-per-trial": 2}, Allocation(2, workers=4)),
    ],
)
def test_the_limits_of_resizing(options, expected):
    even = referee(1, resize="even", **options)
    even.judge(0, 1, 1, at_checkpoint=True)
    assert even.request(0) == expected
