import threading

import pytest

from guild_raytune.store.task_queue import TaskQueue


def test_a_slow_task_holds_up_only_those_that_share_a_key():
    tasks, gate, done = TaskQueue(print), threading.Event(), []
    tasks.submit(["a", "b"], lambda: gate.wait() and done.append("slow"))
    tasks.run("a", lambda: done.append("a"))
    tasks.run("c", lambda: done.append("c"))
    tasks.submit(["d"], lambda: done.append("d")).result()
    assert done == ["c", "d"]
    gate.set()
    tasks.join()
    assert done == ["c", "d", "slow", "a"]


def test_an_error_is_told_at_once_and_raised_at_the_end():
    errors = []
    tasks = TaskQueue(errors.append)
    assert tasks.submit(["a"], lambda: 1 / 0).result() is None
    assert [type(error) for error in errors] == [ZeroDivisionError]
    with pytest.raises(ZeroDivisionError):
        tasks.join()
