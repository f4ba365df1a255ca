"""Reads in a script's source that it keeps its best model, for a script that prints no such line.

That is an `if` which compares the objective with the best so far, and then saves or copies.
"""

import ast
import re
from collections.abc import Iterable, Iterator

from guild_raytune.core import metric_names
from guild_raytune.core.objective import Objective
from guild_raytune.core.source import Module

_KEEPS = re.compile(r"(?i)save|dump|deepcopy|state_dict|get_weights|copyfile|checkpoint")
_VALIDATION = ("val", "eval", "dev")
_SHORT = {"acc": "accuracy", "err": "error", "ppl": "perplexity"}


def keeps_best(modules: Iterable[Module], objective: Objective) -> str:
    """The evidence, if it does."""
    for module in modules:
        for test in _tests_before_keeping(module):
            for compare in (node for node in ast.walk(test) if isinstance(node, ast.Compare)):
                value = _gaining_value(compare, objective)
                if value and _is_objective(value, objective.name, module):
                    return f"{module.path.name} keeps its model if '{ast.unparse(compare)[:80]}'"
    return ""


def _tests_before_keeping(module: Module) -> Iterator[ast.expr]:
    for node in module.nodes:
        if isinstance(node, ast.If):
            calls = (n for each in node.body for n in ast.walk(each) if isinstance(n, ast.Call))
            is_negated = isinstance(node.test, ast.UnaryOp)
            if not is_negated and any(_KEEPS.search(ast.unparse(call.func)) for call in calls):
                yield node.test
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "is_best":
            yield node.value


def _gaining_value(compare: ast.Compare, objective: Objective) -> str | None:
    """What it compares with the best so far, if it asks for a gain in the objective's direction."""
    left, right = ast.unparse(compare.left), ast.unparse(compare.comparators[0])
    if isinstance(compare.ops[0], ast.Lt | ast.LtE):
        left, right = right, left
    elif not isinstance(compare.ops[0], ast.Gt | ast.GtE):
        return None
    value, best = (left, right) if objective.maximize else (right, left)
    marks = {"best", "max", "highest"} if objective.maximize else {"best", "min", "lowest"}
    is_marked = marks & {*metric_names.words(best)} and "best" not in metric_names.words(value)
    return value if is_marked else None


def _is_objective(value: str, objective: str, module: Module) -> bool:
    """Whether it is logged under the objective's name, or is named like it."""
    words, text = metric_names.words(objective), ast.unparse(module.tree)
    name = r"[\W_]{0,3}".join(map(re.escape, re.findall(r"[^\W_]+", objective)))
    if re.search(rf"(?i)['\"\s,|]{name}[\s'\":=,{{%]+(float\()?{re.escape(value)}(?![\w\[])", text):
        return True
    last_name = re.search(r"([\w/]*)\W*$", value.removesuffix(".item()"))
    own = metric_names.words(last_name[1] if last_name else "")
    if metric_names.split_of(objective) == metric_names.VALIDATION:  # which may go without saying
        own, words = (tuple(w for w in each if w not in _VALIDATION) for each in (own, words))
    return [_SHORT.get(word, word) for word in own] == [_SHORT.get(word, word) for word in words]
