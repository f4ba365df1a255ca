"""A trial that runs again meets its own files, and loses none of them."""

import pytest
from harness import wait_until

from guild_raytune.core import eventfile
from guild_raytune.reporting.report import destination

CURVE = [abs(epoch - 2) + epoch / 8 for epoch in range(1, 7)]
KINDS = """resumes resumes-uncounted resumes-earlier resumes-torn starts-over starts-over-uncounted
skips needs-clean needs-clean-checkpoint""".split()


def set_aside(trial, pattern):
    return list((trial.dir / ".guild/raytune/set-aside").rglob(pattern))


class TestARetry:
    @pytest.fixture(scope="class")
    def trials(self, shared):
        shared.define("restarts.py", {"kind": KINDS, "fails": 1}, raytune={"retries": 1})
        shared.console = shared.guild("run op --minimize loss")
        return shared.by("kind")

    @pytest.mark.parametrize("kind", KINDS)
    def test_it_has_each_step_once(self, trials, kind):
        assert trials[kind].status == "completed"
        assert trials[kind].scalars["loss"] == list(enumerate(CURVE, 1))
        assert (trials[kind].data["steps"], trials[kind].data["best"]) == (6, 0.25)

    def test_a_metric_before_the_first_step_stays_in_line(self, trials):
        assert trials["starts-over"].scalars["rate"] == [(n, n) for n in range(1, 7)]

    def test_a_script_that_resumes_repeats_nothing(self, shared, trials):
        trial = trials["resumes-uncounted"]
        assert (trial.dir / "log.txt").read_text() == "1 2 3 4 5 6 "
        assert f"{trial.short_id} goes on from its own files at step 4" in shared.console
        assert [attempt["step"] for attempt in trials["resumes-earlier"].data["attempts"]] == [0, 2]

    @pytest.mark.parametrize("kind", ["resumes-torn", "skips", "needs-clean"])
    def test_a_script_that_needs_a_clean_folder_gets_one(self, trials, kind):
        assert (trials[kind].dir / "log.txt").read_text() == "1 2 3 4 5 6 "
        assert [path.read_text() for path in set_aside(trials[kind], "log.txt")] == ["1 2 3 4 "]

    def test_a_clean_folder_costs_no_checkpoint_and_no_file(self, trials):
        trial = trials["needs-clean-checkpoint"]
        assert trial.data["attempts"][-1]["step"] == 4
        assert len(list(trial.dir.glob("out/only-*"))) == 6


def test_a_restart_keeps_curves_events_and_the_searchs_output(project):
    kinds = ["resumes-tensorboard", "starts-over-tensorboard"]
    project.define("restarts.py", {"kind": kinds}, raytune={"num-cpus": 2, "rank-by": "best"})
    search = project.start("run op --minimize loss")
    wait_until(lambda: [len(trial.values()) for trial in project.trials] == [4, 4])
    search.terminate()
    first = project.finish(search, fails=True)
    project.wait_for_processes()  # the search outlives `guild run` while it cleans up

    # With its steps spent, this restart runs no trial.
    second = project.guild(f"run --restart {project.search.id} -Fo step-budget=1")
    assert [trial.exact("loss") for trial in project.trials] == [CURVE[:4]] * 2

    project.open_gate()
    third = project.guild(f"run --restart {project.search.id} -Fo step-budget=null")
    for trial in project.trials:
        assert trial.scalars["loss"] == list(enumerate(CURVE, 1))
        assert trial.exact("loss") == CURVE
    (earlier,) = set_aside(project.by("kind")[kinds[1]], "*tfevents*")
    assert [scalar.value for scalar in eventfile.Reader(earlier).read()] == CURVE[:4]
    lines = project.guild(f"cat --output {project.search.id}").splitlines()
    ours = ("Search ", "Resum", "Stopped", "Done in", "Best", "  re-run")
    printed = [line for line in (first + second + third).splitlines() if line.startswith(ours)]
    assert [line for line in lines if line.startswith(ours)] == printed
    assert (project.search.dir / ".guild/output.index").stat().st_size == 9 * len(lines)


def test_the_files_come_back_if_a_clean_folder_does_not_help(project):
    project.add("flags.py").write(
        "train.py",
        """
        import os
        from flags import GATES, first_time
        x = 0
        if first_time("first"):
            open("model.txt", "w").write("days of work")
            print("epoch 1 loss 2")
            raise RuntimeError("a passing fault")
        open(GATES / "gate").close()
        print("epoch 2 loss", len(open("model.txt").read()))
        """,
    )
    project.guild("run train.py x=[1] -o raytune --minimize loss -Fo retries=1", fails=True)
    project.open_gate()
    project.guild(f"run --restart {project.search.id} -Fo retry-failed=yes")
    assert project.best.values() == [2, 12]


@pytest.mark.parametrize("same", ["operation", "sourcecode"])
def test_prev_trials_learns_only_from_this_project(project, same):
    script = "x = 0\nprint('loss:', x)"
    for folder, values in (("here", "1"), ("elsewhere", "2")):
        project.write(f"{folder}/train.py", script)
        process = project.start(f"run train.py x={values}", cwd=project.dir / folder)
        project.finish(process)
    project.write("report/index.html", "A report is no source.")
    destination.replace(project.dir / "here/report", project.dir / "report")
    command = f"run train.py x=[1:4] -o raytune -m 1 -Fo searcher=auto -Fo prev-trials={same}"
    console = project.finish(project.start(command, cwd=project.dir / "here"))
    assert "learns from 1 earlier results" in console


FOLDS = """
    import os, pytorch_lightning as pl, torch
    crash_at = 0
    marks = "."

    class Walk(pl.LightningModule):
        def __init__(self, fold):
            super().__init__()
            self.fold, self.w = fold, torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch):
            crashed = f"{os.environ['HOME']}/crashed-{crash_at}"
            if 3 * self.fold + self.current_epoch == crash_at and not os.path.exists(crashed):
                os.mkdir(crashed)
                raise RuntimeError("a passing fault")
            return -self.w * (1 + self.fold)

        def on_train_epoch_end(self):
            self.log("w", self.w.item())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 1)

    for fold in range(3):
        if not os.path.exists(f"{marks}/done-{fold}"):
            trainer = pl.Trainer(max_epochs=3, logger=False, enable_checkpointing=False)
            trainer.fit(Walk(fold), torch.utils.data.DataLoader([0.0]))
            open(f"{marks}/done-{fold}", "w").close()
"""


def test_a_script_that_skips_finished_folds_resumes_the_right_one(project):
    project.write("folds.py", FOLDS)
    project.guild("run folds.py crash_at=[3,5] -o raytune --maximize w -Fo retries=1")
    assert [trial.values("w") for trial in project.trials] == [[1, 2, 3, 2, 4, 6, 3, 6, 9]] * 2
    assert all("goes on from its checkpoint" in trial.output for trial in project.trials)


def test_one_whose_folds_are_marked_in_a_shared_folder_resumes_by_itself(project):
    project.write("folds.py", FOLDS)
    (project.dir / "store").mkdir()
    options = "-o raytune --maximize w -Fo retries=1 -Fo link=store"
    project.guild(f"run folds.py crash_at=[5] marks=[store] {options}")
    assert project.best.values("w")[-6:] == [2, 4, 6, 3, 6, 9]


def test_a_log_that_a_later_attempt_writes_anew_is_kept(project):
    project.write(
        "train.py",
        """
        import os
        x = 0
        is_first = not os.path.exists("appended.log")
        open("appended.log", "a").write("more")
        open("metrics.csv", "w").write(f"first: {is_first}")
        print("loss:", 2 if is_first else 1)
        assert not is_first
        """,
    )
    project.guild("run train.py x=[1] -o raytune --minimize loss -Fo retries=1")
    kept = (project.best.dir / ".guild/raytune/set-aside").rglob("*.*")
    assert {path.name: path.read_text() for path in kept} == {"metrics.csv": "first: True"}
