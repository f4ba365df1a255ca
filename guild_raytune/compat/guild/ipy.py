"""`guild.ipy` takes a row's first cell as `row[0]`, which pandas 3 reads as a label."""

from types import ModuleType
from typing import Any

from guild_raytune.compat import patching


def mend(ipy: ModuleType) -> None:
    def get(pandas_own: Any, row: Any, key: Any) -> Any:
        is_position = type(key) is int and key not in row.index and "run" in row.index
        return row.iloc[key] if is_position else pandas_own(row, key)

    patching.wrap(ipy.RunsSeries, "__getitem__", get)
