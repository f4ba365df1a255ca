"""What `guild publish` tells of a run. Guild's own publishing copies files of any size."""

from typing import Any

from guild import index, run_util, util

from guild_raytune.compat.guild.runs import Run

SCALAR_COLUMNS = (
    "prefix tag count total avg_val first_val first_step last_val last_step min_val min_step "
    "max_val max_step"
).split()


def attributes(run: Run) -> dict[str, Any]:
    shown = run_util.format_run(run.as_guild)
    started, stopped = run.get("started"), run.get("stopped")
    return {
        "id": run.id,
        "operation": shown["operation"],
        "status": shown["status"],
        "started": util.utcformat_timestamp(started),
        "stopped": util.utcformat_timestamp(stopped),
        "time": util.format_duration(started, stopped) if started and stopped else "",
        "marked": shown["marked"],
        "label": run.get("label"),
        "command": shown["command"],
        "exit_status": shown["exit_status"],
    }


def scalars(run: Run) -> list[dict[str, Any]]:
    """A summary of each scalar."""
    runs = index.RunIndex()
    runs.refresh([run.as_guild], ["scalar"])
    return runs.run_scalars(run.as_guild)
