"""What a script's callbacks and models learn during training, outside any framework's checkpoint.

Only values that have changed since training began are saved. So a setting that comes from a flag
keeps the value of the new attempt, in which PBT may have changed it.
"""

import argparse
import collections
import contextlib
import inspect
import io
import itertools
import pickle
import sys
import sysconfig
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

Key = tuple[str, Any]  # the label of a namespace, and a name in it
Saved = dict[Key, tuple[bool, bytes] | None]  # whether it changed in place; None if it was deleted

PLAIN = (bool, int, float, str, type(None))
_MAX_ENTRIES = 200  # a larger dict is data, and is compared as a whole
# Anything longer is compared by a sample, since it may be a whole dataset.
_MAX_ITEMS, _MAX_ELEMENTS, _SAMPLE = 1000, 1 << 20, 251
_MISSING = object()


class NotRestorable(Exception):
    """A resumed training would differ from an unbroken one. The message says why."""


class ScriptState:
    def __init__(self, known: Mapping[str, Any]) -> None:
        """`known` has the objects that each attempt makes again, such as the model's layers."""
        self._known = {name: each for name, each in known.items() if not isinstance(each, PLAIN)}
        self._labels = {id(each): name for name, each in self._known.items()}
        self._spaces: dict[str, tuple[Any, Collection[str] | None, Collection[str]]] = {}
        self._functions: set[FunctionType] = set()
        self._at_start: dict[Key, tuple[Any, Any]] = {}  # a value, and its fingerprint

    def watch(
        self,
        label: str,
        owner: Any,
        names: Collection[str] | None = None,
        ignored: Collection[str] = (),
    ) -> None:
        """Its attributes, and the variables that the script's code in it refers to."""
        self._remember(label, owner)
        if isinstance(owner, dict):
            self._spaces[label] = owner, names, ignored
            return
        self._spaces[label] = getattr(owner, "__dict__", {}), names, ignored
        for function in _functions_of(owner):
            self._watch_variables(function)

    def watch_data(self, label: str, owner: Any, always: Collection[str] = ()) -> None:
        """For a dataset or the like. What starts empty there is a cache, or a file opened late."""
        names = list(always)
        if _is_scripts_class(type(owner)):
            held = getattr(owner, "__dict__", {}).items()
            names += [name for name, value in held if not _is_empty(value)]
        self._remember(label, owner)
        self._spaces[label] = getattr(owner, "__dict__", {}), names, ()

    def _remember(self, label: str, value: Any) -> None:
        if not isinstance(value, PLAIN):
            self._known[label] = value
            self._labels.setdefault(id(value), label)

    def _watch_variables(self, function: FunctionType) -> None:
        if function in self._functions or not is_scripts_file(function.__code__.co_filename):
            return
        self._functions.add(function)
        label, used = f"module {function.__module__}", _names_in(function.__code__)
        _, earlier, _ = self._spaces.get(label, (None, None, ()))
        self._spaces[label] = function.__globals__, sorted(used.union(earlier or ())), ()
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        closure = _Closure(dict(cells))
        self._spaces[f"{function.__qualname__} {len(self._functions)}"] = closure, None, ()
        for value in (*map(function.__globals__.get, sorted(used)), *closure.values()):
            if inspect.isfunction(value):
                self._watch_variables(value)

    def start(self) -> None:
        """Call it once all is watched, when training begins."""
        waiting = collections.deque(self._values(self._spaces))
        while waiting:
            (label, name), value = waiting.popleft()
            if id(value) not in self._labels and _is_namespace(value):
                self.watch(f"{label}.{name}", value)
                waiting += self._values([f"{label}.{name}"])
        self._at_start = self._fingerprints()

    def _values(self, labels: Iterable[str]) -> Iterator[tuple[Key, Any]]:
        for label in list(labels):
            space, names, ignored = self._spaces[label]
            for name in list(space if names is None else names):
                if name in space and name not in ignored:
                    yield (label, name), space[name]

    def _fingerprints(self) -> dict[Key, tuple[Any, Any]]:
        values = dict(self._values(self._spaces))
        distinct = {id(value): value for value in values.values()}
        found = {identity: self._fingerprint(value) for identity, value in distinct.items()}
        return {key: (value, found[id(value)]) for key, value in values.items()}

    def _fingerprint(self, value: Any) -> Any:
        if isinstance(value, PLAIN):
            return repr(value)
        checksum = _Checksum()
        try:
            _Fingerprinter(checksum, self._labels).dump(value)
        except Exception:  # it holds a file, a lock or the like
            if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
                return object()  # its place cannot be seen, so it may always have moved
            if isinstance(value, list | tuple):
                return [self._fingerprint(each) for each in value]
            return "the object", id(value)
        return "checksum", checksum.value

    def changes(self) -> Saved:
        now = self._fingerprints()
        saved: Saved = {key: None for key in self._at_start if key not in now}
        for key, (value, fingerprint) in now.items():
            first, first_fingerprint = self._at_start.get(key, (_MISSING, None))
            if fingerprint == first_fingerprint:
                continue
            file = io.BytesIO()
            try:
                _Pickler(file, self._labels).dump(value)
            except Exception as error:
                raise NotRestorable(f"'{key[1]}' in {key[0]} cannot be saved ({error})") from error
            saved[key] = value is first, file.getvalue()
        return saved

    def restore(self, saved: Saved) -> None:
        for (label, name), change in saved.items():
            space = self._spaces[label][0]
            if change is None:
                space.pop(name, None)
                continue
            is_in_place, data = change
            value = _Unpickler(io.BytesIO(data), self._known).load()
            if not (is_in_place and name in space and _copy_into(space[name], value)):
                space[name] = value


def names_used_by(owner: Any) -> list[str]:
    """The names in the script's own methods of an object whose base class is a library's."""
    codes = (function.__code__ for function in _functions_of(owner))
    return sorted({n for c in codes if is_scripts_file(c.co_filename) for n in _names_in(c)})


def _functions_of(owner: Any) -> Iterator[FunctionType]:
    classes = [kind for kind in type(owner).__mro__ if _is_scripts_class(kind)]
    for holder in (owner, *classes):
        for value in list(getattr(holder, "__dict__", {}).values()):
            if inspect.ismethod(value):
                value = value.__func__
            if inspect.isfunction(value) and inspect.isfunction(inner := inspect.unwrap(value)):
                yield inner


def _names_in(code: CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def is_scripts_file(path: str) -> bool:
    return not (path.startswith((*_LIBRARIES, "<frozen")) or "site-packages" in path)


def _is_scripts_class(kind: type) -> bool:
    path = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return kind.__module__ == "__main__" or bool(path and is_scripts_file(path))


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, dict | list | set) and not value)


def _is_namespace(value: Any) -> bool:
    """Its entries are compared one by one, since it may hold flags beside what is learnt."""
    if isinstance(value, dict):
        return len(value) <= _MAX_ENTRIES and all(isinstance(name, str) for name in value)
    kind = type(value)
    if hasattr(kind, "state_dict") or hasattr(kind, "get_weights"):
        return False
    if isinstance(value, list | tuple | set | type):
        return False
    is_plain = isinstance(value, argparse.Namespace) or _is_scripts_class(kind)
    return is_plain and hasattr(value, "__dict__")


def _copy_into(target: Any, value: Any) -> bool:
    """Other objects may refer to the target. Returns whether it is of a kind that can be filled."""
    kind, torch, numpy = type(target), sys.modules.get("torch"), sys.modules.get("numpy")
    if kind is not type(value):
        return False
    if torch and isinstance(target, torch.Tensor) and target.shape == value.shape:
        with torch.inference_mode():
            target.copy_(value)
    elif numpy and isinstance(target, numpy.ndarray) and target.shape == value.shape:
        target[...] = value
    elif isinstance(target, list | collections.deque):
        target.clear()
        target.extend(value)
    elif isinstance(target, dict | set):
        target.clear()
        target.update(value)
    elif hasattr(kind, "assign"):
        target.assign(value)
    elif hasattr(kind, "bit_generator"):
        target.bit_generator.state = value.bit_generator.state
    else:
        for getter, setter in _ACCESSORS:
            if hasattr(kind, getter) and hasattr(kind, setter):
                getattr(target, setter)(getattr(value, getter)())
                return True
        if not getattr(target, "__dict__", None):
            return False
        vars(target).update(vars(value))
    return True


_ACCESSORS = (
    ("get_weights", "set_weights"),
    ("state_dict", "load_state_dict"),
    ("get_state", "set_state"),
    ("getstate", "setstate"),
)


class _Closure(MutableMapping[str, Any]):
    def __init__(self, cells: dict[str, CellType]) -> None:
        self._cells = cells

    def __getitem__(self, name: str) -> Any:
        with contextlib.suppress(ValueError):  # the variable has no value yet
            return self._cells[name].cell_contents
        raise KeyError(name)

    def __setitem__(self, name: str, value: Any) -> None:
        self._cells[name].cell_contents = value

    def __delitem__(self, name: str) -> None:
        del self._cells[name].cell_contents

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._cells if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _Checksum:
    value = 0

    def write(self, data: Any) -> None:
        self.value = zlib.crc32(pickle.PickleBuffer(data).raw(), self.value)


class _Pickler(pickle.Pickler):
    def __init__(self, file: Any, labels: dict[int, str]) -> None:
        super().__init__(file, protocol=5)
        self._labels = labels

    def persistent_id(self, value: Any) -> Any:
        return self._labels.get(id(value))


class _Fingerprinter(_Pickler):
    def persistent_id(self, value: Any) -> Any:
        if type(value) in (list, dict) and len(value) > _MAX_ITEMS:
            items = value.values() if isinstance(value, dict) else value
            return len(value), *itertools.islice(items, 0, None, len(value) // _SAMPLE)
        return super().persistent_id(value)

    def reducer_override(self, value: Any) -> Any:
        torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
        if value is not tuple and isinstance(value, FunctionType | ModuleType | type):
            return tuple, ([id(value)],)
        if get_weights := getattr(type(value), "get_weights", None):
            return tuple, (get_weights(value),)  # Keras's own pickle has the time in it
        if numpy and isinstance(value, numpy.ndarray) and value.size > _MAX_ELEMENTS:
            return tuple, (value.flat[:: value.size // _SAMPLE].tolist(),)
        if torch and isinstance(value, torch.Tensor) and value.numel() > _MAX_ELEMENTS:
            return tuple, (value.detach().flatten()[:: value.numel() // _SAMPLE].tolist(),)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: Any, known: dict[str, Any]) -> None:
        super().__init__(file)
        self._known = known

    def persistent_load(self, label: str) -> Any:
        return self._known[label]
