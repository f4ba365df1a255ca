"""Which flags a search proposes."""

import pytest

from guild_raytune.flags.defaults import Default, default
from guild_raytune.launch import proposal


def proposed(objective="val_loss", **values):
    return proposal.ranges({name: default.of(v) for name, v in values.items()}, objective)


def test_the_learning_rate_comes_first_and_few_follow():
    ranges = proposed(momentum=0.9, hidden=64, dropout=0.0, wd=0, lr=1e-3, subsample=1.0, seed=3)
    assert list(ranges.items()) == [
        ("lr", "around[0.001]"),
        ("wd", "around[0]"),
        ("dropout", "around[0.0]"),
        ("hidden", "around[64]"),
        ("momentum", "around[0.9]"),
    ]


@pytest.mark.parametrize(
    "name", ["LR", "learningRate", "model.optimizer.lr", "actor_lr", "lr0", "params.eta", "max_lr"]
)
def test_a_learning_rate_is_known_by_its_name(name):
    assert proposed(**{name: 0.01}) == {name: "around[0.01]"}


@pytest.mark.parametrize(
    "name",
    """seed epochs max_steps n_estimators num_workers gpu log_interval eval_batch_size batch_size
    label_smoothing kl_weight val_split min_lr lr_decay warmup_lr lr_step_size scheduler.lr
    criterion.weight_decay data.dropout threshold top_k block_size width""".split(),
)
@pytest.mark.parametrize("value", [0.5, 8])
def test_what_is_never_proposed(name, value):
    assert proposed(**{name: value}) == {}


@pytest.mark.parametrize(
    "values", [{"lr": None}, {"lr": 0.0}, {"max_depth": -1}, {"dropout": True}, {"l1": 120}]
)
def test_a_default_that_means_something_else_is_left_alone(values):
    assert proposed("accuracy", **values) == {}


def test_nothing_that_changes_what_the_objective_measures():
    flags = {"l2": 1e-4, "gamma": 0.99, "ent_coef": 0.01, "dropout": 0.1}
    assert set(proposed("episodic_return", **flags)) == set(flags)
    assert set(proposed("val_loss", **flags)) == {"dropout"}
    assert set(proposed("train_loss", **flags)) == set()


def test_a_help_text_may_name_the_learning_rate_and_a_library_gives_only_two_flags():
    found = {
        "alpha": Default(0.1, "Initial learning rate", "float"),
        "beta": Default(0.1, "Factor on the learning rate", "float"),
        "weight_decay": Default(0.0, "", "float", is_inherited=True),
        "lora_dropout": Default(0.1, "", "float", is_inherited=True),
    }
    assert list(proposal.ranges(found, "eval_loss")) == ["alpha", "weight_decay"]


def test_adam_has_no_momentum():
    assert set(proposed(optimizer="AdamW", momentum=0.9, lr=0.1)) == {"lr"}
    assert set(proposed(optimizer="sgd", momentum=0.9, lr=0.1)) == {"lr", "momentum"}


def test_a_list_with_one_value_is_no_range():
    assert proposal._needs_ranges({"split": [[7, 3]]}, {}, 4)
    assert not proposal._needs_ranges({"split": [7, 3]}, {}, 4)
