"""What the lines between two printed values say of the training."""

import re
from collections.abc import Iterator

from guild_raytune.core.scalars import FOLD, RANK, Counters
from guild_raytune.core.statements import Says, Statement, quoted
from guild_raytune.metrics import counters
from guild_raytune.metrics.line_parser import without_bar
from guild_raytune.metrics.numbers import Number

_HEAD, _TAIL = 1500, 2500  # characters that are kept from each end of a long stretch

_SAVES = re.compile(r"\bsav(?:e|ed|ing)\b|\bcheckpoint (?:is |was )?written", re.IGNORECASE)
_SAVES_BEST = re.compile(
    r"\b(?:sav(?:e|ed|ing)|written)\b.{0,60}(?<![a-z])best(?![a-z])|\bbest\b.{0,60}\bsav(?:e|ed|ing)\b"
    r"|(?:improved|decreased|increased).{0,60}\bsaving\b|better model found"
    r"|new best m(?:odel|ean)|\bfound (?:a )?new best(?!.*train)",
    re.IGNORECASE,
)
_SAVES_LAST = re.compile(r"\bsav(?:e|ed|ing)\b.{0,10}\b(?:final|last) model", re.IGNORECASE)
_KEEPS_BEST = re.compile(r"\b(?:restor|load|reload)\w* .{0,40}best|^shrink model", re.IGNORECASE)
_KEEPS_EPOCH = re.compile(
    r"\b(?:restor|load|reload)\w* (?:.{0,50}\bepoch\W{1,3}(\d+)|(\d+)th epoch)", re.IGNORECASE
)
_STOPS_EARLY = re.compile(
    r"early.?stop(?:ping|ped)?\b(?!.{0,12}(?:counter|patience|rounds|[=:] *(?:\d|false|none|true)))"
    r"|(?:not|n't|no) improve\w*.{0,80}\bstopping\b|\bstopping\b.{0,60}(?:not|n't|no) improve"
    r"|stop\w* early|\b(?:out of patience|patience (?:is |was )?(?:exceeded|exhausted|reached))",
    re.IGNORECASE,
)
_STAGE = re.compile(r"\b(?:stage|phase)\W{0,2}\d|\bunfreez|\bunfroz", re.IGNORECASE)
_REFIT = re.compile(
    r"\b(?:refit|retrain|re-train|train|fit)\w* .{0,30}\b(?:all|full|whole|entire)\b.{0,15}\bdata",
    re.IGNORECASE,
)
_BETWEEN_STEPS = {
    Says.KEEPS_BEST: _KEEPS_BEST,
    Says.STOPS_EARLY: _STOPS_EARLY,
    Says.KEEPS_LAST: _SAVES_LAST,
    Says.STAGE: _STAGE,
    Says.REFIT: _REFIT,
}
_ANY = re.compile(
    r"best|better|stop|sav|writ|load|restor|patience|shrink|stage|phase|unfr|data|nan|inf\b|finite"
)
_NAMES_BEST = re.compile(r"^\W*best (?:metric|model|epoch|iteration)\b.*\d", re.IGNORECASE)
_OTHER_BEST = re.compile(r"^\W*best [\w/@ -]{1,30}?[:= ] *(\d+\.\d+)", re.IGNORECASE)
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
_RUN = re.compile(r"^\W*(?:seed|split|run|repeat)\W{0,3}(\d{1,9})(?: ?/ ?\d+)?\W+$", re.IGNORECASE)
_TEST_HEADING = re.compile(r"(?<![\w/.-])test(?:ing)?(?![\w/]|\.\w)", re.IGNORECASE)
_NUMBER = re.compile(r"\d+\.\d+")
_DECIMAL = re.compile(r"\d\.\d")


class Remarks:
    """Holds the output since the last line that had the objective.

    It is searched only when the next such line comes, so a trial that prints a lot is not slowed.
    """

    def __init__(self) -> None:
        self.text = ""
        self.fold: int | None = None
        self._had_nan = self._has_value = self._named_best = self._named_other = False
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
        lines = self._last_lines(12)
        if lines and _TEST_HEADING.search(lines[-1]) and not _DECIMAL.search(lines[-1]):
            return lines[-1]
        titles = (line for line in reversed(lines) if line.rstrip().endswith(":"))
        if _TEST_HEADING.search(title := next(titles, "")):
            return title
        lines = lines[-3:]
        return next(filter(_CLOSING_HEADING.search, reversed(lines)), "")

    def epoch(self) -> Counters:
        """That of a heading such as `Epoch 3/10`."""
        for line in reversed(self._last_lines(6)):
            found = tuple(each for each in counters.read(line) if each[0] not in (FOLD, RANK))
            if counters.names(found) == [counters.EPOCH] and not _DECIMAL.search(line):
                return found
        return ()

    def take(self, line: str, label: str = "") -> tuple[list[Statement], list[Statement]]:
        """For the next line with the objective: the statements before it, and those after it.
        `label` is what that line has before the objective."""
        text, self.text = self.text, ""
        before, after = list[Statement](), list[Statement]()
        self._named_best = bool(_line_with(_NAMES_BEST, text))
        self._named_other = bool(_line_with(_OTHER_BEST, text))
        if saving := _saving(text):
            self._saves_before_value |= saving.says == Says.KEPT and not self._has_value
            (after if self._saves_before_value else before).append(saving)
        if saving := _saving(line):
            # A line of its own for each gain names the objective's best, in whatever order.
            is_notice = saving.says == Says.KEPT and not counters.progress(counters.read(label))
            after.append(saving._replace(says=Says.KEEPS_BEST) if is_notice else saving)
        if self._has_value:
            before += _between_steps(text, line)
        if run := _RUN.match(label):  # one line for each seed
            self.fold = int(run[1])
        if folds := _FOLD.findall(f"{text}\n{line}"):
            self.fold = int(folds[-1])
        self._had_nan = bool(_line_with(_NAN_LOSS, f"{text}\n{line}"))
        self._has_value = True
        return before, after

    def close(self) -> list[Statement]:
        """A line that came before the last value too says nothing of how the training ended."""
        best = "" if self._named_best else _line_with(_NAMES_BEST, self.text)
        broken = "" if self._had_nan else _line_with(_NAN_LOSS, self.text)
        tests = (line for line in self.text.split("\n") if "test" in line.lower())
        numbers = [Number.plain(found) for line in tests for found in _NUMBER.findall(line)]
        other = "" if self._named_other else _line_with(_OTHER_BEST, self.text)
        saving = None if self._has_value else _saving(self.text)
        self._has_value, self._saves_before_value = True, self._saves_before_value or bool(saving)
        statements = self.take("")[0]
        if saving and saving.says == Says.KEPT:  # the objective is logged, and not printed
            statements.append(saving._replace(says=Says.KEEPS_BEST))
        statements += [Statement(Says.TESTED, "", n.value, n.rounding) for n in numbers]
        if best:
            statements.append(Statement(Says.KEEPS_BEST, quoted(best)))
        if found := _OTHER_BEST.search(other):
            number = Number.plain(found[1])
            statements.append(Statement(Says.KEPT_BY, quoted(other), number.value, number.rounding))
        if broken and not _TEST_HEADING.search(broken.replace("_", " ")):
            statements.append(Statement(Says.DIVERGED, broken))
        return statements


def _saving(text: str) -> Statement | None:
    if line := _line_with(_SAVES_BEST, text):
        return Statement(Says.KEPT, quoted(line))
    line = _line_with(_SAVES, text)
    return Statement(Says.SAVED, quoted(line)) if line else None


def _between_steps(text: str, own_line: str) -> Iterator[Statement]:
    for says, pattern in _BETWEEN_STEPS.items():
        if line := _line_with(pattern, text):
            yield Statement(says, quoted(line))
    line = _line_with(_KEEPS_EPOCH, f"{text}\n{own_line}")
    if found := _KEEPS_EPOCH.search(line):
        yield Statement(Says.KEPT_EARLIER, quoted(line), int(found[1] or found[2]))


def _line_with(pattern: re.Pattern[str], text: str) -> str:
    if not _ANY.search(text.lower()):
        return ""
    lines = (line for line in text.split("\n") if pattern.search(line))
    return next((line.strip()[:200] for line in lines if not _DENIES.search(line)), "")
