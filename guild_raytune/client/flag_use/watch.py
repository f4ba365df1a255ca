"""Follows the start of a script with Python's tracing, until it has used each searched flag.

A value that is scaled, rounded or decayed is read first, and so counts as used. So does any value
whose fate cannot be seen.
"""

import contextlib
import dis
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from inspect import CO_OPTIMIZED
from pathlib import Path
from types import FrameType
from typing import Any

from guild_raytune.client import connection
from guild_raytune.client.flag_use import holders, lookups
from guild_raytune.client.flag_use.lookups import Lookup, Variable
from guild_raytune.compat import patching
from guild_raytune.core.trial_context import TrialContext

_MOST_EVENTS = 3_000_000  # calls and lines, which slow a script by about a second
_LOOKS_AT_A_LINE, _MOST_OTHER_VALUES = 30, 5
# These only store, show or merge the settings that they are given.
_KEEPERS = re.compile(
    r"(absl|argparse|copy|dataclasses|easydict|json|logging|mlflow|omegaconf|pprint|rich|typing"
    r"|wandb|yacs|yaml|guild|guild_raytune|_frozen_importlib\w*|importlib)\b"
)
# These run the script's code where it is not followed, and torch would compile the tracing too.
_RUNNERS = re.compile(
    r"(concurrent|joblib|threading|(torch\.)?multiprocessing)\b(?!.*:(set_|cpu_count))"
    r"|torch:compile$"
)


@dataclass
class _Flag:
    name: str
    given: Any
    is_held: bool = False  # it has been seen in a variable or an entry of its name
    places: list[tuple[Mapping[Any, Any], str]] = field(default_factory=list)
    others: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.path = self.name.lstrip("+").replace("-", "_").split(".")
        key = self.path[-1]
        self.keys = {key, key.lower(), key.upper(), self.name, f"FLAG_{key.upper()}"}

    def is_given(self, value: Any) -> bool:
        return _is_scalar(value) and (value == self.given or value == str(self.given))

    def keys_in(self, entries: Mapping[Any, Any]) -> list[str]:
        held = ((key, holders.plain(entries[key])) for key in self.keys if key in entries)
        return [key for key, value in held if self.is_given(value)]

    def is_in(self, holder: Any) -> bool:
        return any(map(self.keys_in, holders.within(holder, 3)))

    def is_among(self, arguments: Any) -> bool:
        """Whether that is a command line which names it."""
        if type(arguments) is not list:
            return False
        words = (word for word in arguments[:500] if type(word) is str and word != self.name)
        return any(word.partition("=")[0].strip("-+") == self.name.strip("+") for word in words)


def _is_scalar(value: Any) -> bool:
    return value is None or type(value) in (bool, int, float, str)


def start(run_dir: Path) -> None:
    """For each Python process of a trial. A debugger or a coverage tool keeps its own tracing."""
    with contextlib.suppress(OSError):
        context = TrialContext.read(run_dir)
        if context.watched and not sys.gettrace():
            _Watch(context, run_dir).start()


class _Watch:
    def __init__(self, context: TrialContext, run_dir: Path) -> None:
        self._flags = [_Flag(name, value) for name, value in context.watched.items()]
        self._roots = (f"{run_dir}/", f"{run_dir.resolve()}/")
        self._step_mark = context.step_mark(run_dir)
        self._modules: dict[str, dict[str, Any]] = {}  # the project's, each with its globals
        self._looks = Counter[tuple[str, int]]()
        self._events, self._has_begun = 0, False

    def start(self) -> None:
        """Scripts and libraries act differently if they find tracing, as under a debugger."""
        self._gettrace, self._settrace = sys.gettrace, sys.settrace
        patching.wrap(sys, "gettrace", lambda own: None if own() == self.trace else own())
        patching.wrap(sys, "settrace", self._give_way)
        os.register_at_fork(after_in_child=self.stop)
        self._settrace(self.trace)

    def _give_way(self, settrace: Any, function: Any) -> None:
        self._use(self._flags)
        settrace(function)

    def trace(self, frame: FrameType, event: str, value: Any) -> Any:
        try:
            self._events += 1
            if self._events % 1000 == 0 and self._is_long_enough():
                self._finish(frame)
            if event == "call":
                is_followed = self._flags and self._on_call(frame)
                if not self._flags:
                    self.stop(frame.f_back)
                return self.trace if is_followed and self._flags else None
            if event == "line" and self._flags and frame.f_code.co_filename in self._modules:
                self._on_line(frame)
            elif event == "return" and frame.f_globals.get("__name__") == "argparse" and value:
                self._on_parsed(*value)
        except Exception:  # it must never fail the script
            with contextlib.suppress(Exception):
                self._use(self._flags)
        return self.trace

    def _is_long_enough(self) -> bool:
        return self._events > _MOST_EVENTS or self._step_mark.exists()

    def _on_call(self, frame: FrameType) -> bool:
        """Returns whether to follow it."""
        code, caller = frame.f_code, frame.f_back
        path = code.co_filename
        is_own = (path.startswith(self._roots) or path[0] not in "/<") and "-packages/" not in path
        # Where the main code is not the project's, as in a notebook's kernel, uses would be missed.
        if is_own and (self._modules or frame.f_globals.get("__name__") == "__main__"):
            if not self._modules:
                connection.current().send(imports_only=[flag.name for flag in self._flags])
            self._modules[path] = frame.f_globals
            if lookups.takes_locals(code):
                self._use(self._flags)
            return True
        if not caller or caller.f_code.co_filename not in self._modules:
            return False
        module = str(frame.f_globals.get("__name__"))
        if code.co_name == "<module>":  # the script runs it with `exec`
            read = {i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_NAME"}
            self._use(flag for flag in self._flags if flag.keys & read)
        elif _RUNNERS.match(f"{module}:{code.co_name}"):
            self._finish(frame)
        elif path != "<string>" and not _KEEPERS.match(module) and self._is_due(caller, path):
            self._use(flag for flag in self._flags if flag.is_in(dict(frame.f_locals)))
        return (module, code.co_name) == ("argparse", "parse_known_args")

    def _is_due(self, frame: FrameType, path: str) -> bool:
        self._looks[path, frame.f_lineno] += 1
        return self._looks[path, frame.f_lineno] <= _LOOKS_AT_A_LINE

    def _on_parsed(self, _known: Any, left_over: list[str]) -> None:
        for flag in self._flags:
            if flag.is_among(left_over) and not flag.is_held:
                self._tell(flag, "ignored")

    def _on_line(self, frame: FrameType) -> None:
        if not self._is_due(frame, path := frame.f_code.co_filename):
            return
        scope = frame.f_globals | dict(frame.f_locals)
        for flag in self._flags:
            self._find_changes(flag)
        if self._looks[path, frame.f_lineno] == 1:
            self._find_places(frame, scope)
        for lookup in lookups.by_line(path).get(frame.f_lineno, ()):
            if not self._has_begun:
                self._has_begun = True
                connection.current().send(imports_only=[])
            keys, value = _evaluate(lookup, scope)
            self._use([flag for flag in self._flags if self._reads(flag, lookup, keys, value)])

    def _find_places(self, frame: FrameType, scope: dict[str, Any]) -> None:
        """Only settings are kept, since a reference to anything else might keep a model alive."""
        own = (value for name, value in scope.items() if not name.startswith("__"))
        found = [entries for value in own for entries in holders.within(value, 1)]
        for flag in self._flags:
            places = [(e, key) for e in (frame.f_globals, *found) for key in flag.keys_in(e)]
            is_held = places or flag.keys_in(scope)
            if not flag.is_held and (is_held or flag.is_given(_nested(scope, flag.path))):
                flag.is_held = True
                self._tell(flag, "held")
            if not (flag.places or flag.others):
                flag.places = places

    def _find_changes(self, flag: _Flag) -> None:
        for entries, key in flag.places:
            if not flag.is_given(value := holders.plain(entries.get(key, holders.UNKNOWN))):
                self._note_other(flag, value)

    def _reads(self, flag: _Flag, lookup: Lookup, keys: list[Any], value: Any) -> bool:
        """Whether the lookup may use the given value. Notes any other value of that name."""
        if keys[-1] not in flag.keys:
            if lookup.is_use and flag.is_among(value):
                self._tell(flag, "argument")
            return False
        if flag.is_given(value):
            return lookup.is_use or bool(flag.others)
        if value is holders.UNKNOWN:
            return lookup.is_use
        if len(flag.path) == 1 or keys[-len(flag.path) :] == flag.path:
            self._note_other(flag, value)
        return False

    def _note_other(self, flag: _Flag, value: Any) -> None:
        if _is_scalar(value) and value not in flag.others and len(flag.others) < _MOST_OTHER_VALUES:
            flag.others.append(value)
            self._tell(flag, "other", value)

    def _finish(self, frame: FrameType) -> None:
        """What the script can still get at, it may yet use."""
        if self._modules and self._flags:
            if not self._step_mark.exists():  # so it may not have parsed its flags
                self._use(flag for flag in self._flags if not flag.is_held)
            scopes = list(self._modules.items())
            for each in _stack(frame):
                if (path := each.f_code.co_filename) in self._modules:
                    scopes.append((path, each.f_globals | dict(each.f_locals)))
            for path, scope in scopes:
                self._look_ahead(path, scope)
        self._flags = []

    def _look_ahead(self, path: str, scope: dict[str, Any]) -> None:
        ahead = (on for line, on in lookups.by_line(path).items() if not self._looks[path, line])
        for lookup in {lookup for on_line in ahead for lookup in on_line if lookup.is_use}:
            keys, value = _evaluate(lookup, scope)
            if value is holders.UNKNOWN:  # a method, which can get at its object
                value = _evaluate(Lookup(lookup.keys[:-1] or ("",), True), scope)[1]
            named = (f for f in self._flags if keys[-1] in f.keys and f.is_given(value))
            self._use([*named, *(flag for flag in self._flags if flag.is_in(value))])

    def _use(self, flags: Iterable[_Flag]) -> None:
        for flag in list(flags):
            self._flags = [each for each in self._flags if each is not flag]
            self._tell(flag, "used")

    def _tell(self, flag: _Flag, seen: str, value: Any = None) -> None:
        connection.current().send(flag=flag.name, seen=seen, value=value)

    def stop(self, frame: FrameType | None = None) -> None:
        self._flags = []
        if self._gettrace() == self.trace:
            self._settrace(None)
        # Up to Python 3.12, `f_locals` is a copy, which would keep deleted variables alive.
        for each in _stack(frame):
            code = each.f_code
            is_function = code.co_filename in self._modules and code.co_flags & CO_OPTIMIZED
            if is_function and type(copied := each.f_locals) is dict:
                for name in (*code.co_varnames, *code.co_cellvars):
                    copied.pop(name, None)


def _evaluate(lookup: Lookup, scope: dict[str, Any]) -> tuple[list[Any], Any]:
    keys = [scope.get(key.name) if isinstance(key, Variable) else key for key in lookup.keys]
    keys = [key if type(key) in (str, int) else None for key in keys]
    return keys, holders.follow(scope, keys)


def _nested(scope: dict[str, Any], path: list[str]) -> Any:
    found = (holders.follow(value, path) for value in scope.values())
    return next((value for value in found if value is not holders.UNKNOWN), holders.UNKNOWN)


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
