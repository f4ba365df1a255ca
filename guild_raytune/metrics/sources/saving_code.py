"""Reads in a script's source by which metric it keeps its best model, in case it does not say.

That is an `if` which only compares a value with the best so far, and then saves or copies.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from guild_raytune.core import metric_names
from guild_raytune.core.source import Module

_KEEPS = re.compile(r"(?i)save|dump|deepcopy|clone|get_weights|copyfile|checkpoint")
_HOLDS = re.compile(r"(?i)copy|clone|restor|load_?(state|weight|param|model|check)|[gs]et_weights")
_RECORD = re.compile(  # the name of a file that holds no model
    r"(?i)(metric|result|history|pred|prob|score|config)\w*\.(json|npy|npz|pkl|pickle|txt|ya?ml)$"
    r"|\.(png|jpe?g|svg|pdf|csv)$"
)
_PLACE = re.compile(r"\{(?::[^{}]*)?\}|%[-\d.]*[a-z]")
_VALIDATION = ("val", "eval", "dev")
_SHORT = {"acc": "accuracy", "err": "error", "ppl": "perplexity"}


@dataclass(frozen=True)
class Keeping:
    variable: str  # the last name in the value that it compares
    labels: tuple[str, ...]  # the texts that stand right before that value where it is logged
    maximizes: bool
    evidence: str

    def is_by(self, metric: str) -> bool:
        """Whether the value is logged under that name, or is named like it."""
        words = metric_names.words(metric)
        for label in map(metric_names.words, self.labels):
            before = " ".join(label[: -len(words)][-1:])
            if label[-len(words) :] == words and not metric_names.split_of(before):
                return True
        if {metric_names.TRAIN, metric_names.TEST} & {*map(metric_names.split_of, self.labels)}:
            return False
        is_validation = metric_names.split_of(metric) == metric_names.VALIDATION
        unsaid = _VALIDATION if is_validation else ()
        own, wanted = (
            [_SHORT.get(word, word) for word in each if word not in unsaid]
            for each in (metric_names.words(self.variable), words)
        )
        return own == wanted


@dataclass(frozen=True)
class SavingCode:
    keepings: tuple[Keeping, ...] = ()
    copies_weights: bool = False  # or loads them
    forgets_best: bool = False  # it follows its best value by itself, but holds no such model


def find(modules: Iterable[Module]) -> SavingCode:
    found, modules = [], list(modules)
    used = {part for module in modules for name in module.names for part in name.split(".")}
    for module in modules:
        for compare in (each for test in _tests(module, used) for each in _alternatives(test)):
            if gain := _gain(compare):
                value, maximizes = gain
                variable = re.findall(r"[\w/]+", f"_ {value.removesuffix('.item()')}")[-1]
                evidence = f"{module.path.name} keeps its model if '{ast.unparse(compare)[:80]}'"
                found.append(Keeping(variable, _labels(module, value), maximizes, evidence))
    nodes = [node for module in modules for node in module.nodes]
    copies = any(isinstance(node, ast.Call) and _HOLDS.search(_callee(node)) for node in nodes)
    return SavingCode(tuple(found), copies, not (found or copies) and _holds_only_numbers(nodes))


def _holds_only_numbers(nodes: list[ast.AST]) -> bool:
    """Whether it looks for gains, and all that it calls best or stores at a gain is a number."""
    gains = [node for node in nodes if isinstance(node, ast.Compare) and _gain(node)]
    compared = {_name(each) for gain in gains for each in ast.walk(gain)}
    stored = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store))
    held = {name for name in map(_name, stored) if "best" in name.lower()}
    for node in nodes:
        if isinstance(node, ast.If) and any(each in gains for each in ast.walk(node.test)):
            values = (each.value for each in ast.walk(node) if isinstance(each, ast.Assign))
            held |= {n.id for value in values for n in ast.walk(value) if isinstance(n, ast.Name)}
    return bool(gains) and all(map(_is_number, held - compared))


def _name(node: ast.AST) -> str:
    return ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) else ""


def _is_number(name: str) -> bool:
    is_count = bool({"epoch", "step", "iter", "iteration"} & {*metric_names.words(name)[-1:]})
    return is_count or metric_names.is_higher_better(name) is not None


def _labels(module: Module, value: str) -> tuple[str, ...]:
    text = "\n".join([ast.unparse(module.tree), *map(_as_f_string, module.nodes)])
    before = r"(?<=['\",|}])([\w/ @-]{1,60}?)[\s'\":=,{%]+(?:float\()?"
    return tuple(re.findall(rf"{before}{re.escape(value)}(?![\w\[])", text))


def _as_f_string(node: ast.AST) -> str:
    """For a text that is filled in by `format` or with `%`. Otherwise empty."""
    match node:
        case ast.Call(ast.Attribute(ast.Constant(str() as text), "format"), values):
            pass
        case ast.Call(args=[ast.Constant(str() as text), *values]) if "%" in text:
            pass  # as in `logging.info`
        case ast.BinOp(ast.Constant(str() as text), ast.Mod(), right):
            values = getattr(right, "elts", [right])
        case _:
            return ""
    pieces = zip(_PLACE.split(text), map(ast.unparse, values), strict=False)
    return "'" + "".join(f"{before}{{{value}}}" for before, value in pieces)


def _tests(module: Module, used: set[str]) -> Iterator[ast.expr]:
    """Those after which it always saves, in a way that no other line does."""
    calls = [n for n in module.nodes if isinstance(n, ast.Call) and _KEEPS.search(_callee(n))]
    running = (top for top in module.tree.body if _may_run(top, used))
    for node in (node for top in running for node in ast.walk(top)):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "is_best":
            yield node.value
        elif isinstance(node, ast.If):
            always = (each for each in node.body if not isinstance(each, ast.If))
            sure = {n for each in always if not _writes_a_record(each) for n in ast.walk(each)}
            later = {ast.unparse(c) for c in calls if c.lineno > (node.end_lineno or 0)}
            if any(call in sure and ast.unparse(call) not in later for call in calls):
                yield node.test


def _writes_a_record(statement: ast.stmt) -> bool:
    texts = (node.value for node in ast.walk(statement) if isinstance(node, ast.Constant))
    return any(isinstance(text, str) and _RECORD.search(text) for text in texts)


def _may_run(statement: ast.stmt, used: set[str]) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name in used or bool(statement.decorator_list)
    return True


def _callee(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _alternatives(test: ast.expr) -> list[ast.Compare]:
    """After an `and`, it is not known at which gains it saves."""
    is_or = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or)
    parts = vars(test)["values"] if is_or else [test]
    return [part for part in parts if isinstance(part, ast.Compare)]


def _gain(compare: ast.Compare) -> tuple[str, bool] | None:
    """What it compares with the best so far, and whether it wants that higher."""
    higher, lower = ast.unparse(compare.left), ast.unparse(compare.comparators[0])
    if found := re.fullmatch(r"(?:np\.)?(min|max)\([^,]+\)", lower):  # of all values so far
        is_gain = isinstance(compare.ops[0], ast.Eq | (ast.GtE if found[1] == "max" else ast.LtE))
        if is_gain:
            return higher, found[1] == "max"
    if isinstance(compare.ops[0], ast.Lt | ast.LtE):
        higher, lower = lower, higher
    elif not isinstance(compare.ops[0], ast.Gt | ast.GtE):
        return None
    if {"best", "max", "highest"} & {*metric_names.words(lower)} and "best" not in higher.lower():
        return higher, True
    if {"best", "min", "lowest"} & {*metric_names.words(higher)} and "best" not in lower.lower():
        return lower, False
    return None
