"""Trials whose output would go to one place outside their runs."""

import re
from pathlib import Path

import guild_raytune

SAVES = """
    import argparse, os
    parser = argparse.ArgumentParser()
    parser.add_argument("--x", type=float, default=0.5)
    parser.add_argument("--seed", type=int, default=0)
    for name in ("out", "ckpt_dir", "save", "data_dir"):
        parser.add_argument(f"--{name}")
    args = parser.parse_args()
    os.mkdir(args.ckpt_dir)
    open(f"{args.data_dir}/rows.txt").close()
    open(f"{args.data_dir}/prepared.txt", "w").write("the same in every trial")
    for path in (f"{args.out}/model.txt", f"{args.ckpt_dir}/model.txt", args.save):
        open(path, "w").write(f"{args.x} {args.seed}")
    print("loss:", args.x)
"""


def saved(flags, project):
    paths = [f"{flags['out']}/model.txt", f"{flags['ckpt_dir']}/model.txt", flags["save"]]
    return {(project.dir / path).read_text() for path in paths}


def test_each_trial_gets_a_folder_of_its_own(project, monkeypatch):
    project.write("train.py", SAVES)
    project.write("shared/notes.txt", "mine")
    project.write("data/rows.txt", "")
    (project.dir / "models").mkdir()
    root = project.dir
    flags = f"out={root}/shared ckpt_dir={root}/new save=models/best.pt data_dir={root}/data"
    console = project.guild(
        f"run train.py x=[0.1,0.5,0.9] {flags} -o raytune -Fo link=models --minimize loss"
    )
    winner, search = project.best, project.search
    assert f"Each trial gets out={root}/shared/ID with its own id" in console
    assert re.search(f"out: +{root}/shared/{winner.short_id}\n", console)
    assert winner.flags["save"] == f"models/{winner.short_id}/best.pt"
    assert winner.flags["data_dir"] == f"{root}/data"
    for x, trial in project.by("x").items():
        assert saved(trial.flags, project) == {f"{x} 0"}

    project.guild(f"run --proto {winner.id} seed=7")
    assert saved(project.runs[-1].flags, project) == {"0.1 7"}
    project.guild("run raytune:confirm top=1 seed=[1,2]")
    assert [saved(trial.flags, project) for trial in project.trials] == [{"0.1 1"}, {"0.1 2"}]

    monkeypatch.setattr("guild.config.guild_home", lambda: str(project.home))
    assert saved(guild_raytune.load(search.id).best.flags, project) == {"0.1 0"}


def test_trials_that_overwrite_a_file_stop_the_search(project):
    (project.dir / "results").mkdir()
    project.write(
        "train.py",
        """
        import os
        x = 0
        with open("results/model.tmp", "w") as file:
            file.write(f"model {x}")
        os.replace("results/model.tmp", "results/model.txt")
        print("loss:", x)
        """,
    )
    options = "-o raytune --minimize loss -Fo link=results -Fo max-concurrent=1"
    message = project.refused(f"run train.py x=[1,2,3] {options}")
    assert f"trials overwrite each other's file {project.dir}/results/model.txt" in message
    assert Path(re.search(r"is saved as (\S+)\.\n", message)[1]).read_text() == "model 1"
    assert len(project.trials) == 2
