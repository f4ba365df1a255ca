"""Where an operation's errors become one message and an exit status."""

import contextlib
import errno
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from guild_raytune.errors import RayTuneError
from guild_raytune.processes import exit_with

_REMEDIES = {
    errno.ENOSPC: "the disk is full. Free some space",
    errno.EDQUOT: "the disk quota is used up. Free some space",
    errno.EROFS: "the file system is read-only. Make it writable",
    errno.EACCES: "permission is denied. Make it writable",
    errno.EPERM: "permission is denied. Make it writable",
}


def run(main: Callable[[], int]) -> NoReturn:
    code = 1
    try:
        code = main()
    except RayTuneError as error:
        complain(str(error))
    except OSError as error:
        if error.errno not in _REMEDIES:
            traceback.print_exc()
        else:
            what = error.filename or "to the Guild home"
            complain(f"cannot write {what}: {_REMEDIES[error.errno]}.")
    except Exception:
        traceback.print_exc()
    exit_with(code)


def complain(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"guild: {message}", file=sys.stderr, flush=True)
