"""Has a script that builds its own Tuner started by `operations.tuner`, which records it."""

from pathlib import Path

from guild_raytune.client.entry import Entry
from guild_raytune.compat.guild.definition import Definition
from guild_raytune.compat.guild.launch import Launch
from guild_raytune.core.source import Module
from guild_raytune.launch import definitions


def notice(launch: Launch, definition: Definition) -> None:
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
    module = Module.read(path)
    return module is not None and any(f"{n}.".startswith("ray.tune.") for n in module.imports)
