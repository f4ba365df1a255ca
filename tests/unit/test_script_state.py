"""What a script has learnt comes back in a new attempt, and what its flags set does not."""

import argparse
import os
import random
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from guild_raytune.client.saving import script_files
from guild_raytune.client.saving.script_state import NotRestorable, ScriptState
from guild_raytune.core import checkpoints


class Callback:
    def __init__(self, lr):
        self.config = argparse.Namespace(lr=lr, epoch=0)
        self.seen = self.also_seen = []
        self.totals, self.lock = {"lr": lr}, threading.Lock()
        self.random, self.generator = random.Random(0), np.random.default_rng(0)
        self.data, self.model = np.zeros(1 << 21), SimpleNamespace()
        self.warming_up, best = True, None

        def note(value=None):
            nonlocal best
            best = value or best
            return best

        self.note = note


def watching(callback):
    state = ScriptState({"model": callback.model})
    state.watch("the callback", callback)
    state.start()
    return state


def test_only_what_has_changed_is_restored():
    old, new = Callback(0.1), Callback(0.2)
    state, seen = watching(old), new.seen
    assert state.changes() == {}
    old.config.epoch, old.totals["loss"], old.best = 3, 0.5, [old.model]
    old.seen.append(old.random.random() + old.generator.random())
    old.note(7)
    del old.warming_up
    resumed = watching(new)
    resumed.restore(state.changes())
    assert (vars(new.config), new.totals) == ({"lr": 0.2, "epoch": 3}, {"lr": 0.2, "loss": 0.5})
    assert (seen, new.note(), hasattr(new, "warming_up")) == (old.seen, 7, False)
    assert new.best[0] is new.model
    assert resumed.changes().keys() == state.changes().keys()
    assert new.random.random() == old.random.random()
    assert new.generator.random() == old.generator.random()


def test_a_change_that_cannot_be_saved_is_named():
    state = watching(callback := Callback(0.1))
    callback.lock = threading.Lock()
    with pytest.raises(NotRestorable, match="'lock' in the callback cannot be saved"):
        state.changes()


def test_writing_over_a_linked_file_leaves_the_checkpoint_as_it_was(tmp_path):
    (own := tmp_path / "best.pt").write_text("old")
    script_files.link(own, ours := tmp_path / "checkpoint/best.pt")
    assert ours.samefile(own)
    script_files.unshare(own)
    assert own.read_text() == "old"
    own.write_text("new")
    assert ours.read_text() == "old"


def test_the_newest_file_of_a_series_travels(tmp_path):
    names = ("m-10-0.5.pt", "m-9-0.25.pt", "resnet50.pt", "log.txt", "checkpoint-1/optimizer.pt")
    for age, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 100 - age))
    newest = script_files.newest_of_each_series(script_files.find_weights(tmp_path))
    assert {str(path): several for path, several in newest} == {names[0]: True, names[2]: False}


@pytest.mark.parametrize(
    ("total", "free", "size", "fits"),
    [(1000, 3, 0.1, True), (1000, 2, 0.1, False), (1000, 49, 10, False), (1, 0.2, 0.01, True)],
)
def test_a_checkpoint_leaves_a_reserve_of_gigabytes(monkeypatch, total, free, size, fits):
    usage = SimpleNamespace(total=total * 2**30, free=free * 2**30)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    assert checkpoints.has_room(None, size * 2**30) == fits
