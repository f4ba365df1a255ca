"""Runs at each hop, and prints what that process has. `plain` is a script with no protection."""

import json
import multiprocessing
import os
import re
import sys
from pathlib import Path
from typing import Any

from guild_raytune.core import privacy
from guild_raytune.resources import cpus

MARK = "raytune-hop "


def look(hop: str) -> dict[str, Any]:
    torch = sys.modules.get("torch")
    maps = Path("/proc/self/maps").read_text(errors="replace")
    return {
        "name": hop,
        "mask": cpus.current_mask(),
        "threads": torch.get_num_threads() if torch else None,
        "runtimes": sorted(set(re.findall(r"/\S*/lib(?:g|i)?omp[^/\s]*\.so[^/\s]*", maps))),
        "env": privacy.public(os.environ),
    }


def _show(found: dict[str, Any]) -> None:
    print(MARK + json.dumps(found), flush=True)


def _look_with_torch(hop: str) -> dict[str, Any]:
    import torch

    torch.set_num_threads(torch.get_num_threads())  # OpenMP may bind only at its first call
    torch.ones(8).sum()
    return look(hop)


def _plain(scratch: Path) -> None:
    _show(_look_with_torch("after import torch"))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: _show(_look_with_torch("a forked child"))
    )
    child.start()
    child.join()

    from guild_raytune.compat.ray import local_ray

    local_ray.make_private()
    local_ray.start(1, 0, scratch)
    import ray

    task: Any = ray.remote(_look_with_torch)
    _show(ray.get(task.remote("a plain Ray worker"), timeout=120))


def _in_loader(_batch: object) -> dict[str, Any]:
    return _look_with_torch("its DataLoader worker")


def _trial() -> None:
    _show(_look_with_torch("our trial"))
    from torch.utils.data import DataLoader

    items: Any = [0]
    _show(next(iter(DataLoader(items, num_workers=1, collate_fn=_in_loader))))


if __name__ == "__main__":
    if sys.argv[1] == "plain":
        _plain(Path(sys.argv[2]))
    else:
        _trial()
