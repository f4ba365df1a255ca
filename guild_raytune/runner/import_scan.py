"""Reads a project's source, without running it, to learn what can be imported ahead of a trial."""

import ast
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from guild_raytune import integrations
from guild_raytune.client.entry import Entry
from guild_raytune.core.source import Project, imported_names
from guild_raytune.core.values import Flags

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
    project = Project(root)
    imports, obstacle, reports = set[str](), None, False
    for module in project.modules(mains):
        imports |= module.imports
        reports |= "guild_raytune.report" in module.names
        if reason := next(_obstacles(module.tree), None):
            obstacle = obstacle or f"{module.path.name} {reason}"
    wanted = sorted(n for n in imports if _is_preloaded(n) and not project.defines(_top(n)))
    companions = [other for name in wanted for other in integrations.preloads().get(_top(name), ())]
    outside = {top for top in map(_top, imports) if top and not project.defines(top)}
    libraries = tuple(sorted(outside - sys.stdlib_module_names))
    return ImportScan(tuple(dict.fromkeys(wanted + companions)), obstacle, reports, libraries)


def of_trainer(root: Path, flags: Flags) -> ImportScan:
    """For `raytune:train`, whose flags name the user's code."""
    model, data, trainable = (flags.get(name) for name in ("model", "data", "trainable"))
    named = [Entry(str(n).partition(":")[0], None, ()) for n in (model, data, trainable) if n]
    users = scan(root, [main for module in named if (main := module.source(root))])
    trainer, files = "integrations.lightning.trainer", ["workers.py"]
    if trainable:
        trainer, files = "tuner.trainable", []
    elif not (model and data):
        files.append("digits.py")
    own = scan(root, [_PACKAGE / "integrations/lightning" / name for name in files])
    modules = ("compat.guild.operation", "core.exit_handling", trainer)
    preload = own.preload + users.preload + tuple(f"guild_raytune.{name}" for name in modules)
    return ImportScan(preload, users.obstacle, bool(trainable), own.libraries + users.libraries)


def _obstacles(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        function = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        sets_variable = (
            isinstance(node, ast.Subscript)
            and not isinstance(node.ctx, ast.Load)
            and ast.unparse(node.value).endswith("environ")
        )
        if sets_variable or function.endswith(_ENVIRON_WRITERS):
            yield "changes the environment, which libraries read at import"
        elif function == "hash":
            yield "calls hash(), whose seed forks would share"
    has_called, imported = False, set[str]()
    for statement in tree.body:
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            has_called |= not ast.unparse(statement.value.func).startswith(_HARMLESS_CALLS)
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            new = {_top(name) for name in imported_names(statement) if _is_preloaded(name)}
            if has_called:
                yield from (f"runs code before it imports {top}" for top in sorted(new - imported))
            imported |= new


def _top(name: str) -> str:
    return name.partition(".")[0]


def _is_preloaded(name: str) -> bool:
    return _top(name) in _LIBRARIES or _top(name) in integrations.preloads()
