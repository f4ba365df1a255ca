"""Says that a metric's name fits several series, and offers a name for each."""

from guild_raytune.core.metric_names import SPLIT_WORDS, words
from guild_raytune.metrics.readings import Reading

OWN_PATTERN = "give the operation a pattern in 'output-scalars'"


def message(metric: str, names: list[str], lines: list[str]) -> str:
    shown = "".join(f"\n    | {line[:300]}" for line in dict.fromkeys(lines) if line)
    if not names:
        return (
            f"'{metric}' is printed in two kinds of line. Name them apart, or {OWN_PATTERN}.{shown}"
        )
    other = "" if len(names) > 1 else " or the other line"
    return (
        f"the objective '{metric}' could mean {' or '.join(names)}{other}. Name one with "
        f"--minimize or --maximize, or {OWN_PATTERN}.{shown}"
    )


def between_wordings(metric: str, *readings: Reading) -> str:
    """Each is named by a word that the other's line lacks."""
    names = []
    for one, other in (readings, readings[::-1]):
        lacking = {*words(other.wording), *SPLIT_WORDS}
        own = next((word for word in words(one.wording) if word not in lacking), None)
        if own and one.pair and one.pair.matches(name := f"{own}/{one.pair.name}"):
            names.append(name)
    return message(metric, names, [each.line for each in readings])
