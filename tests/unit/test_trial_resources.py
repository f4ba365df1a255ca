"""What `auto` gives a trial, with logical GPUs and a stand-in for NVML."""

import sys

import fake_nvml
import pytest

from guild_raytune.core.errors import UsageError
from guild_raytune.launch import gpu_use, trial_resources
from guild_raytune.launch.trial_source import TrialSource
from guild_raytune.plan.plan import Plan
from guild_raytune.resources.capacity import Capacity

AUTO = {"cpus-per-trial": "auto", "gpus-per-trial": "auto"}
TORCH = "import torch\ndevice = 'cuda' if torch.cuda.is_available() else 'cpu'"


def settled(folder, options, script=TORCH, command="python train.py", env=None, workers=1):
    (folder / "train.py").write_text(script)
    plan = Plan({}, given_options=AUTO | {"num-cpus": 32} | options, workers=workers)
    return trial_resources.settle(plan, folder, command.split(), env or {})


@pytest.mark.parametrize(
    ("options", "more", "expected"),
    [
        ({}, {}, (8, 1)),
        ({"num-gpus": 0}, {}, (1, 0)),
        ({}, {"script": "import sklearn"}, (1, 0)),
        ({"num-gpus": 3}, {}, (10, 1)),
        ({"num-cpus": 2}, {}, (0.5, 1)),
        ({"max-concurrent": 2}, {}, (8, 1)),
        ({"cpus-per-trial": 3}, {}, (3, 1)),
        ({"gpus-per-trial": 0}, {}, (1, 0)),
        ({"gpus-per-trial": 0.25}, {}, (2, 0.25)),
        ({"gpus-per-trial": 0.01}, {}, (1, 0.01)),
        ({"gpus-per-trial": 2}, {"script": ""}, (16, 2)),
        ({}, {"command": "torchrun --nproc-per-node 2 train.py"}, (16, 2)),
        ({}, {"command": "torchrun --nproc_per_node=8 train.py"}, (32, 4)),
        ({}, {"workers": 2}, (8, 1)),
        ({}, {"workers": 5}, (1, 0)),
        ({"num-gpus": None}, {"env": {"CUDA_VISIBLE_DEVICES": ""}}, (1, 0)),
    ],
)
def test_a_trials_share(tmp_path, options, more, expected):
    request = settled(tmp_path, {"num-gpus": 4} | options, **more).request
    assert (request.cpus, request.gpus) == expected


@pytest.mark.parametrize(
    ("script", "flags", "expected"),
    [
        ("import torch\n'''It needs no GPU.'''", {}, 0),
        ("import torch\nmodel.to(args.device)", {"device": "cuda:0"}, 1),
        (TORCH, {"device": "cpu"}, 0),
        (TORCH, {"device": ["cpu", "cuda"]}, 1),
        (TORCH, {"no-cuda": True}, 0),
        ("import keras", {}, 1),
        ("import lightning as L\nL.Trainer(devices=2)", {}, 2),
        ("import lightning", {"trainer.devices": 4}, 4),
        ("import xgboost, guild_raytune", {}, 0),
        ("import xgboost\nxgboost.XGBClassifier(device='cuda')", {}, 1),
        ("import helper", {}, 1),
    ],
)
def test_whether_a_script_can_use_a_gpu(tmp_path, script, flags, expected):
    (tmp_path / "train.py").write_text(script)
    (tmp_path / "helper.py").write_text(TORCH)
    command = ["python", "-um", "guild.op_main", "train"]
    assert gpu_use.count(TrialSource(tmp_path, command, flags), flags) == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("torchrun --nproc-per-node 2 train.py", 2), ("echo loss: 1", 0)]
)
def test_a_shell_script_is_read_too(tmp_path, text, expected):
    (tmp_path / "train.py").write_text(TORCH)
    (tmp_path / "run.sh").write_text(text)
    flags = {"cmd": "sh run.sh"}
    assert gpu_use.count(TrialSource(tmp_path, [], flags), flags) == expected


def test_on_a_cluster_every_gpu_has_enough_cpus(tmp_path):
    nodes = [{"CPU": 2}, {"CPU": 64, "GPU": 4}, {"CPU": 16, "GPU": 2}]
    plan = Plan({}, given_options=AUTO | {"address": "auto"})
    request = trial_resources.settle(plan, tmp_path, ["prog"], {}, lambda _: nodes).request
    assert (request.cpus, request.gpus) == (8, 1)


def test_a_search_of_an_earlier_release_keeps_one_cpu_and_no_gpu(tmp_path):
    plan = trial_resources.settle(Plan({}, given_options={"num-gpus": 4}), tmp_path, ["prog"], {})
    assert (plan.request.cpus, plan.request.gpus) == (1, 0)


@pytest.mark.parametrize(
    ("options", "env", "devices"),
    [
        ({}, {}, ("1", "MIG-0", "MIG-4")),
        ({"num-gpus": 1}, {}, ("1",)),
        ({"gpu-order": "0"}, {}, ("0", "1", "MIG-0", "MIG-4")),
        ({}, {"CUDA_VISIBLE_DEVICES": "0,1"}, ("0", "1")),
    ],
)
def test_a_busy_gpu_is_left_alone_unless_it_is_named(tmp_path, monkeypatch, options, env, devices):
    monkeypatch.setitem(sys.modules, "pynvml", fake_nvml)
    monkeypatch.setattr(fake_nvml, "nvmlDeviceGetComputeRunningProcesses", "GPU-a123".__eq__)
    plan = settled(tmp_path, options, env=env)
    capacity = Capacity.of_this_machine(plan.options, env)
    assert (capacity.devices, plan.request.cpus) == (devices, 32 // len(devices))
    assert ("Left alone GPU 0," in str(capacity.notices(plan.options, env))) == ("0" not in devices)


def test_with_all_gpus_busy_the_search_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", fake_nvml)
    plan = settled(tmp_path, {})
    with pytest.raises(UsageError, match=r"other processes are using GPU 0, 1.* --gpus 0,1"):
        Capacity.of_this_machine(plan.options, {}).slots(plan.request, plan.options)
