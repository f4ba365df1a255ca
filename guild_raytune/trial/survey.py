"""Reads a project's source, without running it, to learn what can be imported ahead of a trial."""

import ast
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

# Slow to import, and known to leave a process fit to fork.
PRELOADED = frozenset(
    """PIL lightgbm lightning matplotlib numpy pandas pytorch_lightning scipy sklearn tensorboard
    tensorboardX torch torchmetrics torchvision tqdm xgboost""".split()
)
# What a library imports only once it is used, and so again in every fork.
_FOR_TORCH = ("torch._dynamo", "torch.profiler._cupti_monitor", "torch.utils.serialization.config")
_FOR_LIGHTNING = (*_FOR_TORCH, "torch.utils.tensorboard", "guild_raytune.lightning.attach")
_COMPANIONS = {
    "torch": _FOR_TORCH,
    "pytorch_lightning": _FOR_LIGHTNING,
    "lightning": _FOR_LIGHTNING,
}
_ENVIRON_WRITERS = ("environ.update", "environ.setdefault", "environ.pop", "putenv", "load_dotenv")
_HARMLESS_CALLS = ("sys.path.", "matplotlib.use", "mpl.use")


@dataclass(frozen=True)
class Survey:
    preload: tuple[str, ...] = ()
    obstacle: str | None = None  # why a fork could differ from a new interpreter
    reports: bool = False  # whether it uses `guild_raytune.report`
    libraries: tuple[str, ...] = ()  # what it imports from outside the project and Python


def survey(root: Path, mains: Iterable[Path]) -> Survey:
    """Follows the imports of the main files through the project."""
    by_name = defaultdict(list)
    for folder, _, names in os.walk(root):
        for path in (Path(folder, name) for name in names if name.endswith(".py")):
            by_name[path.parent.name if path.stem == "__init__" else path.stem].append(path)
    pending, seen = list(mains), set[Path]()
    imports, obstacle, reports = set[str](), None, False
    while pending:
        if (path := pending.pop()) in seen:
            continue
        seen.add(path)
        try:
            tree = ast.parse(text := path.read_bytes())
        except (OSError, SyntaxError, ValueError):
            continue  # the trial will say so
        names_here = imported_names(tree)
        imports |= names_here
        reports |= b"guild_raytune" in text and b"report" in text
        if reason := next(_obstacles(tree), None):
            obstacle = obstacle or f"{path.name} {reason}"
        pending += [file for n in names_here for part in n.split(".") for file in by_name[part]]
    wanted = sorted(name for name in imports if _is_preloaded(name) and not by_name[_top(name)])
    companions = [other for name in wanted for other in _COMPANIONS.get(_top(name), ())]
    outside = {top for top in map(_top, imports) if top and not by_name[top]}
    libraries = tuple(sorted(outside - sys.stdlib_module_names))
    return Survey(tuple(dict.fromkeys(wanted + companions)), obstacle, reports, libraries)


def imported_names(tree: ast.AST) -> set[str]:
    """`from a import b` gives both `a` and `a.b`, which may be no module."""
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            names.update([base], (f"{base}.{alias.name}" for alias in node.names))
    return names


def _obstacles(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            if ast.unparse(node.value).endswith("environ"):
                yield "changes the environment, which libraries read at import"
        elif isinstance(node, ast.Call):
            function = ast.unparse(node.func)
            if function.endswith(_ENVIRON_WRITERS):
                yield "changes the environment, which libraries read at import"
            elif function == "hash":
                yield "calls hash(), whose seed forks would share"
    has_called = False
    for statement in tree.body:
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            has_called |= not ast.unparse(statement.value.func).startswith(_HARMLESS_CALLS)
        elif has_called and isinstance(statement, ast.Import | ast.ImportFrom):
            for name in filter(_is_preloaded, imported_names(statement)):
                yield f"runs code before it imports {_top(name)}"


def _top(name: str) -> str:
    return name.partition(".")[0]


def _is_preloaded(name: str) -> bool:
    return _top(name) in PRELOADED
