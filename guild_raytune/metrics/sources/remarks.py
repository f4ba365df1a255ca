"""What the lines between two printed values say of the training."""

import re

from guild_raytune.core.scalars import Counters
from guild_raytune.core.statements import Says, Statement, quoted
from guild_raytune.metrics import counters
from guild_raytune.metrics.line_parser import without_bar

_HEAD, _TAIL = 1500, 2500  # characters that are kept from each end of a long stretch

_SAVES_BEST = re.compile(
    r"\bsav(?:e|ed|ing)\b.{0,30}\bbest\b|\bbest\b.{0,60}\bsav(?:e|ed|ing)\b|better model found"
    r"|(?:improved|decreased|increased).{0,60}\bsaving\b|new best mean reward",
    re.IGNORECASE,
)
_KEEPS_BEST = re.compile(
    r"early.?stop(?:ping|ped)?\b(?!.{0,12}(?:counter|patience|rounds|[=:] *(?:\d|false|none|true)))"
    r"|stop\w* early|\b(?:restor|load|reload)\w* .{0,40}\bbest\b|^shrink model"
    r"|(?:not|n't|no) improve\w*.{0,80}\bstopping\b|\bstopping\b.{0,60}(?:not|n't|no) improve"
    r"|\b(?:out of patience|patience (?:is |was )?(?:exceeded|exhausted|reached))",
    re.IGNORECASE,
)
_NAMES_BEST = re.compile(r"^\W*best (?:metric|model|epoch|iteration)\b.*\d", re.IGNORECASE)
_DENIES = re.compile(r"\b(?:not|no|without) (?:\w+ )?(?:sav|best|early)|not meet", re.IGNORECASE)
_NAN_LOSS = re.compile(
    r"""loss\w*["']?(?:\W{1,4}| (?:is|was|became) )"""
    r"(?:tensor\()?(?:nan|inf|not finite|non-?finite)\b"
    r"|\b(?:nan|non-?finite) (?:\w+ )?loss",
    re.IGNORECASE,
)
_FOLD = re.compile(r"(?<![\w-])(?<!best )fold[\W_]{0,4}(\d{1,6})\b(?!\.\d)", re.IGNORECASE)
_CLOSING_HEADING = re.compile(
    r"best iteration is|\b(?:validat|evaluat|load|restor)\w* .*\bbest\b"
    r"|\bfinal (?:result|evaluation|metric|validation)|^\W*(?:cv|oof|all (?:runs|folds))\W*$",
    re.IGNORECASE,
)
_TEST_HEADING = re.compile(r"(?<![\w/.-])test(?:ing)?(?![\w/]|\.\w)", re.IGNORECASE)
_DECIMAL = re.compile(r"\d\.\d")


class Remarks:
    """Holds the output since the last line that had the objective.

    It is searched only when the next such line comes, so a trial that prints a lot is not slowed.
    """

    def __init__(self) -> None:
        self.text = ""
        self.fold: int | None = None
        self._had_nan = self._has_value = self._named_best = False
        self._saves_before_value = False  # as Keras does, whose callbacks print first

    def add(self, text: str, start: int, end: int) -> None:
        if end - start > _HEAD + _TAIL:
            self.text += f"{text[start : start + _HEAD]}\n{text[end - _TAIL : end]}"
        else:
            self.text += text[start:end]
        if len(self.text) > _HEAD + _TAIL:
            self.text = f"{self.text[:_HEAD]}\n{self.text[-_TAIL:]}"

    def _last_lines(self, count: int) -> list[str]:
        lines = (line for line in self.text.split("\n")[-40:] if re.search(r"[^\W\d]{2}", line))
        return [line for line in lines if without_bar(line).strip()][-count:]

    def heading(self) -> str:
        """A line that announces a test, or an evaluation after training."""
        lines = self._last_lines(3)
        if lines and _TEST_HEADING.search(lines[-1]) and not _DECIMAL.search(lines[-1]):
            return lines[-1]
        return next(filter(_CLOSING_HEADING.search, reversed(lines)), "")

    def epoch(self) -> Counters:
        """That of a heading such as `Epoch 3/10`."""
        for line in reversed(self._last_lines(6)):
            found = counters.progress(counters.read(line))
            if counters.names(found) == [counters.EPOCH] and not _DECIMAL.search(line):
                return found
        return ()

    def take(self, line: str) -> tuple[list[Statement], list[Statement]]:
        """For the next line with the objective: the statements before it, and those after it."""
        text, self.text = self.text, ""
        before, after = list[Statement](), list[Statement]()
        if self._has_value and (stop := _line_with(_KEEPS_BEST, text)):
            before.append(Statement(Says.KEEPS_BEST, quoted(stop)))
        self._named_best = bool(_line_with(_NAMES_BEST, text))
        if saving := _line_with(_SAVES_BEST, text):
            self._saves_before_value |= not self._has_value
            kept = after if self._saves_before_value else before
            kept.append(Statement(Says.KEPT, quoted(saving)))
        if saving := _line_with(_SAVES_BEST, line):
            after.append(Statement(Says.KEPT, quoted(saving)))
        if folds := _FOLD.findall(f"{text}\n{line}"):
            self.fold = int(folds[-1])
        self._had_nan = bool(_line_with(_NAN_LOSS, f"{text}\n{line}"))
        self._has_value = True
        return before, after

    def close(self) -> list[Statement]:
        """A line that came before the last value too says nothing of how the training ended."""
        best = "" if self._named_best else _line_with(_NAMES_BEST, self.text)
        broken = "" if self._had_nan else _line_with(_NAN_LOSS, self.text)
        statements = self.take("")[0]
        if best:
            statements.append(Statement(Says.KEEPS_BEST, quoted(best)))
        if broken and not _TEST_HEADING.search(broken.replace("_", " ")):
            statements.append(Statement(Says.DIVERGED, broken))
        return statements


def _line_with(pattern: re.Pattern[str], text: str) -> str:
    if not re.search(r"best|better|stop|sav|patience|shrink|nan|inf\b|finite", text.lower()):
        return ""
    lines = (line for line in text.split("\n") if pattern.search(line))
    return next((line.strip()[:200] for line in lines if not _DENIES.search(line)), "")
