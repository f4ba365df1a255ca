"""PyTorch reports nothing itself. But it is slow to import, and each of its ranks may print."""

import sys
from typing import Any

from guild_raytune.client import connection
from guild_raytune.compat import patching


def _init_process_group(theirs: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = theirs(*args, **kwargs)
    connection.current().state_ranks(sys.modules["torch.distributed"].get_world_size())
    return result


def _attach(distributed: Any) -> None:
    if distributed.is_available():
        patching.wrap(distributed, "init_process_group", _init_process_group)


HOOKS = {"torch.distributed": _attach}
# It imports these only once they are used, and so would again in every fork.
PRELOAD = {
    "torch": ("torch._dynamo", "torch.profiler._cupti_monitor", "torch.utils.serialization.config")
}
