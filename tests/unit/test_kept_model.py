"""When a script writes its models shows which of them it keeps."""

import pytest

from guild_raytune.core.scalars import Scalar
from guild_raytune.core.statements import TRAINED_FURTHER, Says, Statement
from guild_raytune.metrics.sources.kept_model import KeptModel
from guild_raytune.metrics.sources.saved_weights import UNREPORTED, SavedWeights
from guild_raytune.metrics.sources.saving_code import Keeping, SavingCode

LOSSES = [0.9, 0.5, 0.6, 0.3, 0.2, 0.2, 0.4, 0.5]
ACCURACIES = [0.1, 0.2, 0.3, 0.3, 0.2, 0.5, 0.4, 0.4]
ALL = range(1, 9)


def said(files, losses=LOSSES, forgets_best=False, offset=0.5, first=()):
    """`files` gives the steps at which each is written. Its name may hold the step."""
    kept = KeptModel(SavingCode(forgets_best=forgets_best), "val_loss", "min")
    for step, (loss, accuracy) in enumerate(zip(losses, ACCURACIES, strict=False), 1):
        kept.add([Scalar("val_loss", loss, step, step=step), Scalar("val_acc", accuracy, step)])
        kept.add(first if step == 1 else ())
    for name, steps in files.items():
        for step in steps:
            kept.add_write(name.format(step), step + offset)
    statement = kept.statement()
    return statement and (statement.says, statement.value)


@pytest.mark.parametrize("offset", [0.5, -0.5])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"model.pt": [1, 2, 4, 5]}, (Says.KEEPS_BEST, None)),
        ({"model.pt": [2, 4, 5, 6]}, (Says.KEEPS_BEST, None)),
        ({"last.pt": ALL, "epoch-{}.pt": [1, 2, 4, 5]}, (Says.KEEPS_BEST, None)),
        ({"acc.pt": [1, 2, 3, 6], "loss.pt": [1, 2, 4, 5]}, (Says.KEEPS_BEST, None)),
        ({"model.pt": [1, 2, 3, 6]}, (Says.KEPT_BY, 0.5)),
        ({"model.pt": [1, 2, 4, 5, 8]}, None),
        ({"model.pt": ALL}, None),
        ({"model.pt": [8]}, None),
        ({}, None),
    ],
)
def test_a_file_that_is_written_at_each_gain_and_at_no_other_step(files, expected, offset):
    assert said(files, offset=offset) == expected


@pytest.mark.parametrize(
    ("losses", "steps"),
    [([9, 5, 6, 4, 7], [2, 4]), ([9, 5, 6, 4, 3], [2, 4, 5]), ([9, 5, 6, 7, 8], [2])],
)
def test_saving_at_fixed_steps_may_meet_the_gains_by_chance(losses, steps):
    assert said({"model.pt": steps}, losses) is None


def test_a_script_that_holds_no_earlier_model_delivers_its_last():
    for files in ({"model.pt": [8]}, {"model.pt": ALL}, {"data.npz": [0], "net.json": [8]}):
        assert said(files, forgets_best=True) == (Says.KEEPS_LAST, None)
    for files in ({}, {"epoch-{}.pt": ALL}, {"best.pt": [8]}, {"data.npz": [0]}):
        assert said(files, forgets_best=True) is None
    fold = Scalar.stating(Statement(Says.FOLD, value=2), 1)
    assert said({"model.pt": [8]}, forgets_best=True, first=[fold]) is None


@pytest.mark.parametrize(("written", "keeps_best"), [(2.5, False), (3.5, True)])
def test_a_script_that_saves_the_best_of_its_seeds_keeps_no_best_step(written, keeps_best):
    kept = KeptModel(SavingCode((Keeping("val_loss", (), False, "if"),)), "val_loss", "min")
    steps = [Scalar("val_loss", loss, n, step=n) for n, loss in enumerate([1, 2, 1, 2], 1)]
    kept.add([*steps[:2], Scalar.stating(Statement(Says.RESTART), 3), *steps[2:]])
    kept.add_write("model.pt", written)
    assert bool(kept.statement()) is keeps_best


def test_a_model_that_is_kept_by_its_averaged_weights_is_not_the_objectives():
    kept = KeptModel(SavingCode((Keeping("ema_val_loss", (), False, "if"),)), "val_loss", "min")
    assert not kept.warning()
    kept.add([Scalar("val_loss", 1, 1, step=1), Scalar("ema_val_loss", 1, 1)])
    assert "with ema_val_loss as its objective" in kept.warning()


def delivered(files, evaluated=ALL, reported=ALL, delay=-0.5):
    """`files` gives the epoch whose weights each has, or None."""
    weights = SavedWeights()
    for epoch in evaluated:
        weights.add_evaluation(str(epoch), "model", epoch + delay)
    for name, epoch in files.items():
        weights.add_write(name, 9, [str(epoch)] if epoch else [])
    return weights.delivered(list(reported), [LOSSES[epoch - 1] for epoch in reported])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"model.pt": 3}, ("model.pt", 3)),
        ({"best.pt": 2, "last.pt": 8}, ("best.pt", 2)),
        ({"best.pt": 2, "last.pt": None}, ("best.pt", 2)),
        ({"model.pt": 5, "last.pt": 8}, ("model.pt", 5)),
        ({"2.pt": 2, "4.pt": 4, "final.pt": 8}, ("final.pt", 8)),
        ({"2.pt": 2, "4.pt": 4, "6.pt": 6, "8.pt": 8}, ("8.pt", 8)),
        ({"1.pt": 1, "2.pt": 2, "4.pt": 4, "7.pt": 7}, ("4.pt", 4)),
        ({"run-7/model.pt": 5, "run-7/last.pt": 8}, ("run-7/model.pt", 5)),
        ({f"{net}{n}.pt": n for n in (2, 4, 6, 8) for net in "gd"}, ("d8.pt", 8)),
        ({"best.pkl": None, "last.pt": 8}, None),
        ({"2.pt": 2, "4.pt": None}, None),
        ({}, None),
    ],
)
def test_which_file_counts(files, expected):
    assert delivered(files) == expected


def test_weights_count_only_with_a_value_of_their_own():
    assert delivered({"model.pt": 3}, reported=[4, 8]) == ("model.pt", UNREPORTED)
    assert delivered({"model.pt": 4}, reported=[4, 8]) == ("model.pt", 1)
    assert delivered({"model.pt": TRAINED_FURTHER}) == ("model.pt", UNREPORTED)
    assert delivered({"model.pt": 5, "last.pt": TRAINED_FURTHER}) == ("model.pt", 5)
    assert delivered({"model.pt": TRAINED_FURTHER}, evaluated=[1]) is None
    assert delivered({"model.pt": 4}, evaluated=[4, 8]) is None
    assert delivered({"model.pt": 3}, delay=0.5) is None  # it evaluates after it reports
