import pytest

from guild_raytune.core.errors import UsageError
from guild_raytune.integrations.lightning.routing import route


class Model:
    def __init__(self, size, lr=0.1): ...


class Open:
    def __init__(self, **settings): ...


class Data:
    def __init__(self, size=1, data_dir=None): ...


class Trainer:
    def __init__(self, *, precision=32, lr=None): ...


def test_each_flag_goes_to_what_takes_it():
    flags = {"size": 1, "data.size": 2, "lr": 3, "data-dir": "d", "trainer.precision": 16}
    assert route(flags, {"model": Model, "data": Data, "trainer": Trainer}) == {
        "model": {"size": 1, "lr": 3},
        "data": {"size": 2, "data_dir": "d"},
        "trainer": {"precision": 16},
    }


def test_keyword_arguments_get_only_what_nothing_else_takes():
    routed = route({"size": 1, "other": 2}, {"model": Open, "data": Data, "trainer": Trainer})
    assert (routed["model"], routed["data"]) == ({"other": 2}, {"size": 1})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "Model needs 'size'"),
        ({"size": 1, "precision": 16}, "Did you mean 'trainer.precision'"),
        ({"size": 1, "data.lr": 1}, "nothing takes the flag 'data.lr'"),
    ],
)
def test_refusals(flags, message):
    with pytest.raises(UsageError, match=message):
        route(flags, {"model": Model, "data": Data, "trainer": Trainer})
