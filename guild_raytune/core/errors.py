"""Errors that the user can act on. Entry points print them as one message, with no traceback."""

import contextlib
import errno
from collections.abc import Iterator

_REMEDIES = {
    errno.ENOSPC: "the disk is full. Free some space",
    errno.EDQUOT: "the disk quota is used up. Free some space",
    errno.EROFS: "the file system is read-only. Make it writable",
    errno.EACCES: "permission is denied. Make it writable",
    errno.EPERM: "permission is denied. Make it writable",
}


class RayTuneError(Exception):
    """Its text names the cause and the remedy."""


class UsageError(RayTuneError):
    """What was asked for cannot be done."""


class RayError(RayTuneError):
    """Ray did not start, died, or does not run our trials."""


class UnsupportedVersionError(UsageError):
    """A library lacks a private part that the plugin relies on."""


@contextlib.contextmanager
def refusing(what: str) -> Iterator[None]:
    """Makes a UsageError of a ValueError, whose text says what is wrong with `what`."""
    try:
        yield
    except ValueError as problem:
        raise UsageError(f"{what}: {problem}.") from None


def why_unwritable(error: BaseException) -> str | None:
    """The message for an error in writing that the user can mend."""
    if isinstance(error, OSError) and (remedy := _REMEDIES.get(error.errno or 0)):
        return f"cannot write {error.filename or 'to the Guild home'}: {remedy}."
    return None
