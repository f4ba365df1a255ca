import pytest

from guild_raytune.core import eventfile
from guild_raytune.core.scalars import Scalar
from guild_raytune.metrics import curve
from guild_raytune.metrics.curve import Rules
from guild_raytune.metrics.sources.tensorboard import TensorBoardFiles


@pytest.mark.parametrize(
    ("folders", "name", "taken"),
    [
        (["logs/train", "logs/val"], "loss", None),
        (["logs/train", "logs/val"], "logs#loss", None),
        (["logs/train", "logs/val"], "logs/val#loss", "logs/val"),
        (["runs/Dec1/loss_train", "runs/Dec1/loss_val"], "val#loss", "runs/Dec1/loss_val"),
        (["trainval", "val", "validation"], "val#loss", "val"),
        (["logs/1700000000", "logs"], "loss", "logs"),
        (["hparams", "."], "loss", "."),
    ],
)
@pytest.mark.parametrize("others", [[], ["acc"]], ids=["objective", "requirement"])
def test_which_folder_a_name_means(tmp_path, folders, name, taken, others):
    files = TensorBoardFiles(tmp_path)
    for value, folder in enumerate(folders):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        eventfile.append(tmp_path / folder / "events.out.tfevents.1", [Scalar("loss", value, 1, 1)])
    objective, *further = *others, name
    scalars, problem = curve.of(files.read(), Rules(objective, tuple(further)))
    values = [scalar.value for scalar in scalars if scalar.name == name]
    assert problem.startswith(f"'{name}' is in several") == (not taken)
    if taken:
        assert values == [folders.index(taken)]
