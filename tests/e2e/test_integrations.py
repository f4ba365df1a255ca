"""Metrics from trackers and frameworks, with no edit to the script."""

import os
import re
import shutil
import subprocess
import sys

import huggingface_hub
import pytest
from harness import REPOSITORY

ASHA = "-Fo scheduler=asha -Fo max-concurrent=1"
TRACKERS = {
    "wandb": (
        "import wandb\nrun = wandb.init(mode='offline')",
        "(wandb if step % 2 else run).log({'val': {'loss': value}, 'acc': 0.5})",
    ),
    "mlflow": (
        "os.environ['MLFLOW_ALLOW_FILE_STORE'] = 'true'\n"
        "from mlflow import log_metric, log_metrics, set_tracking_uri\n"
        "set_tracking_uri('file:./mlruns')",
        "log_metric('val/loss', value, step) if step % 2 else "
        "log_metrics({'val/loss': value, 'acc': 0.5}, step)",
    ),
}
OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "DO_NOT_TRACK": "true"}


@pytest.mark.parametrize("tracker", TRACKERS)
def test_a_tracker_feeds_the_scheduler_and_keeps_a_run_for_each_trial(project, tracker):
    start, log = TRACKERS[tracker]
    project.write(
        "train.py",
        f"import os\n{start}\nfor step in (1, 2, 3):\n"
        "    value = float(os.environ['FLAG_X']) + 1 / step\n"
        f"    print(f'Val: loss {{value:.2f}}')\n    {log}\n",
    )
    project.write(
        "guild.yml", "op: {exec: sh -c 'python train.py', flags: {x: [0.0, 0.5]}, raytune: {}}"
    )
    shared = {"WANDB_RUN_ID": "shared", "MLFLOW_RUN_ID": "shared"}
    project.guild(f"run op --minimize val/loss {ASHA}", OFFLINE | shared)
    whole, pruned = project.trials
    assert (whole.data["source"], whole.values("acc")[-1]) == (tracker, 0.5)
    assert whole.exact("val/loss") == [1, 0.5, 1 / 3]
    assert (pruned.get("pruned"), pruned.values("val/loss")) == (True, [1.5])
    if tracker == "wandb":
        found = [path for t in project.trials for path in t.dir.glob("wandb/offline-*/*.wandb")]
    else:
        found = [path.parent for path in project.dir.glob("mlruns/0/*/metrics")]
    assert len({path.name for path in found}) == len(found) == 2
    assert not [path for path in found if "shared" in path.name]


def test_the_console_says_once_that_a_version_of_a_library_cannot_be_followed(project):
    project.write("wandb/__init__.py", "")
    project.write("wandb/sdk/wandb_run.py", "'This version has no class Run.'")
    project.write("train.py", "import wandb.sdk.wandb_run\nprint('loss: 1')")
    project.write("guild.yml", "op: {exec: python train.py, flags: {x: [1, 2]}, raytune: {}}")
    warning = "Warning: this version of wandb is not one that guild-raytune can follow"
    assert project.guild("run op").count(warning) == 1
    assert [trial.output.count(warning) for trial in project.trials] == [1, 1]


@pytest.mark.parametrize(("library", "name"), [("huggingface", "eval_loss"), ("keras", "val_loss")])
def test_a_framework_is_pruned_cleanly_and_retried_from_its_checkpoint(project, library, name):
    project.define("trainers.py", {"library": library, "lr": 0.1, "fail_at": 9}, raytune={})
    project.write("rows.csv", "lr,fail_at\n0.1,9\n0.1,2\n0.0001,9")
    project.guild(
        f"run op @rows.csv --minimize {name} {ASHA} -Fo retries=1", {"KERAS_BACKEND": "torch"}
    )
    whole, retried, pruned = (trial.exact(name) for trial in project.trials)
    assert (len(whole), len(pruned), retried) == (4, 1, whole)
    assert [attempt["step"] for attempt in project.trials[1].data["attempts"]] == [0, 2]
    for trial, values in zip(project.trials, (whole, retried, pruned), strict=True):
        assert trial.data["source"] == library
        assert f"it ends at {values[-1]!r}\n" in trial.output
    assert project.trials[2].get("pruned")


def test_the_fine_tune_of_a_pretrained_model(project):
    shutil.copytree(REPOSITORY / "examples", project.dir / "examples")
    readme = (REPOSITORY / "examples/huggingface/README.md").read_text()
    (commands,) = re.findall(r"```sh\n(.*?)```", readme, re.DOTALL)
    (model,) = re.findall(r"https://huggingface.co/([\w./-]+)", readme)
    try:
        huggingface_hub.hf_hub_download(model, "model.safetensors")
    except OSError as error:
        pytest.skip(f"it needs {model} from the Hugging Face hub: {error}")
    hub = {n: v for n, v in os.environ.items() if re.match(r"HF_|SSL_|REQUESTS_|HTTPS?_PROXY", n)}
    hub.setdefault("HF_HOME", huggingface_hub.constants.HF_HOME)
    one_at_a_time = f"{commands.strip()} -Fo max-concurrent=1"
    console = project.finish(project.spawn(["bash", "-ec", one_at_a_time], hub))
    assert "Flags are passed as --key value, as HfArgumentParser reads them" in console
    assert "Reading eval_loss from the Hugging Face Trainer" in console
    assert project.by("learning_rate")[1e-6].get("pruned")
    assert len(project.best.values("eval_loss")) == 2
    assert project.best.values("eval_accuracy")[-1] > 0.9
    assert (project.best.dir / "model/model.safetensors").exists()


@pytest.mark.parametrize(
    ("module", "writer"),
    [("tensorboard.summary", "Writer"), ("tensorboardX", "SummaryWriter")],
)
def test_a_tensorboard_writer_is_seen_without_a_flush(project, module, writer):
    project.write(
        "board.py",
        f"""
        import os, time
        from {module} import {writer}
        x, writer = 1 + 2 * float(os.environ["FLAG_X"]), {writer}("logs")
        writer.add_scalar("start", 0, 0)  # its first call imports, which may take seconds
        time.sleep(2 * (x - 1))  # a step that is long enough for pruning to save time
        for step in (10, 20):
            print("val/löss:", 99)
            writer.add_scalar("val/löss", x / step, step)
            time.sleep(100 * (x - 1))
        writer.close()
        """,
    )
    project.write("guild.yml", "op: {exec: python board.py, flags: {x: [0.0, 0.5]}, raytune: {}}")
    assert "from TensorBoard files" in project.guild(f"run op --minimize val/löss {ASHA}")
    assert [step for step, _ in project.by("x")[0].scalars["val/löss"]] == [10, 20]
    assert (project.by("x")[0.5].get("pruned"), project.by("x")[0.5].data["steps"]) == (True, 1)


def test_the_scalars_of_a_pipelines_steps(project):
    project.write(
        "board.py",
        """
        import sys
        from guild import summary
        with summary.SummaryWriter("logs") as writer:
            writer.add_scalar("score", float(sys.argv[1]), 1)
        """,
    )
    project.write(
        "guild.yml",
        """
        board: {exec: 'python board.py ${x}', flags: {x: 1.0}}
        pipe: {flags: {x: 1.0}, steps: ['board x=${x}']}
        """,
    )
    project.guild("run pipe x=[2.0,1.0] -o raytune --minimize score")
    assert (project.best.flags, project.best.data["last"]) == ({"x": 1.0}, 1.0)


def test_an_objective_that_could_mean_two_series_stops_the_search_at_once(project):
    project.write(
        "train.py",
        """
        import time
        x = 0
        while True:
            print("Train: loss 0.05 | Val: loss 0.9")
            time.sleep(0.2)
        """,
    )
    message = project.refused("run train.py x=range[1:9] -o raytune --minimize loss")
    assert message.count("could mean train/loss or val/loss") == 1
    assert "| Train: loss 0.05 | Val: loss 0.9" in message
    assert {trial.status for trial in project.trials} == {"terminated"}


def test_outside_our_runs_nothing_is_loaded():
    program = "import sys; print([name for name in sys.modules if 'guild_raytune' in name])"
    assert subprocess.check_output([sys.executable, "-Ic", program], text=True) == "[]\n"


def test_a_tag_in_two_tensorboard_folders_must_be_named_with_its_folder(project):
    project.define("two_folders.py", {"x": [1, 2]}, raytune={})
    assert "could mean logs/train#loss or logs/val#loss" in project.refused(
        "run op --minimize loss"
    )
    project.guild("run op --minimize val#loss")
    assert (project.best.flags, project.best.data["last"]) == ({"x": 2}, 0.5)
