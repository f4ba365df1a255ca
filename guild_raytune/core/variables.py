"""The values that a script or a notebook assigns in its own text, and that text with others."""

import ast
import json
import math
import re
import tokenize
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.core.source import is_main_guard
from guild_raytune.core.values import Flags

_DICT_MAKER = re.compile(r"(\w+\.)*\w*([dD]ict|Namespace)")
_ESTIMATOR = re.compile(
    r"(\w+\.)*((LGBM|XGB|CatBoost|RandomForest|ExtraTrees|DecisionTree|(Hist)?GradientBoosting|MLP)"
    r"(Classifier|Regressor|Ranker)|SV[CR]|LogisticRegression|Ridge|Lasso|ElasticNet)"
)
_ARITHMETIC = (ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop)
_MAGIC = re.compile(r"^([ \t]*)(?:[\w, ]+= *)?[%!](?![= ]*\(|=)(?:.*\\\n)*.*", re.MULTILINE)
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!time\b|capture\b)")
_MOST_ENTRIES = 500  # a larger dict is data, such as a vocabulary
UNKNOWN: Any = object()  # the value of what takes running code


class Variables:
    """The entries of a file's dicts and classes, as `params.depth`, and a notebook's variables.

    Guild sets a script's plain variables itself, but not those of its main block or a config file.
    """

    def __init__(self, path: Path, is_config: bool = False) -> None:
        self._is_config = is_config
        self._notebook: dict[str, Any] | None = None
        try:
            if path.suffix.lower() == ".ipynb":
                self._notebook = notebook = json.loads(path.read_bytes())
                self._cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
                self._texts = ["".join(cell["source"]) for cell in self._cells]
            else:
                with tokenize.open(path) as file:
                    self._texts, self._encoding = [file.read()], file.encoding
        except (OSError, ValueError, KeyError, TypeError) as problem:
            raise UsageError(f"cannot read {path.name}: {problem}") from None
        # For each name, every expression that gives it a value, with the number of its text.
        self._places = defaultdict[str, list[tuple[int, ast.expr]]](list)
        for number, text in enumerate(self._texts):
            tree = ast.parse(as_python(text))
            for name, node in self._named_values(tree):
                self._places[name].append((number, node))

    def _named_values(self, tree: ast.Module) -> Iterator[tuple[str, ast.expr]]:
        for name, node in assignments(ast.walk(tree)):
            yield from _entries(name, node)
        for owner in (node for node in tree.body if isinstance(node, ast.ClassDef)):
            attributes = _set_by_init(owner) if self._is_config else ()
            for name, node in (*assignments(owner.body), *attributes):
                entry = f"{owner.name}.{name}"
                if value_of(node) is not UNKNOWN or _items(node):
                    yield from _entries(entry, node) if _items(node) else [(entry, node)]
        yield from _estimator_keywords(tree)
        if self._is_config:
            yield from _attributes(tree.body)
            statements = list(_with_branches(tree.body))
        elif self._notebook:
            statements = tree.body
        else:
            statements = _main_block(tree)
        for name, node in assignments(statements):
            if value_of(node) is not UNKNOWN and not isinstance(node, ast.Dict):
                yield name, node

    @property
    def values(self) -> dict[str, list[Any]]:
        """For each name, the values that it is given, in order."""
        return {name: [value_of(n) for _, n in places] for name, places in self._places.items()}

    def with_flags(self, flags: Flags) -> bytes:
        """The file, in which only the values of those flags have changed."""
        changes = defaultdict[int, dict[ast.expr, Any]](dict)
        for name, value in flags.items():
            if name not in self._places:
                raise UsageError(f"the source no longer gives {name} a value. Drop that flag.")
            for number, node in self._places[name]:
                changes[number][node] = value
        texts = [_with_values(text, changes[number]) for number, text in enumerate(self._texts)]
        if not self._notebook:
            return texts[0].encode(self._encoding)
        for cell, text in zip(self._cells, texts, strict=True):  # the outputs were another run's
            cell.update(source=text.splitlines(keepends=True), outputs=[], execution_count=None)
        return json.dumps(self._notebook, indent=1).encode()


def as_python(cell: str) -> str:
    """A notebook's cell without its magics, and with the rest in place. Empty if not Python."""
    if _OTHER_LANGUAGE.match(cell):
        return ""
    without_magics = _MAGIC.sub(lambda at: f"{at[1]}pass" + "\n" * at[0].count("\n"), cell)
    for text in (cell, without_magics):
        try:
            ast.parse(text)
        except (SyntaxError, ValueError):
            continue
        return text
    return ""


def assignments(statements: Iterable[ast.AST]) -> Iterator[tuple[str, ast.expr]]:
    """Not `a = b = 1`, where a change to one name would change the other."""
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            first, *more = getattr(statement, "targets", None) or [vars(statement)["target"]]
            if isinstance(first, ast.Name) and not more and not first.id.startswith("_"):
                yield first.id, statement.value


def _set_by_init(owner: ast.ClassDef) -> Iterator[tuple[str, ast.expr]]:
    inits = (node for node in owner.body if getattr(node, "name", "") == "__init__")
    for node in (node for init in inits for node in ast.walk(init)):
        match node:
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], value):
                yield name, value


def _estimator_keywords(tree: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    """Of `model = XGBClassifier(...)`, also within a pipeline. Where a script trains several such
    models, it is not known which of them the objective measures."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    estimators = [call for call in calls if _ESTIMATOR.fullmatch(ast.unparse(call.func))]
    if len(estimators) != 1:
        return
    for name, node in assignments(ast.walk(tree)):
        if isinstance(node, ast.Call) and estimators[0] in ast.walk(node):
            yield from ((f"{name}.{k.arg}", k.value) for k in estimators[0].keywords if k.arg)


def _attributes(body: list[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    """As in `cfg.train.lr = 0.1`."""
    for statement in body:
        match statement:
            case ast.Assign([ast.Attribute() as target], value) if value_of(value) is not UNKNOWN:
                if re.fullmatch(r"[^\W_][\w.]+", name := ast.unparse(target)):
                    yield name, value


def _main_block(tree: ast.Module) -> list[ast.stmt]:
    """Less the assignments to names that the top level has too."""
    outer = dict(assignments(tree.body))
    block = (each for node in tree.body if is_main_guard(node) for each in vars(node)["body"])
    return [each for each in block if outer.keys().isdisjoint(dict(assignments([each])))]


def _with_branches(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.If):
            yield from _with_branches([*statement.body, *statement.orelse])


def value_of(node: ast.expr) -> Any:
    """Of a literal, or of arithmetic such as `2**6`."""
    try:
        if all(isinstance(part, _ARITHMETIC) for part in ast.walk(node)):
            return eval(compile(ast.Expression(node), "<value>", "eval"))
        return ast.literal_eval(node)
    except (ValueError, TypeError, ArithmeticError):
        return UNKNOWN


def _items(node: ast.expr) -> list[tuple[Any, ast.expr]]:
    """Of `{...}`, `dict(...)`, `SimpleNamespace(...)` and their like."""
    if isinstance(node, ast.Dict):
        return [(key and value_of(key), v) for key, v in zip(node.keys, node.values, strict=True)]
    if isinstance(node, ast.Call) and _DICT_MAKER.fullmatch(ast.unparse(node.func)):
        positional = [item for argument in node.args for item in _items(argument)]
        return [*positional, *((each.arg, each.value) for each in node.keywords)]
    return []


def _entries(name: str, node: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    items = _items(node)
    if len(items) > _MOST_ENTRIES:
        return
    for key, value in items:
        if isinstance(key, str) and re.fullmatch(r"[\w-]+", key):
            entry = f"{name}.{key}"
            yield from _entries(entry, value) if _items(value) else [(entry, value)]


def _with_values(text: str, values: dict[ast.expr, Any]) -> str:
    """A value that stays the same keeps its spelling."""
    new = {node: _like(node, value) for node, value in values.items()}
    return replaced(text, {n: as_source(v) for n, v in new.items() if repr(v) != repr(value_of(n))})


def replaced(text: str, sources: dict[ast.expr, str]) -> str:
    """The text, with other source in place of those expressions."""
    lines = text.encode().splitlines(keepends=True)  # columns count bytes
    for node in sorted(sources, key=lambda n: (n.lineno, n.col_offset), reverse=True):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
        lines[first : last + 1] = [before + sources[node].encode() + after]
    return b"".join(lines).decode()


def _like(node: ast.expr, value: Any) -> Any:
    """A list stays a list, and a tuple a tuple."""
    if value is None or not isinstance(node, ast.List | ast.Tuple):
        return value
    items = value if isinstance(value, list) else [value]
    return tuple(items) if isinstance(node, ast.Tuple) else items


def as_source(value: Any, write_other: Callable[[Any], str] = ascii) -> str:
    """Python has no literal for `inf` and `nan`, which may lie at any depth."""
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, dict):
        pairs = (f"{key!a}: {as_source(item, write_other)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if not isinstance(value, list | tuple):
        return write_other(value)
    items = ", ".join(as_source(item, write_other) for item in value)
    if isinstance(value, list):
        return f"[{items}]"
    return f"({items},)" if len(value) == 1 else f"({items})"
