"""The program behind `raytune:train`: one trial, or a lone run."""

import os
import sys
from pathlib import Path

from guild_raytune.client import connection
from guild_raytune.compat.guild import secrets
from guild_raytune.compat.guild.operation import make_importable
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import exit_handling
from guild_raytune.core.errors import UsageError
from guild_raytune.launch import definitions


def main() -> None:
    run = Run.current()
    own, given = definitions.trainer_flags(), run.get("flags", {})
    flags = {name: value for name, value in given.items() if value is not None or name not in own}
    make_importable(Path(run.dir, os.environ.get("GUILD_SOURCECODE", ".")))
    try:
        secrets.restore_in_lone_run()
        if "trainable" in flags:
            from guild_raytune.tuner.trainable import train
        else:
            from guild_raytune.integrations.lightning.trainer import train
        train(flags)
    except UsageError as error:
        connection.current().send(refusal=str(error))
        exit_handling.complain(str(error))
        sys.exit(1)


if __name__ == "__main__":
    main()
