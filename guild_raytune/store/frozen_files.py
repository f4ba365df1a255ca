"""Keeps a search's file dependencies as they were at launch, in a folder of its run."""

import hashlib
import os
import shutil
from pathlib import Path

from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.files import is_large


def freeze(search: Run, on_cluster: bool, path: Path) -> Path:
    """Returns the copy of a file or a folder. It is made once, and a restart finds it.

    A cluster's nodes look for a large dependency at its own path, so there it gets no copy.
    """
    own = hashlib.sha256(os.fsencode(path)).hexdigest()[:12]  # as dependencies may be nested
    copy = search.ours / "files" / own / path.relative_to(path.anchor)
    if not copy.exists():
        if not path.exists() or (on_cluster and is_large(path)):
            return path
        partial = search.ours / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        for folder in (partial, copy.parent):
            folder.mkdir(parents=True, exist_ok=True)
        copier = shutil.copytree if path.is_dir() else shutil.copy2
        copier(path, partial / path.name)
        (partial / path.name).rename(copy)
    return copy
