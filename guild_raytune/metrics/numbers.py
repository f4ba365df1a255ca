"""Reads the number that a script printed at some place in a line: whole, or not at all."""

import re
from typing import NamedTuple

# What torch, NumPy, JAX and TensorFlow print around a single value.
_WRAPPER = (
    r"(?:(?:tensor|[aA]rray|DeviceArray|tf\.Tensor|(?:np|numpy)\.\w+)\("
    r"|<tf\.Tensor: [^>]{0,80}?numpy=(?:array\()?)?"
)
_DIGITS = r"\d+(?:[,_'\u00a0\u202f]\d+)*"
_BODY = rf"(?:{_DIGITS}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?)\b"
VALUE = rf"{_WRAPPER}(?P<brackets>\[*) ?(?P<number>[-+\u2212]?(?:{_BODY}))"

_GROUPED = re.compile(r"\D?[1-9]\d{0,2}(?:([,_'\u00a0\u202f])\d{3})(?:\1\d{3})*(?:\.\d*)?")
_FRACTION = re.compile(r" ?/ ?(\d{1,3}(?:,\d{3})+|\d+(?:\.\d+)?)(?![\w/]|[.,]\d)")
_AMBIGUOUS_TAIL = re.compile(r",\d|[kKMBG]\b| ?[x\u00d7*] ?10\b")
_SPACED_THOUSANDS = re.compile(r"(?: \d{3})+(?:[.,]\d|\s*$)")
_OTHER_TAIL = re.compile(r"\w|[.:/-]\d|/\w| ?(?:--?>|\u2192) ?[-+]?\d")


class Number(NamedTuple):
    value: float
    decimals: int | None  # to which it was rounded, if that shows
    end: int  # in the line

    @classmethod
    def plain(cls, text: str) -> "Number":
        """For a text that `float` reads."""
        return cls(float(text), _decimals(text), 0)

    @property
    def rounding(self) -> float:
        return 0 if self.decimals is None else 0.5001 * 10.0**-self.decimals


class AmbiguousError(ValueError):
    """Its text is what could be read in more than one way."""


def read(found: re.Match[str]) -> Number | None:
    """`found` holds a match of VALUE. None if that is part of a date, a list or the like."""
    line, text, end = found.string, found["number"], found.end("number")
    if found["brackets"] and not line[end : end + 8].lstrip().startswith("]"):
        return None
    fraction = _FRACTION.match(line, end)
    value = _value(text, line, is_count=bool(fraction))
    is_whole = text.lstrip("+-").replace(",", "").isdecimal()
    if fraction:
        whole = float(fraction[1].replace(",", ""))
        if "." not in fraction[1] and is_whole and 0 <= value <= whole > 0:
            return Number(value / whole, None, fraction.end())
        raise AmbiguousError(line[found.start("number") : fraction.end()])
    is_short = is_whole and len(text) <= 3
    if _AMBIGUOUS_TAIL.match(line, end) or (is_short and _SPACED_THOUSANDS.match(line, end)):
        raise AmbiguousError(re.sub(r"(?<!\d) .*| (?!\d).*", "", line[found.start("number") :]))
    if _OTHER_TAIL.match(line, end):
        return None
    return Number(value, _decimals(text), end)


def _decimals(text: str) -> int | None:
    decimals = text.partition(".")[2]
    return len(decimals) if decimals.isdecimal() else None


def _value(text: str, line: str, is_count: bool) -> float:
    try:
        return float(text)
    except ValueError:
        signed = text.replace("\u2212", "-")
    grouped = _GROUPED.fullmatch(signed)
    if not grouped and re.search(r"[,'\u00a0\u202f]", signed):
        raise AmbiguousError(text)
    # 1,875 may have a decimal comma, unless the line shows that its decimals have a point.
    if grouped and signed.count(",") == 1 and not (is_count or re.search(r"\d\.\d", line)):
        raise AmbiguousError(text)
    return float(re.sub(r"[,'\u00a0\u202f]", "", signed))
