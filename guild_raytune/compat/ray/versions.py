"""The releases of Ray whose internals the plugin knows, and what it says of any other."""

import contextlib
from collections.abc import Iterator
from importlib import metadata

from guild_raytune.core.errors import UnsupportedVersionError

OLDEST, NEWEST = "2.58", "2.61"  # pyproject.toml has the same range


@contextlib.contextmanager
def internals() -> Iterator[None]:
    """Around, or as a decorator on, code that uses private parts of Ray and nothing else."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        if isinstance(error, ImportError) and not (error.name or "").startswith("ray"):
            raise
        raise UnsupportedVersionError(
            f"Ray {metadata.version('ray')} lacks something that guild-raytune uses ({error}). "
            f"Ray {OLDEST} to {NEWEST} are supported: pip install 'ray[tune]=={NEWEST}.*'"
        ) from None
