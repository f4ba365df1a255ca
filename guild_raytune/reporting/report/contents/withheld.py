"""Says what a report masked or left out: names and places, and never a value."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from guild_raytune.reporting import formatting
from guild_raytune.reporting.report.contents.masking import Masker

_MOST = 20


def sentences(masker: Masker, left_out: Mapping[str, str]) -> Iterator[str]:
    def listed(names: Collection[str]) -> str:
        shown = ", ".join(formatting.printable(masker.name(n)) for n in sorted(names)[:_MOST])
        return f"{shown} and {len(names) - _MOST:,} more" if len(names) > _MOST else shown

    for place, names in sorted(masker.masked.items()):
        yield f"Masked in {listed([place])}: {listed(names)}"
    by_reason = defaultdict(list)
    for place, reason in left_out.items():
        by_reason[reason].append(place)
    for reason, places in sorted(by_reason.items()):
        yield f"Left out ({reason}): {listed(places)}"
