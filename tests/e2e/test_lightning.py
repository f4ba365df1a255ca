"""Unchanged Lightning scripts, and `raytune:train`."""

import pytest
import yaml
from harness import LOOPBACK_ONLY, can_unshare

NET = """
    import os, pathlib, pytorch_lightning as pl, torch

    class Net(pl.LightningModule):
        def __init__(self, size, lr=0.1):
            super().__init__()
            self.size, self.lr, self.weight = size, lr, torch.nn.Parameter(torch.ones(1))
        def training_step(self, batch):
            return self.weight.square().sum()
        def validation_step(self, batch):
            self.log("val_loss", self.size + batch[0], sync_dist=True)
        def on_train_start(self):
            print("rank", self.global_rank, "of", self.trainer.world_size, "threads",
                  torch.get_num_threads(), "clips at", self.trainer.gradient_clip_val)
        def on_save_checkpoint(self, checkpoint):
            if self.size == 2:  # only the first rank writes, and so only that one fails
                checkpoint["unpicklable"] = lambda: None
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=self.lr)

    class Data(pl.LightningDataModule):
        def __init__(self, data_dir, size=0):
            super().__init__()
            self.rows = [size + float(pathlib.Path(data_dir, "rows.txt").read_text())] * 2
        def train_dataloader(self):
            return torch.utils.data.DataLoader(self.rows)
        val_dataloader = train_dataloader
"""


class TestOwnModel:
    COMMAND = "run raytune:train model=net:Net data=net:Data data-dir=data epochs=2"

    @pytest.fixture(scope="class")
    def project(self, shared):
        shared.write("net.py", NET)
        shared.write("data/rows.txt", "100")
        shared.write("config.yml", "a: 1")
        shared.write("credentials.json", "{}")
        shared.write("guild.yml", "other: {exec: 'true'}")
        return shared

    def test_flags_reach_their_constructors_in_every_ddp_worker(self, project):
        console = project.guild(
            f"{self.COMMAND} model.size=[1,2] data.size=10 trainer.gradient_clip_val=0.5 "
            "train-workers=2 num_cpus=4"
        )
        assert "2 trials, 2 at a time on 4 CPUs and 0 GPUs; minimizing val_loss" in console
        for size, trial in project.by("model.size").items():
            assert trial.values("val_loss") == [110 + size] * 2
            for rank in (0, 1):
                assert f"rank {rank} of 2 threads 1 clips at 0.5" in trial.output
            assert (trial.dir / "raytune-checkpoints/latest").exists() == (size == 1)
            assert not (trial.dir / "raytune-checkpoints/.partial").exists()
        assert console.count("Warning: a checkpoint could not be saved") == 1
        copied = project.guild(f"ls --sourcecode -n {project.best.id}").split()
        assert copied == ["config.yml", "guild.yml", "net.py"]

    def test_a_lone_run_starts_its_own_workers_under_slurm(self, project):
        slurm = {"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_JOB_NAME": "job"}
        console = project.guild(f"{self.COMMAND} model.size=1 data.size=10 train-workers=2", slurm)
        assert "rank 1 of 2" in console

    def test_a_model_without_data_is_told_of_the_digits(self, project):
        console = project.guild(
            "run raytune:train model=net:Net size=[1,2] epochs=1 trainer.limit_val_batches=0 "
            "--minimize sys/seconds"
        )
        assert console.count("Warning: net:Net has no train_dataloader, so it is trained on") == 1

    def test_a_flag_that_nothing_takes(self, project):
        message = project.refused(f"{self.COMMAND} size=1 lrr=[0.1,0.2,0.3]")
        assert "nothing takes the flag 'lrr'. Did you mean 'lr'?" in message
        assert "Net takes size, lr; Data takes data_dir, size" in message
        assert not [trial for trial in project.trials if trial.status != "terminated"]


class TestAPrunedScript:
    @pytest.fixture(scope="class")
    def trials(self, shared):
        shared.add("lit.py", "flags.py")
        shared.write("rows.csv", "x,fail_at,fail_after_fit\n0,3,no\n5,3,no\n-1,0,yes")
        shared.guild(
            "run lit.py @rows.csv -o raytune --minimize val/loss -Fo scheduler=asha "
            "-Fo max-concurrent=1 -Fo retries=1"
        )
        return shared.by("x")

    def test_it_stops_cleanly_and_keeps_its_checkpoints(self, trials):
        pruned = trials[5]
        assert (pruned.status, pruned.get("pruned")) == ("completed", True)
        assert (pruned.values("val/loss"), pruned.data["last"]) == ([6], 6)
        assert pruned.values("test/val/loss") == [-5]
        assert pruned.values("test/loss") == [5]
        assert "the script ran to its end" in pruned.output
        assert (pruned.dir / "raytune-checkpoints/latest/lightning.ckpt").exists()
        assert len(list(pruned.dir.glob("lightning_logs/*/checkpoints/*.ckpt"))) == 1

    def test_a_retry_goes_on_from_the_checkpoint_with_each_value_once(self, trials):
        retried = trials[0]
        assert "starts at epoch 0" in retried.output
        assert "a passing fault" in retried.output
        assert "starts at epoch 2" in retried.output
        assert retried.values("val/loss") == pytest.approx([1, 1 / 2, 1 / 3, 1 / 4])
        assert retried.values("rate") == pytest.approx([0.1, 0.05, 0.025, 0.0125])
        kept = {path.name for path in retried.dir.glob("raytune-checkpoints/step-*")}
        assert kept == {"step-000001", "step-000004"}  # the one that it loads again, and its last

    def test_a_retry_with_no_epoch_left_is_ranked_by_validation_and_not_by_test(self, trials):
        retried = trials[-1]
        assert len(retried.data["attempts"]) == 2
        assert retried.values("val/loss") == pytest.approx([0, -1 / 2, -2 / 3, -3 / 4])
        assert (retried.data["last"], retried.values("test/val/loss")) == (-3 / 4, [1])

    def test_a_retry_keeps_the_best_checkpoint_and_the_random_state(self, shared, trials):
        assert "the best age is tensor(0.)" in trials[0].output
        shared.guild(f"run --proto {trials[0].id} fail_at=0")
        assert shared.runs[-1].values("draw") == pytest.approx(trials[0].values("draw"))

    def test_a_later_operation_can_require_the_checkpoint(self, shared, trials):
        wanted = {"operation": "lit.py", "name": "model", "select": "raytune-checkpoints/latest/.+"}
        operation = {"use": {"exec": "wc -c lightning.ckpt", "requires": [wanted]}}
        shared.write("guild.yml", yaml.safe_dump(operation))
        size = (shared.best.dir / "raytune-checkpoints/latest/lightning.ckpt").stat().st_size
        assert f"{size} lightning.ckpt" in shared.guild(f"run use model={shared.best.id}")


def test_under_pbt_a_mutated_learning_rate_takes_effect(project):
    project.add("lit.py", "flags.py")
    project.guild(
        "run lit.py x=uniform[0.0:1.0] lr=loguniform[1e-3:1e-1] epochs=8 logger=no -o raytune -m 4 "
        "--minimize val/loss -Fo scheduler=pbt -Fo perturb-every=2 -Fo max-concurrent=1 "
        "--random-seed 1"
    )
    copies = [trial for trial in project.trials if trial.get("flag_changes")]
    assert copies
    for trial in copies:
        change = trial.get("flag_changes")[-1]
        assert change["copied"] in [other.id for other in project.trials]
        assert change["flags"]["lr"] == trial.flags["lr"]
        assert [step for step, _ in trial.scalars["val/loss"]] == list(range(1, 9))
        assert trial.values("rate")[-1] == pytest.approx(trial.flags["lr"] * 0.5**7)


def test_the_other_package_with_no_logger(project):
    project.add("lit.py", "flags.py")
    project.guild(
        "run lit.py package=lightning.pytorch logger=no -o raytune --minimize val/loss "
        "-Fo max-steps=2"
    )
    (trial,) = project.trials
    assert trial.scalars["val/loss"] == [(1, 1.0), (2, 0.5)]
    assert (trial.status, trial.get("pruned")) == ("completed", False)


@pytest.mark.skipif(not can_unshare("--net"), reason="DDP listens on every interface")
def test_the_processes_that_a_script_starts_have_its_flags(project):
    project.add("lit.py", "flags.py")
    project.write("rows.csv", "strategy,spawn_loader\nddp,no\nddp_spawn,no\nauto,yes")
    command = "run lit.py @rows.csv epochs=1 x=3 -o raytune --minimize val/loss"
    project.guild(command, prefix=LOOPBACK_ONLY)
    trials = project.by("strategy")
    project.guild(f"run --proto {trials['ddp'].id}", prefix=LOOPBACK_ONLY)
    alone = project.runs[-1]
    assert [run.values("val/loss") for run in (*trials.values(), alone)] == [[4]] * 4
    for run in (trials["ddp"], trials["ddp_spawn"], alone):
        assert "rank 0 has x=3" in run.output
        assert "rank 1 has x=3" in run.output
    project.assert_nothing_left()
