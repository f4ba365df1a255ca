"""Searches on a real NVIDIA GPU, which nothing else may be using. `make gpu` runs them."""

import json
import signal
import sys

import pytest
from harness import wait_until

from guild_raytune.resources import gpus

pytestmark = pytest.mark.skipif(not gpus.installed(), reason="there is no NVIDIA GPU")
SEARCH = "run op -o raytune --minimize val_loss"
ON_ONE = "--gpus 0"


def python(project, *args, **flags):
    env = {f"FLAG_{name.upper()}": str(value) for name, value in flags.items()}
    return project.finish(project.spawn([sys.executable, *args], env))


def values(project):
    code = "import guild_raytune; print(*guild_raytune.load().trials.value)"
    return sorted(map(float, python(project, "-c", code).split()))


def value_of_its_model(project, trial):
    return float(python(project, "with_torch.py", "load", trial.dir / "model.pt").split()[-1])


def curve_alone(project, **flags):
    lines = python(project, "with_torch.py", **flags).splitlines()
    return [float(line.split()[-1]) for line in lines if line.startswith("epoch")]


@pytest.mark.parametrize("preload", ["auto", "no"])
def test_a_trial_gets_the_gpu_and_trains_as_it_does_alone(project, preload):
    project.define("gpu/with_torch.py", {"lr": [0.001, 0.03]})
    project.guild(f"{SEARCH} -Fo preload={preload}")
    assert [trial.json("seen.json") for trial in project.trials] == ["cuda", "cuda"]
    winner = project.best
    assert winner.exact("val_loss") == curve_alone(project, **winner.flags)
    assert values(project)[0] == value_of_its_model(project, winner)


def test_forks_use_the_gpu(project):
    project.define("gpu/with_torch.py", {"lr": [0.001, 0.03]})
    project.guild(f"{SEARCH} -Fo preload=always")
    for trial in project.trials:
        assert (trial.json("seen.json"), trial.data["attempts"][0]["forked"]) == ("cuda", True)
    assert project.best.exact("val_loss") == curve_alone(project, **project.best.flags)


def test_a_graph_and_a_compiled_model_work_as_they_do_alone(project):
    project.define("gpu/with_torch.py", {"way": ["graph", "compiled"], "spoils": 1})
    project.guild(f"{SEARCH} -Fo gpus-per-trial=0.5")
    graph, compiled = (project.by("way")[way] for way in ("graph", "compiled"))
    assert graph.exact("val_loss") == curve_alone(project, way="graph", spoils=1)
    assert graph.data["best_step"] < 12
    assert values(project) == sorted(value_of_its_model(project, t) for t in (graph, compiled))


def test_auto_prunes_trials_that_share_a_gpu_and_leaves_it_free(project):
    project.define("gpu/with_torch.py", {"lr": "loguniform[1e-6:0.1]", "updates": 200})
    project.guild(f"{SEARCH} {ON_ONE} -Fo gpus-per-trial=0.25 -Fo step-budget=96")
    assert any(trial.data["state"] == "pruned" for trial in project.trials)
    assert min(project.best.exact("val_loss")) == value_of_its_model(project, project.best)
    assert value_of_its_model(project, project.best) in values(project)
    assert not gpus.in_use(["0"])


def test_trials_that_share_a_gpu_are_measured_apart(project):
    project.define("gpu/with_torch.py", {"megabytes": [500, 1500, 100_000_000], "updates": 500})
    output = project.guild(f"{SEARCH} {ON_ONE} -Fo gpus-per-trial=0.33")
    small, large, too_large = (project.by("megabytes")[n] for n in (500, 1500, 100_000_000))
    peaks = [trial.values("sys/peak_gpu_memory_mb")[-1] for trial in (small, large)]
    assert peaks[1] - peaks[0] == pytest.approx(1000, abs=50)
    assert 0 < small.values("sys/gpu_util")[-1] <= 100
    assert too_large.status == "error"
    assert "ran out of memory" in output


def test_a_search_without_gpus_sees_none(project):
    project.define("gpu/with_torch.py", {"lr": [0.001, 0.03]})
    project.guild(f"{SEARCH} --no-gpus")
    assert [trial.json("seen.json") for trial in project.trials] == ["cpu", "cpu"]


def test_a_gpu_is_in_use_until_its_search_is_killed(project):
    project.define("gpu/with_torch.py", {"lr": [0.001, 0.03], "waits": True})
    first = project.start(f"{SEARCH} {ON_ONE}")
    wait_until(lambda: any("epoch 1" in trial.output for trial in project.trials))
    assert gpus.in_use(["0"]) == ("0",)
    if len(gpus.installed()) == 1:
        assert "other processes are using GPU 0" in project.guild(SEARCH, fails=True)
    first.send_signal(signal.SIGKILL)
    project.wait_for_processes()
    wait_until(lambda: not gpus.in_use(["0"]), seconds=30)


@pytest.mark.parametrize("library", ["lightning", "huggingface", "keras"])
def test_an_interrupted_trial_ends_with_the_weights_of_a_lone_run(project, library):
    project.define("gpu/with_frameworks.py", {"library": [library], "dies": True})
    objective = "eval_loss" if library == "huggingface" else "val_loss"
    project.guild(f"run op -o raytune --minimize {objective} -Fo retries=1")
    (trial,) = project.trials
    assert [attempt["step"] for attempt in trial.data["attempts"]] == [0, 2]
    python(project, "with_frameworks.py", library=library)
    assert trial.json("result.json") == json.loads((project.dir / "result.json").read_text())
    assert trial.json("result.json")["device"] == "cuda"


def test_trials_of_jax_get_their_shares_of_the_memory(project):
    pytest.importorskip("jax")
    project.define("gpu/with_jax.py", {"n": [0, 1, 2, 3]})
    project.guild(f"run op -o raytune --maximize on_gpu {ON_ONE} -Fo gpus-per-trial=0.25")
    assert [trial.values("on_gpu") for trial in project.trials] == [[1]] * 4


def test_the_demo_trains_on_the_gpu(project):
    project.guild(f"run raytune:train -m 4 {ON_ONE} -Fo gpus-per-trial=0.25")
    assert "GPU available: True (cuda), used: True" in project.best.output
