"""Tells whose trial a Ray worker's output is, and frees the Ray Train workers of one that ended.

Ray sends its workers' output to the driver, tagged with the last `:task_name:` line of each. So
each worker prints one such line, which Ray does not show, when it takes up a trial.
"""

import functools
from collections.abc import Callable
from typing import Any

import ray
from ray.experimental import internal_kv
from ray.util.placement_group import PlacementGroup

from guild_raytune.compat.ray import versions

with versions.internals():
    from ray._private.ray_logging import global_worker_stdstream_dispatcher as dispatcher
    from ray.tune.execution.class_cache import _ActorClassCache

_TAG = "raytune "
_HANDLER = "guild_raytune"


@versions.internals()
def listen(receive: Callable[[str, int, list[str]], None]) -> None:
    """`receive` gets a trial's id, a stream and lines, on a thread of Ray's."""

    def handle(batch: dict[str, Any]) -> None:
        if (tag := batch.get("task_name") or "").startswith(_TAG):
            receive(tag.removeprefix(_TAG), int(batch["is_err"]), list(batch["lines"]))

    _mark_trainables()
    dispatcher.add_handler(_HANDLER, handle)


def stop_listening() -> None:
    dispatcher.remove_handler(_HANDLER)


def print_no_worker_output() -> None:
    """As `log_to_driver=False` does, but it still arrives."""
    dispatcher.remove_handler("ray_print_logs")


@versions.internals()
def free_train_workers(trial_id: str) -> None:
    """Ray Train leaves them holding their CPUs when Tune stops their trial."""
    for key in internal_kv._internal_kv_list(f"{_TAG}{trial_id} "):
        group_id = vars(ray)["PlacementGroupID"].from_hex(key.decode().split()[-1])
        ray.util.remove_placement_group(PlacementGroup(group_id))
        internal_kv._internal_kv_del(key)


@functools.cache
def _mark_trainables() -> None:
    tunes_own = _ActorClassCache.get
    _ActorClassCache.get = lambda cache, kind: tunes_own(cache, _marking(kind))


@functools.cache
def _marking(trainable: Any) -> type:
    """All of this is nested so that it travels by value, to nodes that may lack this package."""
    tag = _TAG

    def mark(trial_id: str | None) -> None:
        import os
        import sys

        name = f"{tag}{trial_id}" if trial_id else ""
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            os.write(descriptor, f":task_name:{name}\n".encode())

    def mark_train_workers(trial_id: str) -> None:
        try:
            from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer as Trainer
        except ImportError:
            return
        trains_own = getattr(Trainer._get_train_func, "__wrapped__", Trainer._get_train_func)

        @functools.wraps(trains_own)
        def get_train_func(trainer: Any) -> Any:
            loop = trains_own(trainer)

            @functools.wraps(loop)
            def marked_loop() -> Any:
                mark(trial_id)
                if group := ray.util.get_current_placement_group():
                    internal_kv._internal_kv_put(f"{tag}{trial_id} {group.id.hex()}", b"")
                return loop()

            return marked_loop

        Trainer._get_train_func = get_train_func

    def open_logfiles(self: Any, *files: Any) -> None:  # in both `__init__` and `reset`
        mark(self.trial_id)
        trainable._open_logfiles(self, *files)

    def stop(self: Any) -> None:
        trainable.stop(self)
        mark(None)  # Ray may print a traceback of its own as it ends the worker

    def then_marked(name: str) -> Any:
        """Ray forgets the tag after `__init__`."""

        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            if getattr(self, "_raytune_marked", None) != self.trial_id:
                self._raytune_marked = self.trial_id
                mark(self.trial_id)
                mark_train_workers(self.trial_id)
            return getattr(trainable, name)(self, *args, **kwargs)

        return method

    methods: dict[str, Any] = {"_open_logfiles": open_logfiles, "stop": stop}
    methods |= {name: then_marked(name) for name in ("train", "restore")}
    return type(trainable)(trainable.__name__, (trainable,), methods)
