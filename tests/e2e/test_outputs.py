"""Trials whose output would go to one place outside their runs."""

import re
from pathlib import Path

import pytest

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


def test_tensorboard_files_in_such_a_folder_are_read(project):
    project.write(
        "train.py",
        """
        import pathlib, time
        from guild_raytune.core import eventfile, scalars
        x = 0
        work_dir = "logs"
        path = pathlib.Path(work_dir, "events.out.tfevents.1")
        eventfile.append(path, [scalars.Scalar("Loss/test", x, time.time(), 1)])
        """,
    )
    project.guild(
        f"run train.py x=[2,1] work_dir={project.dir}/new -o raytune --minimize Loss/test"
    )
    assert (project.best.flags["x"], project.best.scalars["Loss/test"]) == (1, [(1, 1)])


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


SHARES = """
    import glob, gzip, json, os, shutil
    x = 0
    habit = "none"
    if habit == "rotates":
        for old in glob.glob("results/best-*"):
            os.remove(old)
    if habit == "clears":
        shutil.rmtree("results/all", ignore_errors=True)
        os.mkdir("results/all")
        open(f"results/all/model-{x}", "w").write("model")
    if habit.startswith("resumes"):
        os.symlink("results/last", "newest")
        last = "newest" if habit == "resumes-by-link" else "results/last"
        done = int(open(last).read()) if os.path.exists(last) else 0
        for epoch in range(done + 1, 4):
            open("results/last", "w").write(str(epoch))
    with gzip.GzipFile("results/features.gz", "wb", mtime=x) as features:
        features.write(b"the same in every trial")
    listed = json.load(open("results/all.json")) if os.path.exists("results/all.json") else {}
    json.dump(listed | {x: x}, open("results/all.json", "w"))
    open(f"results/best-{x}", "w").write("model")
    print("loss:", x)
"""
SHARING = "run train.py x=[1,2] -o raytune --minimize loss -Fo link=results -Fo max-concurrent=1"


@pytest.mark.parametrize(
    ("habit", "problem"),
    [
        ("rotates", "trials delete each other's file @/best-1"),
        ("clears", "trials delete each other's file @/all/model-1"),
        ("resumes", "a trial starts by reading @/last, which trial"),
        ("resumes-by-link", "a trial starts by reading @/last, which trial"),
    ],
)
def test_trials_that_delete_or_resume_from_anothers_file_stop_it_too(project, habit, problem):
    (project.dir / "results").mkdir()
    project.write("train.py", SHARES)
    message = project.refused(f"{SHARING} habit={habit}")
    assert problem.replace("@", f"{project.dir}/results") in message


def test_trials_may_share_a_cache_and_a_list_of_results(project):
    project.write("results/cfg.yaml", "x: 0")
    project.write("train.py", SHARES)
    assert "link=results would share it" in project.refused(
        f"{SHARING} -Fo pass-as=config:results/cfg.yaml"
    )
    project.guild(SHARING)
    assert project.best.flags["x"] == 1
    assert (project.dir / "results/all.json").read_text() == '{"1": 1, "2": 2}'
