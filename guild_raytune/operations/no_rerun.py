"""What `guild run --proto` starts for a trial that has no command of its own."""

from guild_raytune.core import exit_handling
from guild_raytune.core.errors import UsageError


def main() -> int:
    raise UsageError(
        "this trial cannot run alone: it was a function inside another tuner, and no command. "
        "A Tune trainable runs as 'guild run raytune:train trainable=MODULE:NAME ...'."
    )


if __name__ == "__main__":
    exit_handling.run(main)
