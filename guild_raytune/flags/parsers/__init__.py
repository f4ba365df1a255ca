"""One module for each library that parses command lines. None of them imports its library."""

from guild_raytune.flags.parsers import (
    absl,
    argparse,
    click,
    fire,
    huggingface,
    hydra,
    jsonargparse,
    typer,
    tyro,
)
from guild_raytune.flags.parsers.base import FlagParser

ALL: tuple[FlagParser, ...] = (
    absl.Absl(),
    argparse.Argparse(),
    click.Click(),
    fire.Fire(),
    huggingface.HfArgumentParser(),
    hydra.Hydra(),
    jsonargparse.Jsonargparse(),
    typer.Typer(),
    tyro.Tyro(),
)


def named(name: str | None) -> FlagParser:
    return next((parser for parser in ALL if parser.name == name), FlagParser())
