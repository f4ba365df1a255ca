"""The Trainer's settings for a number of DDP processes on one machine."""

import os
import uuid
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.distributed import FileStore  # type: ignore[attr-defined]

from guild_raytune.core.files import own_folder

_STORE = "GUILD_RAYTUNE_STORE"  # the first rank names it for those that it starts


def settings(package: ModuleType, count: int) -> dict[str, Any]:
    if count == 1:
        return {}
    strategies = import_module(f"{package.__name__}.strategies")

    class FileStoreDDP(strategies.DDPStrategy):  # type: ignore[name-defined]
        """DDP's own rendezvous listens on every interface, and needs a port."""

        def setup_distributed(self) -> None:
            self.set_world_ranks()
            torch.distributed.init_process_group(
                self._get_process_group_backend(),
                store=FileStore(os.environ[_STORE], self.world_size),
                rank=self.global_rank,
                world_size=self.world_size,
            )
            super().setup_distributed()

    folder = own_folder(Path(os.environ["RUN_DIR"]))
    folder.mkdir(exist_ok=True)
    os.environ.setdefault(_STORE, str(folder / f"ddp-{uuid.uuid4().hex}"))
    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ.setdefault(name, "lo")
    # Under SLURM's variables, Lightning would wait for `srun` to start the other ranks.
    environments = import_module(f"{package.__name__}.plugins.environments")
    strategy = FileStoreDDP(cluster_environment=environments.LightningEnvironment())
    return {"strategy": strategy, "devices": count}
