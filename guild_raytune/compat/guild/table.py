"""Prints a table as Guild's own commands do."""

from collections.abc import Sequence

from guild import cli


def print_table(rows: Sequence[Sequence[str]]) -> None:
    cli.table([dict(enumerate(row)) for row in rows], list(range(len(rows[0]))))
