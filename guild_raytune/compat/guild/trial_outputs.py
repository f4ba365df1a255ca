"""Lets an `operation` dependency find the files that a trial wrote outside its run.

With `out_dir=models`, a trial writes into `models/ID`. To the dependency, that folder is `models`.
"""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guild import op_dep, resolver, run_util

from guild_raytune.compat import patching
from guild_raytune.compat.guild.runs import LAUNCH, Run

_VIEWS = "outputs"  # among the plugin's files of a trial: links to its folders


@functools.cache
def install() -> None:
    patching.wrap(resolver, "_resolve_run_files", _resolve)
    patching.wrap(op_dep, "_resolve_source_for_path", _place)


def _resolve(guilds_own: Any, guild_run: Any, source: Any, unpack_dir: str) -> list[str]:
    run, found = Run(Path(guild_run.dir)), guilds_own(guild_run, source, unpack_dir)
    passing = run.extra(LAUNCH).get("passing", {})
    for number, (name, folder) in enumerate(sorted(set(_own_folders(run, passing)))):
        # A link to the shared folder would give the files of other runs.
        shared = [str(run.dir / link) for link in passing["links"] if name.is_relative_to(link)]
        found = [path for path in found if path not in shared]
        if not folder.is_dir():
            continue
        # Guild names a dependency after its path, so the folder needs a path that ends in `name`.
        view = run.ours / _VIEWS / str(number)
        (view / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (view / name).symlink_to(folder)
        inside = [name / path for path in resolver._all_dir_files(str(folder))]
        paths = [str(path) for path in (*name.parents[:-1], name, *inside)]
        if source.select:
            found += resolver._selected_source_paths(str(view), paths, source.select)
        else:
            found.append(str(view / name.parts[0]))
    return found


def _place(guilds_own: Any, path: str, origin: str, source: Any, run_dir: str, refs: Any) -> Any:
    """The shared folder may have been copied as source. Guild would keep that, and only warn."""
    try:
        return guilds_own(path, origin, source, run_dir, refs)
    except op_dep._SourceSkipped as skipped:
        name = os.path.relpath(skipped.args[1], run_dir)
        files = map(Path, run_util.sourcecode_files(Run(Path(run_dir)).as_guild))
        if f"/raytune/{_VIEWS}/" in path and any(file.is_relative_to(name) for file in files):
            raise op_dep.OpDependencyError(
                f"the project's {name} was copied as source code, and would hide the trial's. "
                "Exclude it from this operation's sourcecode, or give the dependency a target-path."
            ) from None
        raise


def _own_folders(run: Run, passing: dict[str, Any]) -> Iterator[tuple[Path, Path]]:
    """The name by which to select each, and where it is."""
    for flag, output in passing.get("outputs", {}).items():
        if run.short_id in str(run.get("flags", {}).get(flag)):
            name = Path(os.path.normpath(os.path.expanduser(output["folder"])))
            folder = (run.dir / name / run.short_id).resolve()
            if name.is_absolute() or ".." in name.parts:
                name = Path(folder.parent.name)
            yield name, folder
