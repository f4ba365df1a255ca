"""The flags of `raytune:train`, which go to the user's own classes."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core.errors import UsageError
from guild_raytune.core.values import Flags, as_list
from guild_raytune.launch import definitions
from guild_raytune.plan.traits import FACTORY

_CODE_FLAGS = ("model", "data", "trainable")


def adapt(definition: Definition, given: Flags, earlier: Flags) -> None:
    """Lets the operation take any flag."""
    chosen = definition.defaults | earlier | given
    if not definition.is_from_guildfile:
        if chosen.get("model") or chosen.get("trainable"):
            definition.undeclare(definitions.BUNDLED_FLAGS)
        elif not chosen.get("data"):
            definition.copy_no_source()
    definition.declare([*given, *earlier])
    if given.get("data-dir"):
        given["data-dir"] = _data_dir(given["data-dir"])
    _check(definition, chosen)


def _data_dir(value: Any) -> Any:
    if isinstance(value, list):
        return [_data_dir(item) for item in value]
    path = Path(value).expanduser().absolute()
    if not path.exists():
        raise UsageError(f"data-dir is {path}, which does not exist")
    return str(path)


def _check(definition: Definition, flags: Flags) -> None:
    if flags.get("trainable") and (flags.get("model") or flags.get("data")):
        raise UsageError("give either trainable, or model and data, but not both")
    workers = flags.get("train-workers")
    if workers is not None and (type(workers) is not int or workers < 1):
        raise UsageError(f"train-workers must be one whole number from 1, but is {workers}")
    for name in _CODE_FLAGS:
        for target in as_list(flags.get(name) or []):
            if not FACTORY.fullmatch(str(target)):
                raise UsageError(f"{name} must be module:Name, as in net:Net, but is '{target}'")
            module = target.partition(":")[0]
            if not definition.source_of(module) and not _is_installed(module, definition):
                raise UsageError(
                    f"{name}={target} needs the module '{module}', which is neither in "
                    f"{definition.project_dir.resolve()} nor installed. Run from your project's "
                    "folder, or install it."
                )


def _is_installed(module: str, definition: Definition) -> bool:
    if (definition.project_dir / module.replace(".", "/") / "__init__.py").exists():
        return True
    return find_spec(module.partition(".")[0]) is not None


def validation_loss(definition: Definition, model: Any) -> str:
    """The name under which a model seems to log it."""
    path = definition.source_of(model.partition(":")[0]) if isinstance(model, str) else None
    text = path.read_text(errors="replace") if path else ""
    found = re.search(r"""["'](val(?:id|idation)?[/_]loss)["']""", text)
    return found[1] if found else "val/loss"
