"""Where an operation's errors become one message and an exit status."""

import contextlib
import os
import sys
import threading
import traceback
from collections.abc import Callable
from typing import NoReturn

from guild_raytune.core.errors import RayTuneError, UsageError, why_unwritable
from guild_raytune.core.processes import exit_with

BAD_INPUT, FAULT = 1, os.EX_TEMPFAIL

_exiting = threading.Lock()


def run(main: Callable[[], int]) -> NoReturn:
    try:
        exit_with(main())
    except Exception as error:
        fail(error)


def fail(error: Exception) -> NoReturn:
    """Exits with `BAD_INPUT` if the user must change something, and otherwise with `FAULT`."""
    _exiting.acquire()  # of two threads that see the same fault, one speaks
    if isinstance(error, RayTuneError):
        complain(str(error))
    elif message := why_unwritable(error):
        complain(message)
    else:
        with contextlib.suppress(OSError):
            traceback.print_exception(error)
    exit_with(BAD_INPUT if isinstance(error, UsageError) else FAULT)


def complain(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"guild: {message}", file=sys.stderr, flush=True)
