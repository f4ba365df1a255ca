"""Settles a run's links and output folders, and stores them with the way of passing its flags."""

from dataclasses import asdict, replace

from guild_raytune.compat.guild.launch import Launch
from guild_raytune.compat.guild.runs import Run
from guild_raytune.flags import outputs
from guild_raytune.flags.checks import FlagChecks
from guild_raytune.flags.passing import GLOBALS, Passing
from guild_raytune.launch import links, project_data


def store(launch: Launch, linked: tuple[str, ...] | None) -> None:
    """With None for `linked`, a repeated run keeps its links."""
    passing, files = Passing(**launch.passing), launch.project_files
    in_rows = {name for row in launch.rows for name in row}
    if linked is not None:
        passing = replace(passing, links=links.resolve(linked, launch.project_dir))
    links.refuse_shared_config(passing.links, passing.config_file)
    if launch.is_search and not launch.restarted:
        constants = {name: value for name, value in launch.flags.items() if name not in in_rows}
        passing = replace(passing, outputs=outputs.find(constants, passing.links, Run.new().dir))
    if definition := launch.definition:
        definition.extras.excluded += passing.links
        if (launch.is_search or definition.is_command or files) and not launch.restarted:
            is_sent = launch.is_search and bool(launch.options.get("address"))
            files = project_data.describe(launch, definition, passing, is_sent)
        checks = FlagChecks(definition, passing)
        for row in launch.rows or [{}]:
            flags = launch.flags | row
            checks.check(flags if launch.is_batch else {n: [value] for n, value in flags.items()})
    kept = passing.for_flags([*launch.flags, *in_rows])
    is_needed = bool(passing.style or passing.links or passing.outputs or passing.wandb or files)
    launch.store_passing(asdict(kept), files, is_needed, passing.style not in (None, GLOBALS))
