"""The option `link`: files and folders of the project that every trial sees, with no copy."""

import os
from collections.abc import Iterable
from pathlib import Path

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean


def resolve(names: Iterable[str], project: Path) -> dict[str, str]:
    """Each one's path within a run, and where it leads."""
    links = {}
    for given in names:
        name = os.path.relpath(project / given, project)
        if name.split(os.sep)[0] in (".", "..", ".guild"):
            raise UsageError(
                f"link names {given}, which is not a path inside {project}. A trial can read a "
                "path outside the project by its absolute name."
            )
        if not (project / name).exists():
            nearest = did_you_mean(name, os.listdir(project))
            raise UsageError(f"link names {given}, but {project} has no such path.{nearest}")
        links[name] = str(project.absolute() / name)
    nested = {name for name in links if any(str(p) in links for p in Path(name).parents)}
    return {name: target for name, target in links.items() if name not in nested}


def refuse_shared_config(links: Iterable[str], config_file: str | None) -> None:
    for name in links:
        if config_file and Path(config_file).is_relative_to(name):
            raise UsageError(
                f"each trial needs its own copy of {config_file}, but link={name} would share it. "
                f"Move that file out of {name}, or link only the other paths in there."
            )
