"""The commands of the README and of each example, as they are written there."""

import re
import shutil
import socket
import urllib.request

import pytest
from browser import Browser
from harness import REPOSITORY, wait_until


def commands(readme):
    blocks = re.findall(r"```sh\n(.*?)```", readme.read_text(), re.DOTALL)
    return [
        block for block in blocks if re.search("guild |^cd ", block) and "pip install" not in block
    ]


def run_as_written(project, readme):
    """But a budget of hours is cut, and its prompt is answered."""
    shutil.copytree(REPOSITORY / "examples", project.dir / "examples")
    shutil.copy(REPOSITORY / "guild.yml", project.dir)
    script = "\n".join(commands(readme)).replace("time-budget=2h", "step-budget=400 -y")
    output = project.finish(project.spawn(["bash", "-ec", script]))
    assert "WARNING" not in output
    assert {run.status for run in project.runs} == {"completed"}
    return output


# The Ray Train example needs a network of its own, and runs in test_tuner.py.
# test_flags.py runs the recipes for the frameworks, and test_integrations.py the fine-tune.
# tests/slurm runs the scripts for SLURM.
@pytest.mark.parametrize(
    "name",
    sorted(
        {path.name for path in (REPOSITORY / "examples").iterdir()}
        - {"ray_train", "frameworks", "huggingface", "tutorial", "slurm"}
    ),
)
def test_an_example(project, name):
    run_as_written(project, REPOSITORY / "examples" / name / "README.md")
    objective = project.best.data["objective"].lstrip("-")
    assert len(project.trials) > 1
    assert project.best.values(objective)[-1] == project.best.data["last"]
    for trial in project.trials:  # PBT and resizing continue trials
        steps = [step for step, _ in trial.scalars[objective]]
        assert steps == sorted(set(steps))


def test_the_tutorial(project):
    console = run_as_written(project, REPOSITORY / "docs/tutorial.md")
    first, second = [run for run in project.runs if run.get("resources")]
    assert "The step budget is spent" in console
    assert console.count("Added hidden=64 lr=0.003\n") == console.count("Set step-budget=240") == 1
    trials = [run for run in project.runs if f"search-{first.short_id}" in run.tags]
    assert 160 < sum(trial.get("trial_steps") for trial in trials) <= 244
    assert [trial.flags for trial in trials].count({"lr": 0.003, "hidden": 64, "seed": 0}) == 1
    assert sorted(trial.flags["seed"] for trial in project.trials) == [1, 1, 2, 2, 3, 3]
    winners = {
        t.data["member"]: t.id for t in project.trials if f"best-{second.short_id}" in t.tags
    }
    (evaluation,) = [run for run in project.runs if run.values("test_acc")]
    assert evaluation.flags["model"] == winners[0]
    assert len(project.runs) == len(trials) + 6 + 4  # status, add and set leave none
    page = (project.dir / "examples/tutorial/report/README.md").read_text()
    assert f"## Confirmation {second.short_id}" in page
    assert re.search(r"The leader can(not)? be told from the next", page)


def test_the_search_of_the_demo(project):
    project.write("notes.txt", "not source")
    (command,) = re.findall(r"guild (run .*) -Fo publish", (REPOSITORY / "Makefile").read_text())
    console, best = project.guild(command), project.best
    assert "minimizing val/loss with asha" in console
    assert "Reading val/loss from Lightning's self.log" in console
    assert sorted(best.flags) == ["batch_size", "hidden", "lr", "seed"]
    assert len(best.values("val/loss")) == len(best.values("train/loss")) == 10
    assert best.values("val/acc")[-1] > 0.5
    assert {len(t.values("val/loss")) for t in project.trials if "pruned" in t.tags} <= {1, 3, 9}
    assert not (best.dir / "notes.txt").exists()
    assert len(best.output.splitlines()) < 40
    project.guild(f"run --proto {best.id}")
    assert project.runs[-1].values("val/loss") == best.values("val/loss")


def fetch(address):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()
    except OSError:
        return b""


class TestTheReadme:
    @pytest.fixture(scope="class")
    def console(self, shared):
        shutil.copy(REPOSITORY / "examples/script/train.py", shared.dir)
        return run_as_written(shared, REPOSITORY / "README.md")

    @pytest.fixture(scope="class")
    def project(self, shared, console):
        return shared

    def test_the_report_ranks_the_trials(self, project):
        page = (project.dir / "report/README.md").read_text()
        rows = re.findall(r"^\| \d+ \| \[?(\w{8})", page, re.MULTILINE)
        ranked = [trial for trial in project.trials if trial.values("val_loss")]
        ranked.sort(key=lambda t: (t.data["state"] != "completed", t.values("val_loss")[-1]))
        assert rows == [trial.short_id for trial in ranked[:25]]
        assert rows[0] == project.best.short_id

    def test_guild_publishes_the_winner(self, project):
        pages = (project.dir / "published-runs").glob("*/README.md")
        assert [page.parent.name for page in pages] == [project.best.id]

    def serve(self, project, command):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        project.start(f"{command} -Ft search-{project.search.short_id} -h 127.0.0.1 -p {port} -n")
        address = f"http://127.0.0.1:{port}"
        wait_until(lambda: fetch(address), f"guild {command}")
        return address

    @pytest.mark.skipif(not Browser.program, reason="it needs Chromium")
    def test_tensorboard_shows_the_trials(self, project):
        address, best = self.serve(project, "tensorboard"), project.best
        value = best.values("val_loss")[-1]
        # TensorBoard serves while it still reads the runs, and a page opened then stays empty.
        rows = 'session_groups?request={"allowedStatuses":[0,1,2,3],"sliceSize":1000}'
        wait_until(lambda: str(value).encode() in fetch(f"{address}/data/plugin/hparams/{rows}"))
        with Browser() as tab:
            tab.goto(f"{address}/#hparams")
            table = tab.locator("tf-hparams-table-view")
            table.get_by_text(best.short_id).wait_for()
            assert table.get_by_text("val_loss").count()
            assert table.get_by_text(f"{value:.5g}").count()

    @pytest.mark.skipif(not Browser.program, reason="it needs Chromium")
    def test_view_shows_the_trials(self, project):
        address = self.serve(project, "view")
        with Browser() as tab:
            tab.goto(address)
            tab.get_by_text("val_loss").first.wait_for(state="attached")
            shown = tab.inner_text("body")
            assert all(trial.get("label") in shown for trial in project.trials)
