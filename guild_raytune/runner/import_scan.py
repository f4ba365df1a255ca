"""Reads a project's source, without running it, to learn what can be imported ahead of a trial."""

import ast
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from guild_raytune import integrations
from guild_raytune.core.events import Flags
from guild_raytune.runner.entry import Entry

_PACKAGE = Path(__file__).parent.parent
# Slow to import, and known to leave a process fit to fork. Integrations name more.
_LIBRARIES = """PIL lightgbm matplotlib numpy pandas scipy sklearn tensorboard tensorboardX
torchmetrics torchvision tqdm xgboost""".split()
_ENVIRON_WRITERS = ("environ.update", "environ.setdefault", "environ.pop", "putenv", "load_dotenv")
_HARMLESS_CALLS = ("sys.path.", "matplotlib.use", "mpl.use")


@dataclass(frozen=True)
class ImportScan:
    preload: tuple[str, ...] = ()
    obstacle: str | None = None  # why a fork could differ from a new interpreter
    reports: bool = False  # whether it uses `guild_raytune.report`
    libraries: tuple[str, ...] = ()  # what it imports from outside the project and Python


def scan(root: Path, mains: Iterable[Path]) -> ImportScan:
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
    companions = [other for name in wanted for other in integrations.preloads().get(_top(name), ())]
    outside = {top for top in map(_top, imports) if top and not by_name[top]}
    libraries = tuple(sorted(outside - sys.stdlib_module_names))
    return ImportScan(tuple(dict.fromkeys(wanted + companions)), obstacle, reports, libraries)


def of_trainer(root: Path, flags: Flags) -> ImportScan:
    """For `raytune:train`, whose flags name the user's code."""
    model, data, trainable = (flags.get(name) for name in ("model", "data", "trainable"))
    named = [Entry(str(n).partition(":")[0], None, ()) for n in (model, data, trainable) if n]
    users = scan(root, [main for module in named if (main := module.source(root))])
    files = [] if trainable else ["workers.py"] if model and data else ["workers.py", "digits.py"]
    own = scan(root, [_PACKAGE / "integrations/lightning" / name for name in files])
    trainer = "tuner.trainable" if trainable else "integrations.lightning.trainer"
    modules = ("compat.guild.operation", "operations.exit_handling", trainer)
    preload = own.preload + users.preload + tuple(f"guild_raytune.{name}" for name in modules)
    return ImportScan(preload, users.obstacle, bool(trainable), own.libraries + users.libraries)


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
    return _top(name) in _LIBRARIES or _top(name) in integrations.preloads()
