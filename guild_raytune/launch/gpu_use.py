"""How many GPUs a command can use, by what its source and its flags show."""

import ast
import re
from collections.abc import Iterator
from importlib import metadata

from guild_raytune.core.source import all_strings, imported_names, literal
from guild_raytune.core.values import Flags, as_list
from guild_raytune.launch.definitions import TRAIN
from guild_raytune.launch.trial_source import TrialSource, last_name

# These take a GPU by themselves, if there is one.
_AUTOMATIC = set(
    """accelerate cudf cuml cupy deepspeed fastai flax jax keras
    lightning paddle pytorch_lightning sentence_transformers stable_baselines3 tensorflow
    transformers trl ultralytics""".split()
)
# These do so when the script tells them to.
_ON_REQUEST = set("catboost dgl faiss lightgbm mxnet numba skorch torch xgboost".split())
_REQUEST = re.compile(r"cuda|gpu|accelerator", re.IGNORECASE)
_IN_OTHER_LANGUAGES = re.compile(r"cuda|gpu|torch|keras|tensorflow|python|accelerate", re.I)
_DEVICE = ("device", "device_type", "accelerator")
_CPU_SWITCHES = ("cpu", "use_cpu", "no_cuda", "no_gpu", "no_accel")
_COUNTS = ("devices", "gpus", "num_gpus", "n_gpus", "n_gpu")
_RANKS = re.compile(
    r"(?:--nproc[-_]per[-_]node|--num[-_](?:processes|gpus)|mpi(?:run|exec)\b.*?\s-np?)[ =]+(\d+)"
)


def count(source: TrialSource, flags: Flags) -> int:
    last = {last_name(name): list(map(str, as_list(value))) for name, value in flags.items()}
    is_cpu = any(set(last.get(name, ())) == {"cpu"} for name in _DEVICE)
    is_cpu |= any(set(last.get(name, ())) == {"True"} for name in _CPU_SWITCHES)
    is_lightning = TRAIN in source.command and not flags.get("trainable")
    if is_cpu or not (is_lightning or _can_use_one(source)):
        return 0
    ranks = _RANKS.findall("\n".join([source.command, *source.scripts]))
    named = [value for name in _COUNTS for value in last.get(name, ())]
    fixed = set(_devices_of_trainers(source))  # of several, any may be the one that is used
    numbers = ranks or named or (fixed if len(fixed) == 1 else ())
    return max([1, *(int(number) for number in numbers if number.isdecimal())])


def _can_use_one(source: TrialSource) -> bool:
    if not source.trees:  # of a program that cannot be read, one must assume it
        return not source.scripts or any(map(_IN_OTHER_LANGUAGES.search, source.scripts))
    trees = source.trees.values()
    libraries = {name.partition(".")[0] for tree in trees for name in imported_names(tree)} - {""}
    if libraries & _AUTOMATIC or any(map(_is_built_on_a_framework, libraries)):
        return True
    words = [word for tree in trees for word in _words(tree)]
    words += [word for setting in source.settings for word in setting]
    return bool(libraries & _ON_REQUEST) and any(map(_REQUEST.search, words))


def _is_built_on_a_framework(library: str) -> bool:
    """Such a library may choose the device. Torch's own and this one leave that to the script."""
    if library.startswith(("torch", "guild")):
        return False
    try:
        needs = metadata.requires(library) or []
    except metadata.PackageNotFoundError:
        return False
    return any(re.match(r"(torch|tensorflow|jax)(?![\w-]|.*extra)", need) for need in needs)


def _words(tree: ast.Module) -> list[str]:
    """Those of its code. A text with spaces is a message or a docstring."""
    names = [getattr(node, "attr", "") or getattr(node, "arg", "") or "" for node in ast.walk(tree)]
    return names + [text for text in all_strings(tree) if " " not in text]


def _devices_of_trainers(source: TrialSource) -> Iterator[str]:
    for tree in source.trees.values():
        for node in ast.walk(tree):
            if isinstance(node, ast.keyword) and node.arg == "devices":
                value = literal(node.value)
                yield str(len(value) if isinstance(value, list) else value)
    yield from (value for name, value in source.settings if name == "devices")
