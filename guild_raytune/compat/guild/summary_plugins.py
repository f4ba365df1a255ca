"""Guild's summary plugins import tensorboardX and TensorFlow, and so torch, before every script.

That costs seconds, and a process that has imported TensorFlow is not safe to fork. They also
tell TensorBoard that there is no TensorFlow, which breaks `tf.summary` and Keras's callback.
"""

import functools
import sys
from typing import Any

from guild_raytune.compat import patching


@functools.cache
def defer(summary_util: Any) -> None:
    """From now on they wait until the script imports that library."""
    patching.after_import("tensorflow", _let_tensorboard_use_tensorflow)
    for library in ("tensorboardX", "tensorflow"):

        def later(guilds_own: Any, plugin: Any, library: str = library) -> None:
            patching.after_import(library, lambda _: guilds_own(plugin))

        patching.wrap(summary_util.SummaryPlugin, f"_try_patch_{library}", later)


def _let_tensorboard_use_tensorflow(tensorflow: Any) -> None:
    """Summaries go through the lazy module `tf2`. Undoing Guild's `notf` would not do, since
    importing torch's SummaryWriter makes TensorBoard keep its stub."""

    def look_up(_their_own: Any, _module: Any, name: str) -> Any:
        return getattr(tensorflow.compat.v2, name)

    if compat := sys.modules.get("tensorboard.compat"):
        patching.wrap(type(compat.tf2), "__getattr__", look_up)
