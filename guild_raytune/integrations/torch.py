"""PyTorch reports nothing itself. But it is slow to import, each of its ranks may print, and what
it saves shows which model a script keeps."""

import sys
from typing import Any

from guild_raytune.client import connection, torch_weights
from guild_raytune.compat import patching


def _init_process_group(theirs: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = theirs(*args, **kwargs)
    connection.current().state_ranks(sys.modules["torch.distributed"].get_world_size())
    return result


def _attach(distributed: Any) -> None:
    if distributed.is_available():
        patching.wrap(distributed, "init_process_group", _init_process_group)


def _save(theirs: Any, /, *args: Any, **kwargs: Any) -> Any:
    """torch and safetensors both take the content, and then the file."""
    file = args[1] if len(args) > 1 else kwargs.get("f", kwargs.get("filename"))
    torch_weights.note_saving(args[0] if args else kwargs.get("obj", kwargs.get("tensors")), file)
    return theirs(*args, **kwargs)


def _follow_weights(torch: Any) -> None:
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)  # since 2.3

    def is_capturing() -> bool:
        """To read a weight would then spoil the CUDA graph."""
        return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()

    def eval_mode(theirs: Any, model: Any) -> Any:
        if not (is_compiling() or is_capturing()):
            torch_weights.note_evaluation(model)
        return theirs(model)

    patching.wrap(torch.nn.Module, "eval", eval_mode)
    patching.wrap(torch.serialization, "save", _save)
    torch.save = torch.serialization.save  # to be pickled, both names must be one function


HOOKS = {
    "torch": _follow_weights,
    "torch.distributed": _attach,
    "safetensors.torch": lambda module: patching.wrap(module, "save_file", _save),
}
# It imports these only once they are used, and so would again in every fork.
PRELOAD = {
    "torch": ("torch._dynamo", "torch.profiler._cupti_monitor", "torch.utils.serialization.config")
}
