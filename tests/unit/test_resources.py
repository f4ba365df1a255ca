import math
import sys
from collections import Counter

import fake_nvml
import pynvml
import pytest
from hypothesis import given
from hypothesis import strategies as st

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.errors import UsageError
from guild_raytune.metrics import gpu_meter
from guild_raytune.plan.options import Options
from guild_raytune.resources import cpus, environment, fit, gpus, threads
from guild_raytune.resources.capacity import Capacity
from guild_raytune.resources.placement import ResourcePool

MASK = tuple(range(32))
# Two NUMA nodes of eight cores, with CPUs n and n + 16 as siblings.
MACHINE = [cpus.Cpu(cpu % 16 // 8, cpu % 16, cpu) for cpu in MASK]


@pytest.mark.parametrize(
    ("groups", "files", "env", "count", "source"),
    [
        ("0::/", {"cpu.max": "max 100000"}, {}, 32, "the affinity mask"),
        ("0::/a/b", {"a/cpu.max": "250000 100000"}, {}, 2, "the cgroup quota"),
        ("0::/", {"cpu.max": "50000 100000"}, {}, 1, "the cgroup quota"),
        ("0::/a", {"a/cpuset.cpus.effective": "0-2,8"}, {}, 4, "the cgroup cpuset"),
        (
            "4:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "600000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            {},
            6,
            "the cgroup quota",
        ),
        (
            "4:cpu:/",
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1"},
            {},
            32,
            "the affinity mask",
        ),
        ("3:cpuset:/j", {"cpuset/j/cpuset.cpus": "4-6"}, {}, 3, "the cgroup cpuset"),
        ("", {}, {"SLURM_CPUS_PER_TASK": "7", "SLURM_CPUS_ON_NODE": "28"}, 7, "SLURM"),
    ],
)
def test_detecting_cpus(tmp_path, groups, files, env, count, source):
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        path = (tmp_path / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    limits = cpus.detect(env, MASK, tmp_path)
    assert (limits.count, limits.source) == (count, source)


@given(st.sets(st.integers(0, 300)))
def test_cpu_lists_read_back(members):
    assert cpus.parse_cpu_list(cpus.format_cpu_list(tuple(members))) == tuple(sorted(members))


def test_without_a_driver_the_variable_names_the_gpus(monkeypatch):
    monkeypatch.setattr(gpus, "installed", lambda: None)
    assert gpus.detect({"CUDA_VISIBLE_DEVICES": "3, GPU-ab,-1,0"}) == ("3", "GPU-ab")
    assert gpus.detect({"CUDA_VISIBLE_DEVICES": ""}) == gpus.detect({}) == ()


@pytest.mark.parametrize(
    ("visible", "expected"),
    [(None, "0 1 MIG-0 MIG-4"), ("1,7,0", "1"), ("GPU-b,MIG-4,GPU-z,0", "GPU-b MIG-4"), ("", "")],
)
def test_gpus_are_found_through_nvml(monkeypatch, visible, expected):
    monkeypatch.setitem(sys.modules, "pynvml", fake_nvml)
    env = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
    assert gpus.detect(env) == tuple(expected.split())


def test_the_fake_nvml_has_only_names_that_the_real_one_has():
    names = [name for name in vars(fake_nvml) if name.lower().startswith("nvml")]
    assert [name for name in names if hasattr(pynvml, name)] == names != []


@pytest.mark.parametrize(("lone", "count"), [({}, "3"), ({"OMP_NUM_THREADS": "5,2"}, "5")])
def test_every_thread_pool_is_limited(lone, count):
    env = environment.for_trial(lone, Allocation(3, 1), False)
    names = ("TF_NUM_INTRAOP_THREADS", "PJRT_NPROC", "NUMBA_NUM_THREADS")
    assert [env[name] for name in names] == [count] * 3
    assert env["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"


@pytest.mark.parametrize(("share", "expected"), [(0, None), (0.5, "false"), (1, None)])
def test_only_trials_that_share_a_gpu_take_its_memory_as_they_need_it(share, expected):
    env = environment.for_trial({"TF_FORCE_GPU_ALLOW_GROWTH": "false"}, Allocation(1, share), False)
    assert env.get("XLA_PYTHON_CLIENT_PREALLOCATE") == expected
    assert env["TF_FORCE_GPU_ALLOW_GROWTH"] == "false"


@pytest.mark.parametrize(
    ("lone", "workers", "later", "expected"),
    [
        ({}, 1, {}, "8 8"),
        ({}, 1, {"LOCAL_WORLD_SIZE": "3"}, "2 2"),
        ({}, 1, {"OMPI_COMM_WORLD_LOCAL_SIZE": "16"}, "1 1"),
        ({}, 2, {"LOCAL_WORLD_SIZE": "2"}, "8 8"),
        ({"OMP_NUM_THREADS": "8"}, 1, {"LOCAL_WORLD_SIZE": "2"}, "8 8"),
        ({"PJRT_NPROC": "8"}, 1, {"LOCAL_WORLD_SIZE": "2"}, "4 8"),
        ({}, 1, {"LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "3"}, "3 3"),
    ],
)
def test_ranks_share_only_the_counts_that_we_chose(lone, workers, later, expected):
    env = environment.for_trial(lone, Allocation(8, workers=workers), False) | later
    for _ in ("a rank", "a process that it starts"):
        threads.share(env, threads.local_ranks(env))
        assert f"{env['OMP_NUM_THREADS']} {env['PJRT_NPROC']}" == expected


@pytest.mark.parametrize(
    ("visible", "needs", "options", "refusal"),
    [
        ("MIG-0,MIG-4", Allocation(1, 2), {}, "MIG-0 is a MIG slice"),
        ("MIG-0,MIG-4", Allocation(1, 1, workers=2), {}, "one worker"),
        ("MIG-0,MIG-4", Allocation(1, 1), {"resize": "even"}, "MIG slice"),
        ("0,1,2", Allocation(1, 2), {}, "--gpus 0,1"),
        ("MIG-0,MIG-4", Allocation(1, 1), {}, None),
        ("0,1", Allocation(1, 1, workers=2), {}, None),
    ],
)
def test_a_trial_gets_at_most_one_mig_slice(monkeypatch, visible, needs, options, refusal):
    monkeypatch.setitem(sys.modules, "pynvml", fake_nvml)
    options = Options(num_cpus=8, **options)
    capacity = Capacity.of_this_machine(options, {"CUDA_VISIBLE_DEVICES": visible})
    if refusal:
        with pytest.raises(UsageError, match=refusal):
            capacity.slots(needs, options)
    else:
        assert capacity.slots(needs, options) == 2 // needs.workers


@pytest.mark.parametrize(("pids", "megabytes"), [({7}, 300), ({9}, None)])
def test_gpu_memory_is_never_that_of_another_process(monkeypatch, pids, megabytes):
    monkeypatch.setattr(gpu_meter, "_nvml", lambda: fake_nvml)
    meter = gpu_meter.GpuMeter(Allocation(gpus=1, devices=("1",)))
    meter.sample(pids)
    assert meter.values.get("sys/peak_gpu_memory_mb") == megabytes


def test_gpu_order():
    assert gpus.arrange(("4", "5", "6"), None, ("6", "4")) == ("6", "4", "5")
    assert gpus.arrange(("GPU-a", "GPU-b"), None, ("1",)) == ("GPU-b", "GPU-a")
    with pytest.raises(UsageError, match="the GPUs are: 0,1"):
        gpus.arrange(("0", "1"), None, ("7",))


requests = st.builds(
    Allocation,
    cpus=st.sampled_from([0.5, 1, 2, 3, 7]),
    gpus=st.sampled_from([0, 0.1, 0.25, 0.33, 0.5, 0.7, 1, 2]),
    workers=st.sampled_from([1, 1, 2, 4]),
)


@given(st.lists(requests | st.integers(0, 50), max_size=80), st.booleans())
def test_nothing_is_ever_booked_twice_over(actions, pack):
    resource_pool, held = ResourcePool(32, "abcd", pack, MACHINE), {}
    for holder, action in enumerate(actions):
        if isinstance(action, Allocation):
            if booked := resource_pool.reserve(holder, action):
                held[holder] = booked
                assert len(booked.devices) == math.ceil(action.gpus) * action.workers
                assert len(booked.cores) == math.ceil(action.total_cpus)
        elif held:
            resource_pool.release(key := list(held)[action % len(held)])
            del held[key]
        loads = Counter()
        for each in held.values():
            loads.update(dict.fromkeys(each.devices, min(each.gpus, 1)))
        cores = [core for each in held.values() for core in each.cores]
        assert max(loads.values(), default=0) <= 1 + 1e-9
        assert len(cores) == len(set(cores))


@given(st.sampled_from([0.1, 0.25, 0.33, 0.5]), st.integers(1, 8))
def test_spread_keeps_devices_level(share, count):
    resource_pool = ResourcePool(32, "abcd", pack=False)
    used = Counter(resource_pool.reserve(n, Allocation(1, share)).devices for n in range(count))
    assert len(used) == min(count, 4)
    assert max(used.values()) - min(used.values()) <= 1


@pytest.mark.parametrize("size", [2, 4, 8, 16])
def test_pinned_trials_keep_siblings_and_numa_nodes_together(size):
    resource_pool = ResourcePool(32, (), False, MACHINE)
    for holder in range(32 // size):
        chosen = [MACHINE[core] for core in resource_pool.reserve(holder, Allocation(size)).cores]
        assert len({cpu.node for cpu in chosen}) == 1
        assert len({cpu.core for cpu in chosen}) == size // 2


def test_four_workers_with_a_gpu_and_seven_cpus_each():
    capacity = Capacity(32, tuple("0123"), cpus.CpuLimits(MASK), tuple("0123"))
    request = Allocation(7, 1, workers=4)
    assert capacity.slots(request, Options()) == 1
    env = environment.for_trial({}, capacity.resource_pool(Options()).reserve(0, request), False)
    assert (env["CUDA_VISIBLE_DEVICES"], env["OMP_NUM_THREADS"]) == ("0,1,2,3", "7")


def test_slots_on_a_cluster():
    cluster = [{"CPU": 3}, {"CPU": 8, "GPU": 2}]
    assert fit.slots(Allocation(2), cluster, [], Options()) == 5
    assert fit.slots(Allocation(2), cluster, [], Options(num_cpus=6)) == 3
    assert fit.slots(Allocation(1, 0.33), cluster, [], Options()) == 6
    assert fit.slots(Allocation(2), cluster, [{"CPU": 4}], Options()) == 7
    assert fit.gpu_bundles(Allocation(1, 0.33), cluster) == [{"GPU": 1, "CPU": 3}] * 2
    with pytest.raises(UsageError, match="on one node"):
        fit.check_cluster(Allocation(9), cluster, Options())


@pytest.mark.parametrize(
    ("bundles", "launchable", "kind"),
    [
        ([{"CPU": 8, "GPU": 0}], [], None),
        ([{"CPU": 9}], [], "CPU"),
        ([{"CPU": 8, "GPU": 1}], [], "GPU"),
        ([{"GPU": 1}] * 3, [], "GPU"),
        ([{"GPU": 1}] * 3, [{"GPU": 1}], None),
    ],
)
def test_what_a_cluster_is_short_of(bundles, launchable, kind):
    short = fit.shortfall(bundles, [{"CPU": 8}, {"CPU": 2, "GPU": 2}], launchable)
    assert (short and short.kind) == kind
