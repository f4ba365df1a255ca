"""What Guild does between a run's command and its script, for doing the same without Guild."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from guild import config, op_main, op_util

NOTEBOOK_RUNNER = "guild.plugins.nbexec"

_OWN_VARIABLES = """GUILD_ RUN_DIR RUN_ID PROJECT_DIR CMD_DIR MODEL_DIR FLAGS_DEST LOG_LEVEL
NO_OP_INTERRUPTED_MSG""".split()


def working_dir() -> Path:
    """It heeds `guild -C`."""
    return Path(config.cwd()).absolute()


def users_variables(env: Mapping[str, str]) -> dict[str, str]:
    own = {name: value for name, value in env.items() if not name.startswith((*_OWN_VARIABLES,))}
    paths = own.pop("PYTHONPATH", "").split(os.pathsep)
    if paths := [path for path in paths if path and path != op_util._guild_path()]:
        own["PYTHONPATH"] = os.pathsep.join(paths)
    return own


def script_input(args: list[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, Any]]:
    """The arguments that `guild.op_main` would leave for the script, and the variables it sets."""
    kind, _, name = env.get("FLAGS_DEST", "args").partition(":")
    if kind == "args":
        return op_main._args_dest(args)[1:]
    if kind == "globals":
        return op_main._globals_dest(args)[1:]
    if kind in ("global", "dict"):
        return op_main._global_dict_dest(args, name)[1:]
    if kind == "namespace":
        return op_main._global_simple_namespace_dest(args, name)[1:]
    return op_main._no_dest_args(args)[1:]
