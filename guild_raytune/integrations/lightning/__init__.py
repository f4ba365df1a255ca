"""Reports from any Lightning Trainer, and the trainer behind `raytune:train`.

It needs no `HOOKS`, since Lightning has entry points for this.
"""

from guild_raytune.integrations import torch as _torch

DEFAULT_EPOCHS = 10

_MODULES = (*_torch.PRELOAD["torch"], "torch.utils.tensorboard", "omegaconf", f"{__name__}.attach")
PRELOAD = {"pytorch_lightning": _MODULES, "lightning": _MODULES}
