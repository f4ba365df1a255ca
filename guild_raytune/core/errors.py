"""Errors that the user can act on. Entry points print them as one message, with no traceback."""


class RayTuneError(Exception):
    """Its text names the cause and the remedy."""


class UsageError(RayTuneError):
    """What was asked for cannot be done."""


class RayError(RayTuneError):
    """Ray did not start, died, or does not run our trials."""


class UnsupportedVersionError(UsageError):
    """A library lacks a private part that the plugin relies on."""
