"""Hugging Face's parser, which makes options of the fields of dataclasses."""

from typing import ClassVar

from guild_raytune.flags.parsers.base import FlagParser


class HfArgumentParser(FlagParser):
    name, title = "huggingface", "HfArgumentParser"
    used_name = r".*\.(HfArgumentParser|TrlParser)"
    # Its booleans take these words, and so `save_strategy=no`, which Guild reads as one, works too.
    words: ClassVar = {True: "yes", False: "no"}
    unknown_flag = "not used by the HfArgumentParser"
