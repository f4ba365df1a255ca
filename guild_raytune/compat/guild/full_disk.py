"""On a full disk, keeps Guild's own tracebacks from hiding the search's message."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from guild import op_util

from guild_raytune.compat import patching
from guild_raytune.core.errors import UsageError, why_unwritable


@contextlib.contextmanager
def tolerated() -> Iterator[None]:
    patching.wrap(op_util.RunOutput, "_gen_tee_run", _copy_output)
    try:
        yield
    except OSError as error:
        if message := why_unwritable(error):
            raise UsageError(message) from None
        raise


def _copy_output(guilds_own: Any, output: Any, source: Any, terminal: Any, stream: int) -> None:
    """What can no longer be stored still reaches the terminal."""
    try:
        guilds_own(output, source, terminal, stream)
    except OSError as error:
        if not why_unwritable(error):
            raise
        while data := os.read(source.fileno(), 4096):
            os.write(terminal.fileno(), data)
