"""Has a trial import the search's own copy of the plugin, whichever Python it turns out to run.

The two talk to each other, and another environment may hold another release.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from guild_raytune.runner.forkserver_client import is_this_python

_PACKAGE = Path(__file__).resolve().parent.parent


def expose(scratch: Path) -> Path:
    """A folder that holds the plugin alone, so that the trial keeps its own libraries."""
    folder = scratch / "plugin"
    folder.mkdir()
    (folder / _PACKAGE.name).symlink_to(_PACKAGE)
    return folder


def variables(program: str, env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """What to change in the trial's environment. `folder` comes from `expose`."""
    paths = env.get("PYTHONPATH", "").split(os.pathsep)
    copies = (Path(path, _PACKAGE.name) for path in paths if os.path.isabs(path))
    first = next((copy for copy in copies if (copy / "__init__.py").exists()), _PACKAGE)
    if is_this_python(program, env) and first.samefile(_PACKAGE):
        return {}
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), env.get("PYTHONPATH")]))}
