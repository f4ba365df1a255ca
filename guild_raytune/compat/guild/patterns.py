"""An operation's `output-scalars`, matched as Guild matches them."""

from typing import Any

from guild import summary

NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?)\b)"


class OutputPatterns:
    def __init__(self, config: list[Any]) -> None:
        self._patterns = summary._init_patterns([_widen(item) for item in config])

    def match(self, line: str) -> dict[str, float]:
        return summary._match_line(line, self._patterns)


def _widen(item: Any) -> Any:
    r"""Guild's `\value` misses `nan`, `inf` and `1e+20`, and so hides a trial that diverged."""
    if isinstance(item, dict):
        return {name: _widen(pattern) for name, pattern in item.items()}
    return item.replace(r"\value", NUMBER) if isinstance(item, str) else item


def are_guilds_own(patterns: list[Any]) -> bool:
    """Guild gives these to any script that imports Keras, and the user has not asked for them."""
    from guild.plugins.keras import KERAS_OUTPUT_SCALARS

    return bool(patterns == KERAS_OUTPUT_SCALARS)
