"""Explains a trial that failed on a path which the project has and its run lacks."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from guild_raytune.core import path_names

_COMPLAINT = re.compile(
    r"no such file|not ?found|not exist|n't exist"
    r"|can(?:not|'t) (?:open|find|access)|unable to open",
    re.IGNORECASE,
)


def explain(lines: Sequence[str], project: Path, run_dir: Path) -> str | None:
    for line in filter(_COMPLAINT.search, reversed(lines)):
        quoted = re.findall(r"""['"‘`]([^'"’`]+)['"’`]""", line)  # noqa: RUF001
        for text in quoted + re.findall(r"[^\s'\":,()]*[./][^\s'\":,()]*\w", line):
            name = os.path.relpath(run_dir / text, run_dir)
            is_missing = os.path.exists(project / name) and not os.path.exists(run_dir / name)
            if is_missing and name.startswith(".."):
                return (
                    f"{name} lies outside the project, and a trial runs in a folder of its own. "
                    f"Have the script take that path from a flag, or name it as "
                    f"{os.path.abspath(project / name)}"
                )
            if is_missing:
                top = Path(name).parts[0]  # which trials must not share if they write there
                link = shlex.quote(name if path_names.is_output(top) else top)
                return (
                    f"{name} is in the project, but not in the trial's run, which lacks what looks "
                    f"like an earlier training's output. Share it with -Fo link={link}"
                )
    return None
