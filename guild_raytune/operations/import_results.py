"""The program behind `raytune:import`. Each Tune experiment or Optuna study becomes a search."""

from pathlib import Path

from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import exit_handling
from guild_raytune.core.errors import UsageError
from guild_raytune.core.objective import Objective
from guild_raytune.tuner import experiments, studies


def main() -> int:
    flags = Run.current().get("flags")
    if flags.get("minimize") and flags.get("maximize"):
        raise UsageError("give minimize or maximize, but not both")
    path, name = Path(flags["path"]), flags.get("minimize") or flags.get("maximize")
    if not path.exists():
        raise UsageError(f"{path} does not exist. Give the path of a file or a folder, and no URL.")
    if not path.is_file():
        asked = Objective(name, bool(flags.get("maximize"))) if name else None
        return 0 if experiments.import_folder(path, asked) else 1
    if name:
        raise UsageError(
            "minimize and maximize are for a folder of Tune's results. An Optuna study has its own "
            "directions, so leave them out."
        )
    return 0 if studies.import_file(path) else 1


if __name__ == "__main__":
    exit_handling.run(main)
