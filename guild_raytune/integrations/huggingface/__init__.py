"""Hugging Face Transformers."""

from typing import Any

from guild_raytune.integrations import torch


def _attach(module: Any) -> None:
    from guild_raytune.integrations.huggingface import trainer

    trainer.attach(module)


HOOKS = {"transformers.trainer": _attach}
PRELOAD = {"transformers": (*torch.PRELOAD["torch"], "transformers.trainer")}
