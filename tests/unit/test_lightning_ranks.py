import os
from types import SimpleNamespace

import pytest
import threadpoolctl

from guild_raytune.integrations import lightning_ranks
from guild_raytune.resources import threads

torch = pytest.importorskip("torch", reason="only the main environment has torch")
subprocess_script = pytest.importorskip("pytorch_lightning.strategies.launchers.subprocess_script")


def test_the_first_rank_takes_its_share_before_it_starts_the_others(monkeypatch):
    kind, seen = subprocess_script._SubprocessScriptLauncher, []
    monkeypatch.setattr(os, "environ", threads.counts({}, 8))
    monkeypatch.setattr(torch, "set_num_threads", seen.append)
    monkeypatch.setattr(threadpoolctl, "threadpool_limits", lambda count, _: seen.append(count))
    monkeypatch.setattr(kind, "launch", kind.launch)  # so that the hook is undone
    lightning_ranks.HOOKS[subprocess_script.__name__](subprocess_script)
    cluster = SimpleNamespace(validate_settings=lambda **_: None, creates_processes_externally=True)
    assert kind(cluster, 4, 1).launch(lambda: os.environ["MKL_NUM_THREADS"]) == "2"
    assert seen == [2, 2]
