"""One module for each library that parses command lines. None of them imports its library."""

from guild_raytune.flags.parsers.absl import Absl
from guild_raytune.flags.parsers.argparse import Argparse
from guild_raytune.flags.parsers.base import FlagParser
from guild_raytune.flags.parsers.click import Click
from guild_raytune.flags.parsers.fire import Fire
from guild_raytune.flags.parsers.huggingface import HfArgumentParser
from guild_raytune.flags.parsers.hydra import Hydra
from guild_raytune.flags.parsers.jsonargparse import Jsonargparse
from guild_raytune.flags.parsers.typer import Typer
from guild_raytune.flags.parsers.tyro import Tyro

# Of several libraries that one file uses, the first in this order reads its command line.
ALL: tuple[FlagParser, ...] = (
    Hydra(),
    Jsonargparse(),
    HfArgumentParser(),
    Tyro(),
    Typer(),
    Absl(),
    Fire(),
    Click(),
    Argparse(),
)


def named(name: str | None) -> FlagParser:
    return next((parser for parser in ALL if parser.name == name), FlagParser())
