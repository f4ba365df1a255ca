"""Hugging Face Transformers."""

from typing import Any, ClassVar

from guild_raytune.core.flag_parser import FlagParser
from guild_raytune.core.source import Module
from guild_raytune.integrations import torch


class HfArgumentParser(FlagParser):
    name, title = "huggingface", "HfArgumentParser"
    priority = 6
    # Its booleans take these words, and so `save_strategy=no`, which Guild reads as one, works too.
    words: ClassVar = {True: "yes", False: "no"}
    unknown_flag = "not used by the HfArgumentParser"

    def is_used_by(self, module: Module) -> bool:
        return any(name.endswith((".HfArgumentParser", ".TrlParser")) for name in module.names)


def _attach(module: Any) -> None:
    from guild_raytune.integrations.huggingface import trainer

    trainer.attach(module)


FLAG_PARSER = HfArgumentParser()
HOOKS = {"transformers.trainer": _attach}
PRELOAD = {"transformers": (*torch.PRELOAD["torch"], "transformers.trainer")}
