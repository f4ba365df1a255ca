"""Watching and steering a search from another terminal, and using its winner."""

import json
import signal
import sys

from harness import wait_until


def status(project):
    return json.loads(project.guild("run raytune:status json=yes"))


def test_commands_are_applied_once_and_survive_a_kill(project):
    flags = {"x": "uniform[1.0:2.0]", "gate_at": 3, "save_every": 1}
    project.define("curve.py", flags, raytune={"max-concurrent": 1, "minimize": "loss"})
    search = project.start("run op -m 2")
    wait_until(lambda: [trial for trial in project.trials if trial.get("trial_steps") == 2])
    (running,) = status(project)["running"]
    assert (running["step"], running["value"]) == (2, project.trials[0].flags["x"] + 0.5)
    screen = project.guild("run raytune:status").splitlines()
    assert "  0 of 2 trials" in screen
    assert max(map(len, screen)) <= 80
    assert "Did you mean 'x'" in project.guild("run raytune:add xx=1", fails=True)
    project.guild("run raytune:set max-concurrent=0 max-trials=3")
    project.guild("run raytune:add x=0.5")
    wait_until(lambda: "Added x=0.5" in project.search.output)
    project.open_gate()
    wait_until(lambda: "No trial runs" in project.search.output)
    assert [trial.status for trial in project.trials] == ["completed"]
    search.send_signal(signal.SIGKILL)
    project.assert_nothing_left()

    assert "this waits for: guild run --restart" in project.guild(
        "run raytune:set max-concurrent=2"
    )
    console = project.guild(f"run --restart {project.search.id}")
    assert "Set max-concurrent=2" in console
    assert "Added" not in console
    assert project.best == project.trials[1] == project.by("x")[0.5]
    assert len(project.trials) == len(project.runs) - 1 == 4
    assert status(project)["budgets"] == {"trials": {"used": 4, "limit": 4}}

    program = """
import sys, guild_raytune, guild.ipy
search = guild_raytune.load()
assert not {"ray", "torch"} & set(sys.modules)
assert len(guild.ipy.runs().compare()) == 5
print(search.best.flags["x"], search.best.checkpoint.read_text(), search.trials["rank"].max())
"""
    assert project.finish(project.spawn([sys.executable, "-c", program])) == "0.5 3 4\n"


TRAIN = """
import json, sys
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
size, kind = int(flags["--size"]), flags["--kind"]
held = bytearray(b"x") * (size << 20)
print(f"acc: {size + int(flags.get('--extra', 0))} cost: {size if kind == 'a' else 999}")
json.dump(size, open("model.json", "w"))
"""
GUILDFILE = """
train:
  exec: python train.py ${flag_args}
  flags: {size: [100, 300, 200], kind: [b, a], extra: [7]}
  raytune:
    maximize: acc
    also-minimize: sys/peak_memory_mb
    require: cost<250
    when: {extra: {kind: b}}
evaluate:
  exec: cat model.json
  requires: [{operation: train, name: model, select: model.json}]
pipe:
  steps: [train, evaluate]
"""


def test_a_pipeline_takes_the_feasible_winner_and_memory_is_an_objective(project):
    project.write("train.py", "import numpy" + TRAIN)
    project.write("guild.yml", GUILDFILE)
    console = project.guild("run pipe")
    assert console.endswith("200")
    front = [trial for trial in project.trials if f"pareto-{project.search.short_id}" in trial.tags]
    assert [trial.flags for trial in front] == [{"kind": "a", "size": n} for n in (100, 200)]
    assert "Pareto front" in console
    for trial in project.trials:
        assert trial.data["attempts"][0]["forked"]
        assert 0 < trial.values("sys/peak_memory_mb")[-1] - trial.flags["size"] + 1 < 20
        assert trial.values("sys/seconds")[-1] > 0
        assert trial.values("sys/cpus_used")[-1] > 0
    assert project.guild(f"run evaluate model=best-{project.search.short_id}").endswith("200")
    assert project.guild(f"run evaluate model={front[0].short_id}").endswith("100")
    assert "none match" in project.refused("run evaluate model=best-ffffffff")

    console = project.refused(f"run --restart {project.search.id} -Fo require=cost<50")
    assert f"Nearest: {front[0].short_id}" in console
    assert not [run for run in project.runs if {"best", "pareto"} & set(run.tags)]


def test_a_confirmation_averages_over_the_folds_of_its_search(project):
    project.write(
        "train.py",
        "x = 0\nfold = 0\nseed = 0\nprint('loss:', [[1, 9], [2, 2]][x][fold] + seed * (x + 1))",
    )
    project.guild("run train.py x=[0,1] fold=[0,1] -o raytune -Fo average-over=fold")
    console = project.guild("run raytune:confirm seed=[0,1]")
    assert "loss over 2 values of seed, each the mean over fold:" in console
    assert "mean 3  deviation 1.4" in console
    assert [trial.flags["x"] for trial in project.trials if "best" in trial.tags] == [1] * 4
