"""What Guild starts if it is made to store a run of an operation that acts at once."""

from guild_raytune.core import exit_handling
from guild_raytune.core.errors import UsageError


def main() -> int:
    raise UsageError("this operation acts at once, and cannot be staged, queued or repeated")


if __name__ == "__main__":
    exit_handling.run(main)
