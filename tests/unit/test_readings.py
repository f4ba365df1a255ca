"""What a trial's readings mean: its steps, and the value of the model that it delivers."""

import math
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import rank, read

from guild_raytune.core import metric_names
from guild_raytune.core.scalars import OUTPUT, TENSORBOARD, Rank, Source
from guild_raytune.core.statements import Says, Statement
from guild_raytune.metrics import curve, offers
from guild_raytune.metrics.readings import Reading, stating
from guild_raytune.metrics.sources.printed import Printed

KERAS, WANDB = Source("keras", "", Rank.FRAMEWORK), Source("wandb", "", Rank.TRACKER)


def epochs(*values, line="epoch {} val_loss: {}"):
    return "".join(line.format(n, value) + "\n" for n, value in enumerate(values, 1))


def ranked(log, objective="val_loss", **options):
    """The rule and the value of one trial."""
    found = rank([log], objective, **options)
    assert found.trials[0].problem == ""
    return found.rule.name, found.trials[0].value


OVERFITS = epochs(0.6, 0.2, 0.5)


@pytest.mark.parametrize(
    ("ending", "rule", "value"),
    [
        ("", "last", 0.5),
        ("Final val_loss: 0.25", "closing", 0.25),
        ("val_loss: 0.25", "closing", 0.25),
        ("Restored model: val_loss: 0.2000", "closing", 0.2),
        ("Best val_loss: 0.2 (epoch 2)", "closing", 0.2),
        ("best_val_loss=0.2", "closing", 0.2),
        ("Best validation loss 0.2", "closing", 0.2),
        ("Early stopping at epoch 3", "kept", 0.2),
        ("Loading the best model", "kept", 0.2),
        ("EarlyStopping counter: 1 out of 7", "last", 0.5),
        ("Evaluating on the test set\nval_loss: 0.1", "last", 0.5),
        ("Test set: val_loss: 0.1", "last", 0.5),
        ("Final test val_loss: 0.1", "last", 0.5),
        ("epoch 0 val_loss: 0.1", "last", 0.5),
        ("std val_loss: 0.1", "last", 0.5),
        ("Baseline val_loss: 0.1", "last", 0.5),
        ("test loss: nan", "last", 0.5),
    ],
)
def test_how_a_log_ends(ending, rule, value):
    assert ranked(OVERFITS + ending) == (rule, value)
    assert read(OVERFITS + ending, "val_loss").curve == [0.6, 0.2, 0.5]


@pytest.mark.parametrize(
    "line",
    [
        "epoch {} val_loss: {}\nbest val_loss: 0.2",
        "epoch {} val_loss: {} best_val_loss: 0.2",
        "epoch {} val_loss: {}\nBest epoch so far: 2",
        "epoch {} val_loss: {}\nsaving checkpoint",
    ],
)
def test_a_script_that_keeps_its_last_model_is_not_flattered(line):
    assert ranked(epochs(0.6, 0.2, 0.5, line=line)) == ("last", 0.5)


@pytest.mark.parametrize("is_before", [False, True])
def test_the_kept_model_is_that_of_the_step_at_which_it_was_saved(is_before):
    lines = []
    for epoch, (accuracy, saves) in enumerate([(0.7, True), (0.8, True), (0.9, False)]):
        step = [f"epoch {epoch} val_acc: {accuracy}", *["Saving the best model"] * saves]
        lines += reversed(step) if is_before else step
    assert ranked("\n".join(lines), "-val_acc") == ("kept", 0.8)


@pytest.mark.parametrize("sign", [1, -1])
def test_patience_shows_in_trials_that_end_equally_long_after_their_best(sign):
    curves = [[5, 1, 3, 4], [5, 4, 3, 2, 2.5, 2.6], [9, 8, 7, 6, 5, 4, 3.5]]
    logs = [epochs(*(sign * float(v) for v in each), line="epoch {} gap {}") for each in curves]
    found = rank(logs, "gap" if sign > 0 else "-gap")
    assert (found.rule.name, [sign * t.value for t in found.trials]) == ("kept", [1, 2, 3.5])


def test_trials_of_one_length_show_no_patience():
    assert rank([epochs(0.5, 0.1, 0.3), epochs(0.6, 0.2, 0.25)], "val_loss").rule.name == "last"


def test_one_trial_that_stops_early_settles_the_rule_for_all():
    found = rank([OVERFITS, OVERFITS, OVERFITS + "Early stopping"], "val_loss")
    assert [trial.value for trial in found.trials] == [0.2] * 3


FOLDS = "Fold 1 rmse: 0.25\nFold 2 rmse: 0.27\nFold 3 rmse: 0.38\n"


@pytest.mark.parametrize(
    "ending",
    [
        "done",
        "Mean rmse: 0.3000",
        "CV rmse: 0.3000 +/- 0.0500",
        "OOF rmse: 0.3000",
        "rmse: 0.3000",
        "Mean rmse: 0.3000\nStd rmse: 0.0500\nBest rmse: 0.25",
        "Best rmse: 0.25",
    ],
)
def test_folds_count_with_their_mean(ending):
    assert ranked(FOLDS + ending, "rmse")[1] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("fold", "value"),
    [
        ("=== Fold {n} ===\n{curve}", 0.5),
        ("{curve}", 0.5),
        ("{curve}Early stopping\n", 0.3),
        ("{curve}Fold {n} best val_loss: {best}\n", 0.3),
    ],
)
def test_a_curve_that_starts_again_is_never_one_curve(fold, value):
    curves = [(0.9, 0.2, 0.3), (1.0, 0.4, 0.7)]
    log = "".join(fold.format(n=n, curve=epochs(*c), best=min(c)) for n, c in enumerate(curves, 1))
    assert ranked(log) == ("folds", pytest.approx(value))


def test_what_follows_the_first_step_of_a_second_training_belongs_to_it():
    saved = "Validation loss decreased. Saving model\n"
    one = f"epoch 1 val_loss 0.9\n{saved}epoch 2 val_loss 0.2\n{saved}epoch 3 val_loss 0.4\n"
    assert ranked(one * 2) == ("folds", 0.2)


def test_the_best_of_another_metric_may_be_printed_with_more_digits():
    pairs = [(0.9, 0.5), (0.4, 0.9633), (0.3, 0.9633)]
    log = "".join(f"val Loss: {loss} Acc: {acc:.4f}\n" for loss, acc in pairs)
    assert ranked(f"{log}Best val Acc: 0.963333\n") == ("kept", 0.4)


def test_averaged_weights_that_are_evaluated_at_the_end_close_the_training():
    assert ranked(epochs(0.9, 0.5, 0.4) + "SWA val_loss=0.25\n") == ("closing", 0.25)


def test_a_tag_may_name_its_split_last():
    assert metric_names.same("Loss/val", "val_loss")
    assert not metric_names.same("Loss/train", "val_loss")
    assert not metric_names.same("text_to_image", "image_to_text")


def test_a_second_stage_is_no_fold():
    assert ranked(epochs(0.9, 0.6, 0.5) + epochs(0.45, 0.4, 0.3)) == ("last", 0.3)


def fits(*trainings):
    """Each is how it begins, and its values, of which those in a list are kept."""
    log = [KERAS]
    for says, values in trainings:
        log.append(stating(KERAS, Statement(says), len(log)))
        for value in values:
            is_kept = isinstance(value, list)
            log.append(Reading(KERAS, "val_loss", value[0] if is_kept else value, len(log)))
            log += [stating(KERAS, Statement(Says.KEPT, "it says"), len(log))] * is_kept
    return log


def test_a_framework_says_what_it_keeps_and_what_is_a_fold():
    same, new = Says.SAME_MODEL, Says.NEW_MODEL
    assert ranked(fits((same, [[0.6], [0.3], 0.1, 0.5]))) == ("kept", 0.3)
    assert ranked(fits((same, [[0.6], [0.3], math.nan]))) == ("last", None)
    assert ranked(fits((same, [[0.2], 0.9]), (same, [0.8, 0.4]))) == ("last", 0.4)
    assert ranked(fits((same, [[0.2], 0.9]), (new, [[0.4], 0.5]))) == ("folds", pytest.approx(0.3))
    said = Printed(["val_loss"], None, [])
    printed = [*said.read("val_loss: 0.5\nEpoch 3: early stopping\n", 50), *said.close(50)]
    assert ranked(fits((same, [0.6, 0.2, 0.5])) + printed) == ("last", 0.5)


def test_a_restored_model_counts_though_its_training_diverged():
    logs = [fits((Says.SAME_MODEL, [[0.6], [0.3], last])) for last in (0.5, math.nan)]
    assert [trial.value for trial in rank(logs, "val_loss").trials] == [0.3, 0.3]


def test_single_episodes_count_with_their_mean():
    line = "global_step={}, episodic_return={}"
    assert ranked(epochs(*[450] * 29, 120, line=line), "-episodic_return") == ("mean", 340)


@pytest.mark.parametrize(("name", "rule"), [("score", "mean"), ("val_score", "last")])
def test_noise_counts_with_its_mean_unless_each_value_is_an_evaluation(name, rule):
    rng = random.Random(0)
    log = epochs(*(rng.gauss(10, 3) for _ in range(100)), line=f"step {{}} {name}: {{:.3f}}")
    assert ranked(log, f"-{name}")[0] == rule


def test_a_smooth_curve_is_no_noise():
    assert (
        ranked(epochs(*(1 / n for n in range(1, 101)), line="step {} loss {}"), "loss")[0] == "last"
    )


@pytest.mark.parametrize(("rule", "value"), [("last", 0.25), ("best", 0.2), ("mean", 0.5)])
def test_a_given_rule_holds(rule, value):
    assert ranked(OVERFITS + "Final val_loss: 0.25", rank_by=rule) == (rule, value)


@pytest.mark.parametrize(
    "ending",
    [
        *(f"epoch 4 val_loss: {text}" for text in ("None", "null", "N/A", "nan", "-nan(ind)")),
        '{"epoch": 4, "val_loss": null}',
        "epoch 4 train_loss: nan\nGiving up.",
        "Loss is nan, stopping training",
    ],
)
def test_a_trial_that_diverges_has_no_value(ending):
    assert ranked(OVERFITS + ending) == ranked(OVERFITS + ending, rank_by="last") == ("last", None)


def test_a_placeholder_between_evaluations_is_no_divergence():
    assert ranked(epochs("N/A", 0.5, "N/A", 0.4, "N/A")) == ("last", 0.4)
    assert ranked(epochs(0.5, 0.4, line="epoch {} val_loss: {}\naux_loss: nan")) == ("last", 0.4)


@given(st.permutations([0, 0, 0, 1, 1, 1]), st.booleans())
def test_ranks_count_once_in_any_order(order, is_labelled):
    shards, done, lines = [[0.5, 0.4, 0.2], [0.7, 0.6, 0.4]], [0, 0], []
    for each in order:
        label = f"[rank {each}] " if is_labelled else ""
        lines.append(f"{label}epoch {done[each]} val_loss: {shards[each][done[each]]}")
        done[each] += 1
    told = [] if is_labelled else [stating(OUTPUT, Statement(Says.RANKS, value=2), 0)]
    assert read("\n".join(lines), "val_loss", told).curve == pytest.approx([0.6, 0.5, 0.3])


def test_a_rank_that_prints_alone_is_soon_not_waited_for():
    printed, live = Printed(["loss"], None, []), curve.Curve(curve.Rules("loss"))
    live.add([stating(OUTPUT, Statement(Says.RANKS, value=8), 0)])
    steps = [live.add(printed.read(f"epoch {n} loss: {n}\n", 10 * n)) for n in range(3)]
    assert [[each.value for each in found] for found in steps] == [[], [0, 1], [2]]


@pytest.mark.parametrize(
    ("epoch", "steps"),
    [
        ("Test: [0/9] loss: 9.0 (9.0)\nTest: [9/9] loss: 7.0 ({e}.5)", [1.5, 2.5]),
        ("val batch 1 loss: {e}.0\nval batch 2 loss: 4.0", [2.5, 3]),
        ("Epoch: [{e}][1/9] loss 8.0 (8.0)\nVal: [1/2] loss 7.0 (7.0)\n * loss {e}.5", [1.5, 2.5]),
        ("Epoch: [{e}][1/9] loss 8.0 (8.0)\nVal: [1/2] loss 7.0 ({e}.5)", [1.5, 2.5]),
        (
            "epoch {e} batch 1 loss: 8.0\nepoch {e} batch 2 loss: 7.0\nepoch {e} loss: {e}.5",
            [1.5, 2.5],
        ),
        ("epoch {e} batch 1 loss: 8.0\nepoch {e} batch 2 loss: {e}.5", [8, 1.5, 8, 2.5]),
        ("epoch {e} loss: {e}.5 (0.03)", [1.5, 2.5]),
    ],
)
def test_batches_are_never_blended_with_evaluations(epoch, steps):
    assert read("\n".join(epoch.format(e=e) for e in (1, 2)), "loss").curve == steps


def test_lines_that_count_updates_give_way_to_those_of_epochs():
    log = "".join(
        f"step {2 * e} loss: 0.01\nstep {2 * e + 1} loss: 0.02\nepoch {e} loss: 0.{9 - e}\n"
        for e in range(4)
    )
    assert ranked(log, "loss", rank_by="best") == ("best", 0.6)


@pytest.mark.parametrize("source", [WANDB, TENSORBOARD])
def test_a_value_that_is_logged_again_or_earlier_is_no_step(source):
    logged = [(0.6, 100), (0.4, 200), (0.4, 200), (0.9, 0), (0.3, 300), (0.1, 0)]
    log = [Reading(source, "loss", v, n, at, (("step", at),)) for n, (v, at) in enumerate(logged)]
    assert read(log, "loss").curve == [0.6, 0.4, 0.3]


SPELLINGS = ["val_loss", "val loss", "val/loss", "Validation Loss", "valid_loss"]


@pytest.mark.parametrize("printed", SPELLINGS)
@pytest.mark.parametrize("asked", SPELLINGS)
def test_spellings_find_each_other(printed, asked):
    log = epochs(0.6, 0.5, line=f"epoch {{}} train loss 9.0, {printed}: {{}}")
    logged = [Reading(WANDB, printed, value, n) for n, value in enumerate([0.6, 0.5])]
    assert read(log, asked).curve == read(logged, asked).curve == [0.6, 0.5]


def test_the_exact_spelling_counts_where_there_are_two():
    log = epochs(0.6, 0.5, line="val/loss: 9.0\nepoch {} val_loss: {}")
    pairs = [("val/loss", 9), ("val_loss", 0.6), ("val/loss", 9), ("val_loss", 0.5)]
    logged = [Reading(WANDB, name, value, n) for n, (name, value) in enumerate(pairs)]
    assert read(log, "val_loss").curve == read(logged, "val_loss").curve == [0.6, 0.5]


@pytest.mark.parametrize(
    ("returned", "others", "steps", "value"),
    [
        (0.3, {}, [], 0.3),
        (0.3, {"acc": 0.3}, [], None),
        (0.2, {}, [0.6, 0.2, 0.5], 0.2),
        (95.0, {}, [0.6, 0.2, 0.5], 0.5),
    ],
)
def test_what_main_returns_is_the_objective_unless_it_is_another_metric(
    returned, others, steps, value
):
    log = [Reading(WANDB, name, each, 0) for name, each in others.items()]
    log += [Reading(WANDB, "loss", each, n) for n, each in enumerate(steps)]
    log.append(stating(KERAS, Statement(Says.RETURNED, "it returns", returned), 9))
    assert ranked(log, "loss")[1] == value


LABELS = ["", "Train: ", "[val] ", "Test: ", "valid_1's ", "ema | ", "Stats -- ", "kl ", "val "]
NAMES = ["loss", "val_loss", "Acc@1", "lm loss value", "eval/reward"]


@given(
    st.lists(st.tuples(st.sampled_from(LABELS), st.sampled_from(NAMES)), min_size=1, max_size=3),
    st.sampled_from(["\n", " | ", "\t"]),
    st.sampled_from(["", "epoch {} "]),
    st.sampled_from([*NAMES, "missing"]),
)
def test_every_name_that_a_message_offers_works(series, between, counter, asked):
    lines = [
        between.join(
            f"{counter.format(e)}{label}{name}: 0.{e}{n}"
            for n, (label, name) in enumerate(series, 1)
        )
        for e in range(1, 5)
    ]
    log = "\n".join(lines)
    rivals = re.search(r"could mean (.+?)(?: or the other line)?\. Name", read(log, asked).problem)
    for name in rivals[1].split(" or ") if rivals else offers.printed_names(log.split("\n"), {}):
        found = read(log, name)
        assert (found.problem, bool(found.curve)) == ("", True), name


@given(st.integers(0, 400))
def test_where_the_output_is_cut_changes_nothing(cut):
    log = (
        "Fold 1\n"
        + OVERFITS
        + "Saving the best model\nFold 2\n"
        + OVERFITS
        + "Test set\nval_loss: 1.5\n"
    )
    cut = log.rfind("\n", 0, cut) + 1
    printed = Printed(["val_loss"], None, [])
    readings = [*printed.read(log[:cut], 0), *printed.read(log[cut:], 0), *printed.close(0)]
    assert read(readings, "val_loss").scalars == read(log, "val_loss").scalars


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("val_accuracy Acc@1 mAP50 eval/f1_macro episodic_return roc_auc_score", True),
        ("loss val/loss_epoch valid_rmse lm_ppl top1_error reward_loss", False),
        ("neg_log_loss accuracy_drop loss_scale score latency", None),
    ],
)
def test_which_way_a_name_goes(names, expected):
    assert {metric_names.is_higher_better(name) for name in names.split()} == {expected}


BY_LOSS = "".join(
    f"epoch {n} val_loss: {loss} val_acc: {accuracy}\n"
    for n, (loss, accuracy) in enumerate(
        [(0.9, 0.5), (0.2, 0.7), (0.3, 0.6), (0.4, 0.8), (0.5, 0.75)], 1
    )
)


@pytest.mark.parametrize(
    "ending",
    [
        "Restoring best model from epoch 2 (val_loss=0.2)",
        "Early stopping. Restoring weights of epoch 2",
        "Loading 2th epoch",
    ],
)
def test_a_script_that_names_the_epoch_which_it_restores(ending):
    found = rank([BY_LOSS + ending], "-val_acc")
    (trial,) = found.trials
    assert (trial.value, trial.values.kept_metrics) == (0.7, {"val_loss": 0.2})
    assert found.rule.takes_kept(trial.values)


@pytest.mark.parametrize(
    ("log", "rule", "value"),
    [
        (OVERFITS + "Early stopping\nSaving final model", "last", 0.5),
        (epochs(0.6, 0.2, "nan") + "Loaded the best model\nBest val_loss: 0.2", None, 0.2),
        ("".join(f"Seed {n}: val_loss: 0.{n}\n" for n in (1, 2, 6)), "folds", 0.3),
        ("Fold 1 val_loss: nan\nFold 2 val_loss: 0.1", "last", None),
        ("Fold 1 val_loss: 0.1\nFold 2 val_loss: 0.1\nCV val_loss: nan", "last", None),
        (epochs(0.9, 0.4) + "Stage 2: unfreeze\n" + epochs(0.85, 0.3), "last", 0.3),
        (OVERFITS + "Refitting on all data\n" + epochs(0.6, 0.01), "last", 0.5),
        ("Validation results:\n val_loss 0.3\nTest results:\n a 0.5\n val_loss 0.1", "last", 0.3),
        (OVERFITS + "[rank 0] Best val_loss: 0.1\n[rank 1] Best val_loss: 0.3", "closing", 0.2),
        (
            "".join(
                f"Fold 1 val_loss: {v}\nFold 2 val_loss: {v}1\nCV val_loss: {v}05\n"
                for v in (0.5, 0.1)
            ),
            "folds",
            0.305,
        ),
        (
            epochs(
                *(
                    f"{v}\nSaving.." if v in (0.9, 0.5, 0.2) else v
                    for v in (0.9, 0.5, 0.6, 0.2, 0.4)
                )
            ),
            "kept",
            0.2,
        ),
    ],
)
def test_what_else_a_script_says_between_its_values(log, rule, value):
    other = OVERFITS + "Best val_loss: 0.2"  # a trial that diverges shows no rule
    found = rank([log] if rule else [log, other], "val_loss")
    assert (found.rule.name, found.trials[0].value) == (rule or "closing", pytest.approx(value))


def test_a_saved_best_model_counts_once_the_script_loads_it():
    log = fits((Says.SAME_MODEL, [0.6, 0.2]))
    log += [stating(KERAS, Statement(Says.SAVED), 8), Reading(KERAS, "val_loss", 0.5, 9)]
    assert ranked(log) == ("last", 0.5)
    assert ranked([*log, stating(KERAS, Statement(Says.RESTORED, "it loads"), 10)]) == ("kept", 0.2)


def test_a_returned_test_value_is_not_the_objective():
    printed = Printed(["val_loss"], None, [])
    log = [*printed.read(OVERFITS + "Test loss 0.36\n", 0)]
    log += [stating(KERAS, Statement(Says.RETURNED, "it returns", 0.361), 9), *printed.close(10)]
    assert ranked(log) == ("last", 0.5)


def test_a_final_value_beside_a_best_one_is_the_delivered_one_unless_the_best_is_saved():
    ending = "Best val_loss: 0.2\nFinal val_loss: 0.5"
    assert ranked(OVERFITS + ending) == ("last", 0.5)
    assert ranked(epochs(0.6, "0.2\nSaving the best model", 0.5) + ending)[1] == 0.2


def test_a_notice_of_a_gain_is_no_step():
    log = "New best model! val_loss: 0.6\nepoch 1 val_loss: 0.6\nNew best model! val_loss: 0.2\n"
    assert read(log + "epoch 2 val_loss: 0.2\nepoch 3 val_loss: 0.5", "val_loss").curve == [
        0.6,
        0.2,
        0.5,
    ]
    assert ranked(log + "epoch 2 val_loss: 0.2\nepoch 3 val_loss: 0.5") == ("kept", 0.2)
    assert ranked("New best model! val_loss: 0.6\nNew best model! val_loss: 0.2")[1] == 0.2


def test_a_printed_save_counts_for_a_logged_objective():
    printed = Printed(["Loss/val"], None, [])
    log = [Reading(TENSORBOARD, "Loss/val", value, n) for n, value in enumerate([0.6, 0.2, 0.5])]
    log += [*printed.read("it is the best so far, saving model\n", 1), *printed.close(9)]
    assert ranked(log, "Loss/val") == ("kept", 0.2)


def test_the_best_that_an_earlier_stage_saved_counts_once_the_script_loads_it():
    log = [*fits((Says.SAME_MODEL, [0.6, 0.2])), stating(KERAS, Statement(Says.SAVED), 8)]
    log += [stating(KERAS, Statement(Says.SAME_MODEL), 9), Reading(KERAS, "val_loss", 0.5, 10)]
    assert ranked([*log, stating(KERAS, Statement(Says.RESTORED, "it loads"), 11)]) == ("kept", 0.2)


@pytest.mark.parametrize(
    ("ending", "objective", "value"),
    [
        ("Loading 1th epoch", "-val_acc", 0.7),  # by its index from 0
        ("Loading 0th epoch", "-val_acc", 0.7),
        ("Best val_acc: 0.8000", "val_loss", 0.4),
    ],
)
def test_a_model_that_is_kept_by_another_metric(ending, objective, value):
    log = BY_LOSS
    if "0th" in ending:
        log = "epoch 1 val_loss: 0.2 val_acc: 0.7\nepoch 2 val_loss: 0.3 val_acc: 0.8\n"
    assert ranked(log + ending, objective) == ("kept", value)


@pytest.mark.parametrize(
    "line",
    ["  epoch      : {}\n  val_loss   : {}", "INFO Valid loss at step {}: {}", "val_loss   = {1}"],
)
def test_a_value_that_is_padded_or_follows_its_step(line):
    assert read(epochs(0.5, 0.25, line=line), "val_loss").curve == [0.5, 0.25]
