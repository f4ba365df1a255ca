"""Turns a `guild run` command into a checked plan, before any run is written."""

import ast
import os
import re
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.launch import Definition, Launch
from guild_raytune.compat.guild.operation import decode_flag
from guild_raytune.compat.guild.runs import refuse_unwritable_home
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Flags
from guild_raytune.core.options import FACTORY, PLAIN_FLAGS, option_name
from guild_raytune.operations import batch_files, definitions
from guild_raytune.reporting import destination
from guild_raytune.resources.capacity import Capacity
from guild_raytune.runner.entry import Entry
from guild_raytune.runner.import_scan import imported_names
from guild_raytune.search.plan import Plan
from guild_raytune.search.space import parse_dimension
from guild_raytune.store import lock

_CODE_FLAGS = ("model", "data", "trainable")
_UNQUOTED_RANGE = r"^\s*(?:{}|default):\s*(\[-?[\d.]+(?::[\d.]+)+\])"


class RunPreparer:
    def is_built_in(self, definition: Definition) -> bool:
        return any(arg.startswith(definitions.PACKAGE) for arg in definition.command)

    def is_trainer(self, definition: Definition) -> bool:
        return definitions.TRAIN in definition.command

    def read_batch_file(self, path: Path, definition: Definition) -> list[Flags]:
        known = definition.defaults
        closed = bool(known) and not self.is_trainer(definition)
        rows = batch_files.read(path, known, decode_flag, closed)
        return [definition.coerce(row) for row in rows]

    def adapt_flags(self, definition: Definition, given: Flags, earlier: Flags) -> Flags:
        """Lets `raytune:train` take any flag. Returns the options, taken out of `given`."""
        _refuse_unquoted_ranges(definition, given)
        if not self.is_trainer(definition):
            return {}
        options = {}
        for flags in (definition.defaults, given):
            for name in [name for name in flags if name.replace("_", "-") in PLAIN_FLAGS]:
                options[option_name(name)] = flags.pop(name)
                definition.undeclare([name])
        chosen = definition.defaults | earlier | given
        if not definition.is_from_guildfile:
            if chosen.get("model") or chosen.get("trainable"):
                definition.undeclare(definitions.BUNDLED_FLAGS)
            elif not chosen.get("data"):
                definition.copy_no_source()
        definition.declare([*given, *earlier])
        if given.get("data-dir"):
            given["data-dir"] = _data_dir(given["data-dir"])
        _check_trainer_flags(definition, chosen)
        return {name: value for name, value in options.items() if value is not None}

    def has_space(self, flags: Flags) -> bool:
        return any(parse_dimension(name, value) for name, value in flags.items())

    def prepare(self, launch: Launch) -> None:
        if launch.is_search:
            self._prepare_search(launch)
        elif (definition := launch.definition) and not self.is_built_in(definition):
            _notice_tuner(launch, definition)

    def _prepare_search(self, launch: Launch) -> None:
        if sys.platform != "linux":
            raise UsageError(f"a search needs Linux, and this is {sys.platform}")
        refuse_unwritable_home()
        stored = Plan(**launch.stored_plan) if launch.stored_plan else None
        base = stored or self._plan_of_definition(launch)
        given = base.given_options | launch.plain_options | launch.options
        options = {name: value for name, value in given.items() if value is not None}
        if options.get("publish"):
            options["publish"] = str(launch.cwd / os.path.expanduser(str(options["publish"])))
        plan = replace(
            base,
            flags=launch.flags,
            rows=launch.rows or base.rows,
            given_objective=launch.objective or base.given_objective,
            given_options=options,
            max_trials=launch.max_trials or base.max_trials,
        )
        plan.check()
        if plan.options.publish:
            destination.check(Path(plan.options.publish))
        if stored and (search := launch.restarted):
            lock.refuse_if_held(search)
            plan.refuse_changes_from(stored)
        if launch.starts_trials and not plan.options.address:
            Capacity.of_this_machine(plan.options, launch.env).slots(plan.request, plan.options)
        objective = str(plan.objective) if plan.needs_objective else None
        launch.store_plan(plan.as_data(), options, objective, plan.max_trials)

    def _plan_of_definition(self, launch: Launch) -> Plan:
        definition = launch.definition
        assert definition
        objective, max_trials, options = _read_block(definition.block)
        objective, workers = objective or definition.objective, 1
        flags = launch.flags | next(iter(launch.rows), {})
        if self.is_trainer(definition):
            workers = flags.get("train-workers") or 1
            if not flags.get("trainable"):
                objective = objective or _validation_loss(definition, flags.get("model"))
            if not (flags.get("model") or flags.get("trainable")):
                options = definitions.BUNDLED_OPTIONS | options
        elif (options | launch.options).get("resize-workers"):
            raise UsageError("resize-workers is for raytune:train, which starts them. Drop it.")
        return Plan(
            launch.flags,
            types=definition.types,
            given_objective=objective,
            given_options=options,
            max_trials=max_trials,
            workers=workers,
            secrets=definition.secrets,
        )


def _read_block(block: Any) -> tuple[str | None, int | None, dict[str, Any]]:
    """The objective, the number of trials and the options of a `raytune:` block."""
    if block in (None, False):
        return None, None, {}
    if not isinstance(block, dict):
        raise UsageError(f"raytune: must hold options, as in {{scheduler: asha}}, but is '{block}'")
    given = {str(name).replace("_", "-"): value for name, value in block.items()}
    low, high, count = (given.pop(name, None) for name in ("minimize", "maximize", "max-trials"))
    if low and high:
        raise UsageError("the raytune: block has both minimize and maximize. Keep one.")
    if count is not None and type(count) is not int:
        raise UsageError(f"max-trials must be a whole number, but is '{count}'")
    extra = ("minimize", "maximize", "max-trials")
    options = {option_name(name, extra): value for name, value in given.items()}
    return f"-{high}" if high else low and str(low), count, options


def _refuse_unquoted_ranges(definition: Definition, given: Flags) -> None:
    """YAML reads `[1:10]` as a list that holds the number 70."""
    for name, value in definition.defaults.items():
        if name not in given and isinstance(value, list) and len(value) == 1:
            pattern = _UNQUOTED_RANGE.format(re.escape(name))
            if found := re.search(pattern, definition.text, re.MULTILINE):
                raise UsageError(
                    f"YAML reads {found[1]} in guild.yml as the list {value}. "
                    f'Put it in quotes: {name}: "{found[1]}"'
                )


def _data_dir(value: Any) -> Any:
    if isinstance(value, list):
        return [_data_dir(item) for item in value]
    path = Path(value).expanduser().absolute()
    if not path.exists():
        raise UsageError(f"data-dir is {path}, which does not exist")
    return str(path)


def _check_trainer_flags(definition: Definition, flags: Flags) -> None:
    if flags.get("trainable") and (flags.get("model") or flags.get("data")):
        raise UsageError("give either trainable, or model and data, but not both")
    workers = flags.get("train-workers")
    if workers is not None and (type(workers) is not int or workers < 1):
        raise UsageError(f"train-workers must be one whole number from 1, but is {workers}")
    for name in _CODE_FLAGS:
        value = flags.get(name)
        for target in value if isinstance(value, list) else [value] if value else []:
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


def _validation_loss(definition: Definition, model: Any) -> str:
    """The name under which a model seems to log it."""
    path = definition.source_of(model.partition(":")[0]) if isinstance(model, str) else None
    text = path.read_text(errors="replace") if path else ""
    found = re.search(r"""["'](val(?:id|idation)?[/_]loss)["']""", text)
    return found[1] if found else "val/loss"


def _notice_tuner(launch: Launch, definition: Definition) -> None:
    """Has a script that builds its own Tuner started by `operations.tuner`, which records it."""
    entry = Entry.parse(launch.command)
    if not entry or definition.block is not None:
        return
    main = entry.source(definition.project_dir)
    if not main and entry.module:  # it may be installed
        main = definition.source_of(entry.main)
    if definition.names_the_plugin or (main and _imports_tune(main)):
        python, *rest = launch.command
        launch.replace_command([python, "-um", definitions.TUNER, *rest])


def _imports_tune(path: Path) -> bool:
    try:
        text = path.read_bytes()
        names = imported_names(ast.parse(text)) if b"tune" in text else set()
    except (OSError, SyntaxError, ValueError):
        return False
    return any(f"{name}.".startswith("ray.tune.") for name in names)
