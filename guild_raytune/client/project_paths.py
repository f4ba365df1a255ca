"""Where a path that a trial names would lead if its script ran alone, in the project's folder."""

import os
import sys
from pathlib import Path


def in_project(path: str) -> str:
    """Absolute. It stays in the run on a machine that lacks the project, or cannot write there."""
    if not os.path.isabs(path):
        return os.path.normpath(os.path.join(in_project(os.getcwd()), path))
    project, run = _project(), os.environ["RUN_DIR"]
    if not os.access(project, os.W_OK):
        return path
    source = os.path.join(run, os.environ.get("GUILD_SOURCECODE", "."))
    for folder in (source, run):
        for spelling in (os.path.abspath(folder), os.path.realpath(folder)):
            if Path(path).is_relative_to(spelling):
                return os.path.normpath(project / Path(path).relative_to(spelling))
    return path


def _project() -> Path:
    """An operation of an installed package has none but the folder that `guild run` was in."""
    start = Path(os.environ.get("CMD_DIR", ""))
    project = start / os.environ.get("PROJECT_DIR", "")
    if project.is_relative_to(sys.prefix) and "site-packages" in project.parts:
        return start.absolute()
    return project.absolute()
