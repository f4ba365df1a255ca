"""The option `where`: comparisons between flags that a configuration must meet before it runs.

Python's parser reads the text, and nothing of it is run. Numbers are exact, so 0.1 + 0.2 is 0.3.
"""

import ast
import functools
import math
import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean
from guild_raytune.core.values import Flags

MOST_CHARACTERS = 400

Formula = Callable[[Flags], Any]

_EXAMPLE = "Write comparisons of flags, such as where='dim%heads==0,warmup<steps'."
_CONSTANTS = {"true": True, "yes": True, "false": False, "no": False, "null": None, "none": None}
_NAME = r"[^\W\d][\w.]*"
_KEYWORDS = ("and", "or", "not", "in")
_ARITHMETIC: dict[type, Callable[[Fraction, Fraction], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: float(f"{float(base) ** float(power):.15g}"),  # to bound its size
}
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda value, values: value in values,
    ast.NotIn: lambda value, values: value not in values,
}


@dataclass(frozen=True)
class Where:
    text: str
    names: set[str]  # of its flags
    formula: Formula
    defaults: Flags  # of the script's flags that trials do not get

    @classmethod
    def parse(
        cls, text: str, flags: Collection[str], words: Collection[str], defaults: Flags
    ) -> "Where":
        """`words` are the values of those flags that are text."""
        parser = _Parser(text, [*flags, *defaults], words)
        formula = parser.formula()
        return cls(text, parser.names, formula, defaults)

    def holds_for(self, flags: Flags) -> bool:
        flags = self.defaults | flags
        try:
            return self.formula(flags) is not False
        except ArithmeticError:
            return False
        except (TypeError, ValueError):
            shown = " ".join(f"{name}={flags[name]!r}" for name in sorted(self.names & {*flags}))
            raise UsageError(
                f"where cannot calculate with {shown}. Test for a value that is no number "
                "first, as in 'depth==null or depth<8'."
            ) from None


class _Parser:
    """A test gives None if it names a flag that the trial lacks, as under `when`."""

    def __init__(self, text: str, flags: list[str], words: Collection[str]) -> None:
        self._text, self._flags, self._words = text, flags, words
        self._spelt: list[str] = []
        self.names: set[str] = set()

    def formula(self) -> Formula:
        try:
            tree = ast.parse(self._with_placeholders().strip() + ",", mode="eval").body
        except (SyntaxError, ValueError, MemoryError):
            hint = " Equality is ==." if re.search("(?<![<>=!])=(?!=)", self._text) else ""
            raise UsageError(f"where cannot read '{self._text}'.{hint} {_EXAMPLE}") from None
        parts = tree.elts if isinstance(tree, ast.Tuple) else [tree]
        formula = self._test(ast.BoolOp(ast.And(), parts))
        if not self.names:
            raise UsageError(f"where='{self._text}' names no flag. {_EXAMPLE}")
        return formula

    def _with_placeholders(self) -> str:
        """Names such as `batch-size`, `model.dim` and `lambda` are no Python."""
        known = sorted({*self._flags, *self._words}, key=len, reverse=True)
        names = [re.escape(name) for name in known if re.fullmatch(r"[^\W\d][\w./-]*", name)]
        choices = "|".join([*names, _NAME])
        token = rf"""'[^']*'|"[^"]*"|(?<![\w.])(?:{choices})(?![\w.])"""

        def placeholder(match: re.Match[str]) -> str:
            if match[0] in _KEYWORDS:
                return match[0]
            self._spelt.append(match[0])
            return f" _{len(self._spelt) - 1} "

        return re.sub(token, placeholder, " ".join(self._text.split()).rstrip(","))

    def _test(self, node: ast.expr) -> Formula:
        match node:
            case ast.BoolOp(op, values):
                tests = [self._test(each) for each in values]
                return functools.partial(_combined, tests, isinstance(op, ast.Or))
            case ast.UnaryOp(ast.Not(), operand):
                test = self._test(operand)
                return lambda flags: {True: False, False: True}.get(test(flags))
            case ast.Compare(left, ops, others) if all(type(op) in _COMPARISONS for op in ops):
                terms = [self._term(left), *map(self._compared, ops, others)]
                links = list(zip(ops, terms, terms[1:], strict=False))
                return _if_known(
                    lambda flags: all(
                        _COMPARISONS[type(op)](a(flags), b(flags)) for op, a, b in links
                    )
                )
            case ast.Name():
                return _if_known(self._term(node))
        raise UsageError(f"a part of where='{self._text}' is no comparison. {_EXAMPLE}")

    def _compared(self, op: ast.cmpop, node: ast.expr) -> Formula:
        if not isinstance(op, ast.In | ast.NotIn):
            return self._term(node)
        listed = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
        terms = [self._term(each) for each in listed]
        return lambda flags: [term(flags) for term in terms]

    def _term(self, node: ast.expr) -> Formula:
        match node:
            case ast.Name(name) if re.fullmatch(r"_\d+", name):
                return self._named(self._spelt[int(name[1:])])
            case ast.Constant(int() | float() as number):
                return lambda _flags: _exact(number)
            case ast.UnaryOp(ast.USub(), operand):
                term = self._term(operand)
                return lambda flags: -term(flags)
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                a, b, apply = self._term(left), self._term(right), _ARITHMETIC[type(op)]
                return lambda flags: _exact(apply(_number(a(flags)), _number(b(flags))))
        raise UsageError(
            f"where='{self._text}' has more than flags, values and + - * / // % **. {_EXAMPLE}"
        )

    def _named(self, name: str) -> Formula:
        if name in self._flags:
            self.names.add(name)
            return lambda flags: _exact(flags[name])
        word = name[1:-1] if name[0] in "'\"" else name
        if word in self._words:
            return lambda _flags: word
        if name.lower() in _CONSTANTS:
            return lambda _flags: _CONSTANTS[name.lower()]
        raise UsageError(
            f"where names '{word}', which is neither a flag of this search nor a value of one."
            f"{did_you_mean(word, [*self._flags, *self._words])} The flags are: "
            f"{', '.join(sorted(self._flags))}. To name another, give it a value."
        )


def _if_known(test: Formula) -> Formula:
    def decide(flags: Flags) -> bool | None:
        try:
            return bool(test(flags))
        except KeyError:
            return None

    return decide


def _combined(tests: list[Formula], deciding: bool, flags: Flags) -> bool | None:
    """One true test decides an `or`, and one false test an `and`."""
    outcome: bool | None = not deciding
    for test in tests:
        if (found := test(flags)) is deciding:
            return deciding
        if found is None:
            outcome = None
    return outcome


def _exact(value: Any) -> Any:
    if isinstance(value, float) and math.isfinite(value):
        return Fraction(repr(value))
    return value


def _number(value: Any) -> Fraction:
    """Python would also multiply a text or a list."""
    if not isinstance(value, int | float | Fraction):
        raise TypeError(value)
    return Fraction(value)
