"""Sets a value in JSON text, and changes no other character. Scripts read JSON as YAML too."""

import json
import math
import re
from typing import Any

from guild_raytune.flags import yaml_text

_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def with_value(text: str, location: yaml_text.Location, value: Any) -> str:
    start = _skip(text, 0)
    for key in location:
        start = _starts(text, start)[key]
    return text[:start] + _written(value) + text[_DECODER.raw_decode(text, start)[1] :]


def _skip(text: str, place: int) -> int:
    gap = _GAP.match(text, place)
    return gap.end() if gap else place


def _starts(text: str, opening: int) -> dict[Any, int]:
    """Where each value begins, in the object or the array that opens there."""
    starts: dict[Any, int] = {}
    place = _skip(text, opening + 1)
    while text[place] not in "]}":
        key = len(starts)
        if text[opening] == "{":
            key, place = _DECODER.raw_decode(text, place)
            place = _skip(text, place)
        starts[key] = place
        place = _skip(text, _DECODER.raw_decode(text, place)[1])
    return starts


def _written(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, float) and math.isfinite(value):
        return yaml_text.written(value)  # to PyYAML, JSON's own 1e-05 is text
    return json.dumps(value, ensure_ascii=False)
