"""Decides which of the project's files a trial sees beside its source."""

import os
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.compat.guild.launch import Launch
from guild_raytune.core import path_names
from guild_raytune.core.data_links import entries, entries_below
from guild_raytune.core.values import Flags, as_list
from guild_raytune.flags import outputs
from guild_raytune.flags.passing import Passing
from guild_raytune.launch.path_uses import PathUses
from guild_raytune.launch.trial_source import CONFIGS, TrialSource
from guild_raytune.runner.project_files import ProjectFiles, matches

_CODE = (".py", ".ipynb", ".sh")
_MOST_LOOKED_AT = 1000  # entries of a folder; one that has more is data
# Other names of output, such as `models` and `experiments`, may as well hold configuration.
_OUTPUT_FOLDERS = "checkpoints ckpt logs out output outputs results runs".split()
_GOES_ON_FROM = {"from", "load", "restore", "resume"}


def describe(
    launch: Launch, definition: Definition, passing: Passing, is_sent: bool
) -> dict[str, Any]:
    """A `ProjectFiles`, or nothing if the project has only source.

    It keeps data out of the source, unless that `is_sent` to nodes which may lack the project.
    """
    root = Path(os.path.abspath(definition.project_dir))
    is_installed = root.is_relative_to(sys.prefix) and "site-packages" in root.parts
    if is_installed or "guild.steps_main" in launch.command:  # each step is a run of its own
        return {}
    flags = launch.flags | next(iter(launch.rows), {})
    files = of(TrialSource(root, launch.command, flags), launch.given_flags)
    inputs = sorted({*files.inputs, *launch.project_files.get("inputs", ())})
    files = replace(files, inputs=inputs, outside=dict(_outside(root, flags, passing)))
    if not (definition.selects_source or is_sent):
        needed = Path(passing.config_file or "")
        definition.extras.excluded += [
            n for n in _not_source(files) if not needed.is_relative_to(n)
        ]
    others = (name for name in os.listdir(root) if not name.endswith((".py", "__pycache__")))
    has_more = any(name != "guild.yml" and name not in passing.links for name in others)
    return asdict(files) if has_more or files.outside else {}


def of(source: TrialSource, given: Flags) -> ProjectFiles:
    """`given` are the flags of the command line."""
    uses, root = PathUses(source), source.root
    written = {path for path in uses.written if not path.startswith(("*/", "../"))}
    read, inputs = set(uses.read), uses.inputs - written
    for name, path in _paths(given):
        if path_names.words(name) & _GOES_ON_FROM:
            inputs.add(path)
        elif not outputs.is_surely_written(name):
            read.add(path)
    for path in read - written:
        is_own = any(matches(str(each), written) for each in (path, *Path(path).parents))
        if not is_own or path_names.is_input(os.path.basename(path)):
            inputs.add(path)
    inputs = {path for path in inputs if path[0] != "/" and os.path.exists(root / path)}
    tops = os.listdir(root)

    def in_project(paths: set[str]) -> list[str]:
        """The others would only store the source's texts, which may be secret."""
        return sorted(p for p in paths if any(matches(top, [p.split("/")[0]]) for top in tops))

    return ProjectFiles(str(root), sorted(inputs), in_project(written), in_project(uses.changed))


def _paths(flags: Flags) -> Iterator[tuple[str, str]]:
    for name, values in flags.items():
        texts = (value for value in as_list(values) if isinstance(value, str) and value)
        yield from ((name, os.path.normpath(text)) for text in texts)


def _outside(root: Path, flags: Flags, passing: Passing) -> Iterator[tuple[str, str]]:
    """Such as `../data`. No link can lie there, since a run's parent is that of all runs."""
    for name, path in _paths(flags):
        is_input = name not in passing.outputs and not outputs.may_be_written(name)
        if is_input and path.startswith("../") and os.path.exists(root / path):
            yield path, os.path.abspath(root / path)


def _not_source(files: ProjectFiles, folder: str = "") -> Iterator[str]:
    """Guild would copy up to 100 small text files of these, and trials would resume from some."""
    for entry in entries(Path(files.root, folder), _MOST_LOOKED_AT)[:_MOST_LOOKED_AT]:
        name = os.path.join(folder, entry.name)
        if entry.name.startswith(".") or files.is_foreign(name):
            continue
        inside = [each.name for each in entries_below(Path(entry.path), _MOST_LOOKED_AT)]
        is_vast = len(entries(Path(entry.path), _MOST_LOOKED_AT)) > _MOST_LOOKED_AT
        if is_vast and path_names.is_input(name):  # even if a script lies among the data
            yield name
        elif not any(each.endswith(_CODE) for each in (name, *inside)):
            if _is_written(files, name, inside) or _is_data(name, inside):
                yield name
        elif entry.is_dir(follow_symlinks=False):
            yield from _not_source(files, name)


def _is_written(files: ProjectFiles, name: str, inside: list[str]) -> bool:
    if not inside:
        return matches(name, files.written) and path_names.is_output(name)
    if name in _OUTPUT_FOLDERS and not all(each.endswith((".yaml", ".yml")) for each in inside):
        return True
    holds_output = any(Path(path).is_relative_to(name) for path in files.written)
    holds_output |= any(path_names.is_state(each) and not each.endswith(CONFIGS) for each in inside)
    return holds_output and (path_names.is_output(name) or name in files.written)


def _is_data(name: str, inside: list[str]) -> bool:
    """The files of `configs/data` are not."""
    others = (each for each in inside if each.endswith(".json") or not each.endswith(CONFIGS))
    has_data = any("." in each for each in others)
    return len(inside) >= _MOST_LOOKED_AT or (has_data and path_names.is_input(name))
