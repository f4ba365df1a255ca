"""Mends Guild's reading of a script's flags, where it would crash or bury the console."""

import re
import types
from typing import Any

from guild_raytune.compat import patching

# Guild warns once for each option, and a Hugging Face script has over a hundred.
_NEEDLESS_WARNING = re.compile(
    r"WARNING: (cannot serialize value (\w*_keys|range)\(|unsupported flag type ).*"
)


def mend(python_script: Any) -> None:
    patching.wrap(python_script.PythonScriptPlugin, "_flags_data_for_path", _without_bad_choices)
    patching.wrap(python_script, "_is_assignable_flag_val", _is_flag)


def quieten(python_script: Any) -> None:
    patching.wrap(
        python_script,
        "_log_warnings",
        lambda own, out, log: own(_NEEDLESS_WARNING.sub("", out), log),
    )


def _without_bad_choices(guilds_own: Any, *args: Any) -> Any:
    """Guild makes text of `choices=d.keys()` or `range(3)`, and then crashes on that text. The
    script checks its choices anyway."""
    data = guilds_own(*args)
    for flag in data.values():
        if isinstance(flag, dict) and not isinstance(flag.get("choices"), list):
            flag.pop("choices", None)
    return data


def _is_flag(guilds_own: Any, value: Any) -> bool:
    """Guild takes a `SimpleNamespace` for one flag's value, and then crashes as it stores that."""
    return guilds_own(value) and not isinstance(value, types.SimpleNamespace)
