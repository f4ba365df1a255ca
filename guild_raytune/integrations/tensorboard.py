"""TensorBoard's writers keep scalars back for two minutes. In a trial they write them at once."""

import inspect
from typing import Any

from guild_raytune.client import tracker
from guild_raytune.compat import patching
from guild_raytune.core.scalars import TENSORBOARD

_SECONDS = 0.1


def _overriding(name: str, **settings: Any) -> Any:
    """A hook that gives those arguments to the module's function, or to its class's constructor."""

    def hook(module: Any) -> None:
        made = getattr(module, name)
        owner, method = (made, "__init__") if inspect.isclass(made) else (module, name)
        signature = inspect.signature(getattr(owner, method))
        signature.bind_partial(**settings)

        def make(their_own: Any, /, *args: Any, **kwargs: Any) -> Any:
            call = signature.bind(*args, **kwargs)
            if tracker.expect(TENSORBOARD):
                call.arguments.update(settings)
            return their_own(*call.args, **call.kwargs)

        patching.wrap(owner, method, make)

    return hook


HOOKS = {
    # torch's SummaryWriter and Guild's use this one too.
    "tensorboard.summary.writer.event_file_writer": _overriding(
        "_AsyncWriter", flush_secs=_SECONDS
    ),
    "tensorboardX.event_file_writer": _overriding("EventFileWriter", flush_secs=_SECONDS),
    # TensorFlow's has no thread, and flushes when its queue is full.
    "tensorflow.python.ops.summary_ops_v2": _overriding("create_file_writer_v2", max_queue=0),
}
