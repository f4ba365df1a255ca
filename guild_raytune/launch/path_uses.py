"""The relative paths that a trial's source reads and writes, as far as can be told by reading it.

In a path, `*` stands for a part that only running the code would show.
"""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from guild_raytune.core import path_names
from guild_raytune.core.source import all_strings, keyword, literal
from guild_raytune.flags import outputs
from guild_raytune.launch.trial_source import TrialSource, last_name

_WRITES = re.compile(
    r"save|dump|export|.write|write.|^tofile$|Writer|[A-Z]\w*Logger$|Checkpoint$|FileHandler$"
    r"|^BackupAndRestore$"
    r"|^to_(csv|excel|feather|hdf|json|netcdf|parquet|pickle|zarr)$"
)
_READS = re.compile(r"load|read|^from_|^connect$|^create_engine$|InferenceSession|^YOLO$")
_PLACE = re.compile(r"dir|folder|path|file", re.IGNORECASE)
_OPENS = ("open", "File", "memmap", "open_memmap", "ZipFile")
_COPIES = ("copy", "copy2", "copyfile", "copytree", "move", "rename")  # to their second argument
_JOINS = ("join", "joinpath", "Path", "PurePath")
_KEEPS = ("str", "fspath", "abspath", "realpath", "normpath", "expanduser", "to_absolute_path")
_TESTS = ("exists", "isfile", "is_file", "isdir", "is_dir")
_WRITING_SQL = re.compile(r"\s*(insert|update|delete|create|drop|alter|replace)\s.*\s", re.I)
_WRITING_LINE = re.compile(r"(?:>|write|save|dump)(.*)", re.IGNORECASE)
_MOST_VALUES, _DEEPEST = 20, 12
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

Variable = tuple[ast.AST | None, str]  # a function and its variable; None for all other names


class PathUses:
    def __init__(self, source: TrialSource) -> None:
        self.read, self.written = set[str](), set[str]()
        self.inputs = set[str]()  # what a flag, a key or a variable names as one
        self.changed = set[str]()  # the databases, if the source has SQL that writes
        self._optional, self._prepared = set[str](), set[str]()
        self._values = _Values(source)
        for name, found in self._values.named():
            if outputs.is_surely_written(name):  # but `logger: csv` names no path
                self.written |= {p for p in found if _PLACE.search(name) or re.search("[./]", p)}
            elif path_names.is_input(name):
                self.inputs |= found
        by_name, self.written = self.written, set()
        for tree in source.trees.values():
            self.read |= {text for text in all_strings(tree) if re.fullmatch(r"\.\w[\w.-]*", text)}
            for node in ast.walk(tree):
                if isinstance(node, ast.Call):
                    self._add_call(node)
                elif isinstance(node, ast.If | ast.IfExp):
                    self._add_test(node.test)
        for text in source.scripts:
            self.written.update(*map(_paths_in, _WRITING_LINE.findall(text)))
            self.read |= _paths_in(text)
        # What a script writes only where it is missing is data that it prepares.
        self.written -= {path for path in self._prepared if not path_names.is_output(path)}
        self.written |= by_name
        self.read -= self._optional
        if not any(map(_writes_sql, source.trees.values())):
            self.changed = set()

    def _add_call(self, call: ast.Call) -> None:
        name, values = _name(call.func), self._values
        owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
        paths = values.paths([*call.args, *(each.value for each in call.keywords)])
        if name in _OPENS:
            modes = map(literal, [*call.args[:2], keyword(call, "mode")])
            writes = any(re.fullmatch(r"[bt]?[wax][bt+:gz]*", str(mode)) for mode in modes)
            (self.written if writes else self.read).update(values.paths(call.args[:1] + owner))
        elif name in _COPIES:
            self.written |= values.paths(call.args[1:2])
        elif name in ("write_text", "write_bytes", "touch"):
            self.written |= values.paths(owner)
        elif name == "rmtree" or (_WRITES.search(name) and not values.is_followed(call)):
            self.written |= paths
        elif _READS.search(name):
            self.read |= paths | values.paths(owner)
            if name in ("connect", "create_engine"):
                self.changed |= paths

    def _add_test(self, test: ast.expr, is_negated: bool = False) -> None:
        if isinstance(test, ast.BoolOp):
            for part in test.values:
                self._add_test(part, is_negated)
        elif isinstance(test, ast.UnaryOp):
            self._add_test(test.operand, not is_negated)
        elif isinstance(test, ast.Call) and _name(test.func) in _TESTS:
            paths = self._values.paths(test.args or [getattr(test.func, "value", test)])
            self._prepared |= paths
            if not is_negated:
                self._optional |= paths


class _Values:
    """The texts that an expression may have. It heeds neither order nor conditions."""

    def __init__(self, source: TrialSource) -> None:
        self._bound = defaultdict[Variable, list[ast.expr]](list)
        self._places: dict[ast.AST, tuple[ast.AST | None, str]] = {}  # its function and its file
        self._functions = defaultdict[str, list[ast.FunctionDef | ast.AsyncFunctionDef]](list)
        self._known: dict[Variable, set[str]] = {}
        for name, text in source.settings:
            value = ast.Constant(re.sub(r"\$\{.*?\}", "*", text))
            self._bound[None, last_name(name)].append(value)
        for path, tree in source.trees.items():
            self._enter(tree, os.path.relpath(path, source.root))
        for node in list(self._places):
            if isinstance(node, ast.Call):
                self._bind_arguments(node)

    def _enter(self, tree: ast.Module, file: str) -> None:
        pending: list[tuple[ast.AST, ast.AST | None]] = [(tree, None)]
        for node, function in pending:
            self._places[node] = function, file
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    scope = function if isinstance(target, ast.Name) else None
                    self._bound[scope, _name(target)].append(node.value)
            elif isinstance(node, ast.For | ast.comprehension):
                self._bound[function, _name(node.target)].append(node.iter)
            elif isinstance(node, ast.Dict):
                for key, value in zip(node.keys, node.values, strict=True):
                    self._bound[None, str(literal(key))].append(value)
            elif isinstance(node, ast.ClassDef):
                methods = (each for each in node.body if isinstance(each, _FUNCTIONS))
                self._functions[node.name] += [m for m in methods if m.name == "__init__"]
            elif isinstance(node, _FUNCTIONS):
                function, given = node, node.args
                self._functions[node.name].append(node)
                for each in given.args + given.kwonlyargs:
                    self._bound.setdefault((node, each.arg), [])
                pairs = zip(reversed(given.args), reversed(given.defaults), strict=False)
                for each, default in pairs:
                    self._bound[node, each.arg].append(default)
            pending += [(child, function) for child in ast.iter_child_nodes(node)]

    def _bind_arguments(self, call: ast.Call) -> None:
        name = _name(call.func)
        if name in ("add_argument", "option") or name.startswith("DEFINE_"):
            default = keyword(call, "default", 1 if name.startswith("DEFINE_") else None)
            for flag in map(literal, [*call.args[:2], keyword(call, "dest")]):
                if default and isinstance(flag, str):
                    self._bound[None, last_name(flag)].append(default)
            return
        for function in self._functions.get(name, ()):
            names = [each.arg for each in function.args.args if each.arg not in ("self", "cls")]
            for parameter, value in zip(names, call.args, strict=False):
                self._bound[function, parameter].append(value)
        for each in call.keywords:
            for scope in [*self._functions.get(name, ())] or [None]:
                self._bound[scope, each.arg or ""].append(each.value)

    def is_followed(self, call: ast.Call) -> bool:
        """Whether it calls a function of the project, whose own calls then say what it does."""
        return isinstance(call.func, ast.Name) and bool(self._functions.get(call.func.id))

    def named(self) -> Iterator[tuple[str, set[str]]]:
        for (_, name), values in list(self._bound.items()):
            if outputs.is_surely_written(name) or path_names.is_input(name):
                yield name, self.paths(values)

    def paths(self, nodes: Iterable[ast.expr]) -> set[str]:
        texts = {text for node in nodes for text in self._texts(node, 0)}
        found = {os.path.normpath(text.removeprefix("sqlite:///")) for text in texts if text}
        found = {re.sub(r"\*+", "*", path) for path in found}
        return {path for path in found if re.fullmatch(r"(?=.*\w)[^/\n\0][^\n\0]{0,199}", path)}

    def _texts(self, node: ast.expr, depth: int) -> set[str]:
        function, file = self._places.get(node, (None, ""))
        match node:
            case _ if depth > _DEEPEST:
                return {"*"}
            case ast.Constant(str(text)):
                return {re.sub(r"\{[^}]*\}|%[.\d]*[sdf]", "*", text)}
            case ast.Name("__file__"):
                return {file}
            case ast.Attribute(inner, "parent"):
                return set(map(_parent, self._texts(inner, depth + 1)))
            case ast.Subscript(ast.Attribute(inner, "parents"), ast.Constant(int(index))):
                return {_parent(text, index + 1) for text in self._texts(inner, depth + 1)}
            case ast.Name(name) if (function, name) in self._bound:
                # A flag may come as a parameter of that name.
                return self._of((function, name), depth) or self._of((None, name), depth) or {"*"}
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._of((None, _name(node)), depth) or {"*"}
            case ast.JoinedStr(parts):
                return self._joined(parts, "", depth)
            case ast.FormattedValue(inner) | ast.BinOp(inner, ast.Mod()):
                return self._texts(inner, depth + 1)
            case ast.BinOp(left, ast.Add(), right):
                return self._joined([left, right], "", depth)
            case ast.BinOp(left, ast.Div(), right):
                return self._joined([left, right], "/", depth)
            case ast.BoolOp(_, options) | ast.List(options) | ast.Tuple(options):
                return {text for each in options for text in self._texts(each, depth + 1)}
            case ast.IfExp(_, one, other):
                return self._texts(one, depth + 1) | self._texts(other, depth + 1)
            case ast.Call():
                return self._result(node, depth)
        return {"*"}

    def _result(self, call: ast.Call, depth: int) -> set[str]:
        name, owner = _name(call.func), getattr(call.func, "value", None)
        if name in ("getcwd", "cwd", "get_original_cwd"):
            return {"."}
        if name in _JOINS:
            parts = [owner, *call.args] if owner and name == "joinpath" else call.args
            return self._joined(parts, "/", depth)
        if name == "dirname" and call.args:
            return set(map(_parent, self._texts(call.args[0], depth + 1)))
        if name in (*_KEEPS, "get", "getenv", "Option") and call.args:
            return self._texts(call.args[-1 if name.startswith("get") else 0], depth + 1)
        if name in ("format", "resolve", "absolute", "as_posix", "expanduser") and owner:
            return self._texts(owner, depth + 1)
        return {"*"}

    def _of(self, variable: Variable, depth: int) -> set[str]:
        if variable not in self._known:
            self._known[variable] = set()  # for a value that is made from itself
            values = self._bound.get(variable, ())
            texts = {text for value in values for text in self._texts(value, depth + 1)} - {"*"}
            self._known[variable] = set(sorted(texts, key=len)[:_MOST_VALUES])
        return self._known[variable]

    def _joined(self, parts: list[ast.expr], separator: str, depth: int) -> set[str]:
        texts = self._texts(parts[0], depth + 1) if parts else {"."}
        for part in parts[1:]:
            endings = sorted(self._texts(part, depth + 1))
            joined = [f"{text}{separator}{end}" for text in sorted(texts) for end in endings]
            texts = set(joined[: _MOST_VALUES * 5])
        return texts


def _name(node: ast.expr) -> str:
    """`out` for `out`, `args.out` and `config["out"]`."""
    if isinstance(node, ast.Subscript):
        return str(literal(node.slice))
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _parent(path: str, levels: int = 1) -> str:
    return "*" if path == "*" else os.path.normpath(Path(path, *[".."] * levels))


def _paths_in(text: str) -> set[str]:
    return {os.path.normpath(word) for word in re.findall(r"[\w.-]*[./][\w./-]*\w", text)}


def _writes_sql(tree: ast.Module) -> bool:
    called = {_name(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    has_statement = any(map(_WRITING_SQL.match, all_strings(tree)))
    return has_statement or bool(called & {"to_sql", "commit", "create_all"})
