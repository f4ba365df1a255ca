"""Which number on which line is the objective, and what else a line records."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guild_raytune.core.events import SourceChosen
from guild_raytune.core.scalars import OUTPUT, Example
from guild_raytune.metrics import curve
from guild_raytune.metrics.curve import Curve, Rules
from guild_raytune.metrics.sources.printed import Printed


def read(text, objective="loss", series=None):
    """The values of each name, and the problem."""
    chosen = SourceChosen(OUTPUT, Example("", 0, series)) if series else None
    readings, found = Printed([objective], None, ["lr", objective]).read(text, 0), {}
    scalars, problem = curve.of(readings, Rules(objective, chosen=chosen))
    for scalar in scalars:
        found.setdefault(scalar.name, []).append(scalar.value)
    return found, problem


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("1,875.25", 1875.25),
        ("-48,210.50, and more", -48210.5),
        ("1,234,567", 1234567),
        ("1,875 (lr 0.1)", 1875),
        ("1_000.5", 1000.5),
        ("1'875.25", 1875.25),
        ("\u22120.5", -0.5),
        ("910/1000 (91%)", 0.91),
        ("9,100/10,000", 0.91),
        ("tensor([0.3100], device='cuda:0')", 0.31),
        ("tensor([[0.31]])", 0.31),
        ("array([0.31], dtype=float32)", 0.31),
        ("np.float32(0.31)", 0.31),
        ("Array(0.31, dtype=float32)", 0.31),
        ("tf.Tensor(0.31, shape=(), dtype=float32)", 0.31),
        ("<tf.Tensor: shape=(), dtype=float32, numpy=0.31>", 0.31),
        ("0.31±0.02", 0.31),
        ("0.31 [00:12<00:28]", 0.31),
        ("0.31 - ETA: 12s", 0.31),
    ],
)
def test_a_number_is_read_whole(printed, value):
    assert read(f"loss: {printed}")[0]["loss"] == [value]


@pytest.mark.parametrize(
    "printed",
    ["0,91", "1,875", "1.875,25", "12,34.5", "1 875.25", "0.3,0.4", "0.3/0.4", "1.2k", "3 x 10^-2"],
)
def test_an_ambiguous_number_is_a_problem_that_shows_the_line(printed):
    found, problem = read(f"loss: {printed}")
    assert "loss" not in found
    assert problem.endswith(f"| loss: {printed}")


@pytest.mark.parametrize(
    "printed", ["[0.3, 0.4]", "tensor([0.3, 0.4])", "12:30", "2026-01-02", "0.4 -> 0.3", "3ms"]
)
def test_what_is_not_one_number_is_not_read(printed):
    assert read(f"epoch 1 loss: {printed}") == ({}, "")


TWO_SERIES = [
    "Epoch 1 | Train: loss 0.05 acc 0.9 | Val: loss 0.4 acc 0.8",
    "[train] epoch 1 loss: 0.05 acc: 0.9\n[val] epoch 1 loss: 0.4 acc: 0.8",
    "{'train': {'loss': 0.05, 'acc': 0.9}, 'val': {'loss': 0.4, 'acc': 0.8}}",
    "train loss 0.05, acc 0.9; val loss 0.4, acc 0.8",
]


@pytest.mark.parametrize("text", TWO_SERIES)
def test_two_series_are_never_blended(text):
    found, problem = read(text)
    assert "loss" not in found
    assert "'loss' could mean train/loss or val/loss" in problem
    found, problem = read(f"{text}\n{text.replace('h 1', 'h 2')}", "val/loss")
    assert (found["val/loss"], found["val/acc"], problem) == ([0.4] * 2, [0.8] * 2, "")


@pytest.mark.parametrize(
    "text",
    [
        "epoch 1 kl loss: 0.01 recon loss: 0.02 loss: 0.4",
        "kl loss: 0.01\nkl loss: 0.02\nloss: 0.4\nweight of the auxiliary loss: 0.001",
        "train loss 0.1 | loss 0.4",
        "Train Epoch: 1 Loss: 9\nTest set: Average loss: 0.4, Accuracy: 99/100",
        "[val] loss: 0.4\nbest loss: 0.1",
    ],
)
def test_the_plain_series_counts_or_else_the_only_one(text):
    found, problem = read(text)
    assert (found["loss"], problem) == ([0.4], "")


def test_a_second_series_that_comes_late_is_a_problem_too():
    reader, live = Printed(["loss"], None, []), Curve(Rules("loss"))
    assert live.add(reader.read("[train] loss: 3\n[train] loss: 2\n", 100)) == []
    assert [s.value for s in live.add(reader.read("[train] loss: 1\n", 104))] == [3, 2, 1]
    assert [s.name for s in live.add(reader.read("[val] loss: 5\n", 200))] == ["val/loss"]
    assert "train/loss or val/loss" in live.problem


def test_a_further_metric_is_read_with_the_same_care():
    text = "Train: acc 0.9 | Val: acc 0.8 loss 0.4\nlatency: 1,875"
    readings = list(Printed(["loss", "val/acc", "latency"], None, []).read(text, 0))
    scalars, problem = curve.of(readings, Rules("loss", ("val/acc",)))
    assert (
        {"loss": 0.4, "val/acc": 0.8}.items() <= {s.name: s.value for s in scalars}.items(),
        problem,
    ) == (True, "")
    assert "latency is '1,875' here" in curve.of(readings, Rules("loss", ("latency",)))[1]


def test_trials_may_word_their_only_series_differently_but_not_change_the_split():
    assert read("sgd loss: 1", series="adam/loss") == ({"loss": [1]}, "")
    assert "val/loss or train/loss" in read("[train] loss: 1", series="val/loss")[1]
    assert "loss" not in read("kl loss: 1", series="loss")[0]


def test_a_repeat_is_no_step_and_a_plateau_is():
    lines = [
        "Epoch 1 loss: 0.51234",
        "Saving (loss=0.512)",
        "Epoch 2 loss: 0.51234 *",
        "Epoch 3 loss: 0.51234",
    ]
    assert read("\n".join(lines))[0]["loss"] == [0.51234] * 3


def test_counters_stamps_and_flags_are_no_columns():
    line = (
        "2026-01-02 10:11:12,345 train.py:99 INFO step=5 epoch: 3/9 lr=0.1 loss=1 f1=0.5 took 3.2"
    )
    assert read(line)[0] == {"loss": [1], "f1": [0.5]}
    row = {"timestamp": 1.7e9, "time": 1.7e9, "global_step": 3, "test": {"f1": 0.5}, "gpu": 2}
    assert read(json.dumps(row))[0] == {"test/f1": [0.5], "gpu": [2]}


@given(
    st.sampled_from(
        ["", "INFO:root:", "10:11:12 - main - INFO - ", "I0102 1:2:3.4 9 a.py:9] ", "3/10-"]
    ),
    st.sampled_from([": ", "=", ":", " = ", " | ", " -> ", " is ", "\uff1a"]),
    st.sampled_from([", ", " ", " - ", "\t", " | "]),
    st.sampled_from(["{:.4f}", "{:,.2f}", "{:.3e}", "tensor({:.4f})", "[{:.3f}]", "'{:.5f}'"]),
    st.permutations(["val_loss", "acc", "f1_macro"]),
    st.lists(st.floats(-1e7, 1e7), min_size=3, max_size=3),
)
def test_generated_log_formats(prefix, mark, between, style, names, values):
    texts = [style.format(value) for value in values]
    line = prefix + between.join(f"{n}{mark}{t}" for n, t in zip(names, texts, strict=True))
    plain = (text.removeprefix("tensor").strip("()[]'").replace(",", "") for text in texts)
    expected = {name: [float(text)] for name, text in zip(names, plain, strict=True)}
    assert read(line, "val_loss") == (expected, "")


@pytest.mark.parametrize("first_stage", [2, 3])
def test_a_second_stage_keeps_its_first_step(first_stage):
    epochs = [*range(1, first_stage + 1), 1, 2, 3]
    losses = [1 - n / 10 for n in range(len(epochs))]
    log = "".join(f"Epoch {n} loss {loss:.1f}\n" for n, loss in zip(epochs, losses, strict=True))
    assert read(log)[0]["loss"] == pytest.approx(losses)
