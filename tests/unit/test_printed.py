import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guild_raytune.metrics import curve
from guild_raytune.metrics.curve import Rules
from guild_raytune.metrics.sources.printed import Printed
from guild_raytune.runner.terminal_filter import MAX_LINE, TerminalFilter


def losses(text, name="loss", patterns=None):
    scalars, _ = curve.of(Printed([name], patterns, ["lr"]).read(text, 0), Rules(name))
    return [scalar.value for scalar in scalars if scalar.step]


@pytest.mark.parametrize(
    "line",
    [
        "loss: 0.3",
        "   loss = 0.3",
        "epoch 3 loss 0.3",
        "| epoch 3 | lr 0.1 | loss 0.3 | 120 it/s |",
        "epoch=3, loss=0.3, acc=0.9",
        "val_loss: 9 loss: 0.3",
        "\x1b[1mloss\x1b[0m: \x1b[32m0.3\x1b[0m",
        "{'loss': 0.3, 'epoch': 1}",
        "Average loss: 3e-1.",
        "loss: tensor(0.3000, grad_fn=<MeanBackward0>)",
        "[2026-01-01 10:00:00,123] INFO loss: 0.3",
        "Epoch 3 [12:30:01] loss: 0.3",
        "Epoch 3 loss: 0.3 [00:12, fine]",
        "60/60 [==============================] - 1s 2ms/step - loss: 0.3 - val_loss: 0.9",
        "60/60 ━━━━━━━━━━━━━━━━━━━━ 1s 2ms/step - accuracy: 0.8 - loss: 0.3",
        "60/60 - 1s - loss: 0.3",
        "Epoch 0: 100%|███| 5/5 [00:00<00:00, 99.0it/s, loss=9]loss: 0.3",
    ],
)
def test_lines_that_give_the_objective(line):
    assert losses(line) == [0.3]


@pytest.mark.parametrize(
    "line",
    [
        "val_loss: 0.3",
        "val/loss 0.3",
        "valid loss 0.3",
        "Train loss: 0.3",
        "logloss=0.3",
        "loss_scale: 0.3",
        "loss: information",
        "loss 1.2.3",
        "Epoch 0:  40%|██  | 2/5 [00:00<00:00, 99.0it/s, loss=0.3]",
        "loss: 0.3: 100%|████| 5/5 [00:00<00:00, 99.0it/s]",
        "12it [00:01, 9.00it/s, loss=0.3]",
        "30/60 [=====>........] - ETA: 1s - loss: 0.3",
        "30/60 ━━━━━━━━━━ 1s 2ms/step - loss: 0.3",
        "Epoch 1/9 ━━━━━━━━ 5/5 0:00:01 • 0:00:00 9.0it/s loss: 0.3",
    ],
)
def test_lines_that_do_not(line):
    assert losses(line) == []


@given(st.floats(), st.sampled_from([": ", "=", " ", " = "]), st.sampled_from(["", "step 1 | "]))
def test_any_float_reads_back(value, separator, prefix):
    (found,) = losses(f"{prefix}val/loss{separator}{value!r}", "val/loss")
    assert found == value or (math.isnan(found) and math.isnan(value))


def test_guilds_own_notation_gives_steps_and_skips_flags():
    scalars = Printed(["loss"], None, ["lr"]).read(
        "step: 5\nlr: 1\nacc: 0.5\nloss: 2 (step 7)\n", 0
    )
    assert [(s.name, s.value, s.at) for s in scalars] == [("acc", 0.5, 5), ("loss", 2, 7)]


def test_an_operations_own_patterns_stand_alone():
    assert losses("loss: 1\nL inf\nL 1e+20\n", patterns=[{"loss": r"L (\value)"}]) == [
        math.inf,
        1e20,
    ]
    assert losses("loss: 1\n", patterns=[]) == []


def shown(*chunks):
    terminal = TerminalFilter()
    return "".join(map(terminal.write, chunks)) + terminal.close()


def test_a_bar_leaves_its_final_state():
    assert shown(*(b"\r%d%%" % n for n in range(101)), b"\ndone") == "100%\ndone\n"
    assert shown(b"1/2", b"\b\b\b\r2/2\n") == "2/2\n"


def test_nested_bars():
    inner = [b"\n\rval 1\x1b[A", b"\n\rval 2\x1b[A", b"\n\r     \x1b[A"]
    assert shown(b"\repoch 1", *inner, b"\repoch 2", *inner, b"\n") == "epoch 2\n"


def test_a_line_below_a_bar_is_released_when_writing_pauses():
    terminal = TerminalFilter()
    assert terminal.write(b"\r50%\nloss: 1\n") + terminal.settle() == "50%\nloss: 1\n"


pieces = st.sampled_from(
    [b"a", "é".encode(), b"\xff", b"\n", b"\r", b"\r\n", b"\x1b[A", b"\x1b[31m"]
)


@given(st.lists(pieces, max_size=30).map(b"".join), st.integers(0, 60))
def test_where_reads_are_cut_loses_no_line(data, cut):
    plain = data.replace(b"\x1b[A", b"")
    assert shown(plain[:cut], plain[cut:]).split() == shown(plain).split()
    assert shown(data).encode().count(b"\r") == 0


@given(st.integers(0, 60))
def test_plain_lines_after_a_bar_are_all_kept(count):
    lines = b"".join(b"line %d\n" % n for n in range(count))
    assert shown(b"\r1%", b"\r2%", b"\n" + lines + b"la", b"st") == f"2%\n{lines.decode()}last\n"


@given(st.lists(st.sampled_from(["loss", "acc", ":", " ", "\t", "=", "1", "nan", "(2)", "\n"])))
def test_a_block_of_lines_gives_what_each_line_gives(words):
    text, reader = "".join(words), Printed(["loss"], None, [])
    each = [scalar for line in text.split("\n") for scalar in reader._read(line, 0)]
    assert repr(list(Printed(["loss"], None, []).read(text, 0))) == repr(each)


def test_an_endless_line_is_broken():
    terminal = TerminalFilter()
    assert sum(len(terminal.write(b"x" * 65536)) for _ in range(40)) >= 2 * MAX_LINE
