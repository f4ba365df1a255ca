"""The project's files that say what a trial does, found from its command and its flags."""

import ast
import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from guild_raytune.core.source import Project, all_strings, imported_names
from guild_raytune.core.values import Flags, as_list

_SCRIPTS = (".sh", ".bash", ".r", ".jl", ".lua", ".m")
CONFIGS = (".yaml", ".yml", ".toml", ".json", ".cfg", ".ini", ".gin")
_LARGEST = 100_000  # bytes; a larger file is data
_WORD = re.compile(r"[\w./-]+")
_SETTING = re.compile(r"""([\w.-]+)["']?[ \t]*[:=][ \t]*["']?([^\s"',#]+)""")


class TrialSource:
    def __init__(self, root: Path, command: Iterable[str], flags: Flags) -> None:
        self.root = root
        values = [str(each) for value in flags.values() for each in as_list(value)]
        self.command = " ".join([*command, str(flags.get("cmd", ""))])
        words = _WORD.findall(" ".join([self.command, *values]))
        self.scripts = [_text(path) for path in self._files(words, _SCRIPTS)]  # in other languages
        words += _WORD.findall(" ".join(self.scripts))
        self.trees = self._python(words)
        for tree in self.trees.values():
            words += [text for text in all_strings(tree) if _WORD.fullmatch(text)]
        # Each is a name and a value, from the flags and the config files.
        self.settings = [(n, str(each)) for n, value in flags.items() for each in as_list(value)]
        self.settings += re.findall(r"--([\w.-]+)[ =]+([^\s-]\S*)", self.command)
        for path in self._files(words, CONFIGS) + self._config_groups(words):
            self.settings += _SETTING.findall(_text(path))

    def _files(self, words: list[str], suffixes: tuple[str, ...]) -> list[Path]:
        named = (self.root / word for word in words if word.lower().endswith(suffixes))
        return list(filter(os.path.isfile, dict.fromkeys(named)))

    def _config_groups(self, words: list[str]) -> list[Path]:
        """Hydra is given a folder, relative to the script."""
        names = {word for word in words if os.path.basename(word).startswith("conf")}
        folders = {path.parent / name for path in self.trees for name in names}
        return [path for each in filter(os.path.isdir, folders) for path in each.rglob("*.yaml")]

    def _modules(self, names: Iterable[str]) -> list[Path]:
        stems = (name.replace(".", "/").lstrip("/") for name in names)
        files = [stem + ending for stem in stems for ending in (".py", "/__main__.py")]
        return self._files(files, (".py",))

    def _python(self, words: list[str]) -> dict[Path, ast.Module]:
        mains = self._files(words, (".py",)) + self._modules(words)
        project, trees = Project(self.root), {}
        for path in self._files(words, (".ipynb",)):
            trees[path] = tree = _notebook(path)
            mains += self._modules(imported_names(tree))
        return trees | {module.path: module.tree for module in project.modules(mains)}


def last_name(flag: str) -> str:
    """What the script's code calls it: `data_dir` for `--paths.data-dir`."""
    return flag.lstrip("-+").rpartition(".")[2].replace("-", "_")


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace") if path.stat().st_size < _LARGEST else ""
    except OSError:
        return ""


def _notebook(path: Path) -> ast.Module:
    tree = ast.parse("")
    with contextlib.suppress(OSError, ValueError, KeyError):
        for cell in json.loads(path.read_bytes())["cells"]:
            code = re.sub(r"(?m)^([ \t]*)[%!].*", r"\1pass", "".join(cell["source"]))
            with contextlib.suppress(SyntaxError):
                tree.body += ast.parse(code).body if cell["cell_type"] == "code" else []
    return tree
