"""Explains a trial that failed on a path which the project has and its run lacks."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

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
            if is_missing and not name.startswith(".."):
                return (
                    f"{name} is in the project, but not in the trial's run, which has only the "
                    f"source. Share it with -Fo link={Path(name).parts[0]}"
                )
    return None
