"""The program behind `-o raytune`. It imports Ray late, and torch never."""

import signal
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from guild_raytune import processes
from guild_raytune.errors import RayError, UsageError
from guild_raytune.guildapi import secrets
from guild_raytune.guildapi.operation import make_importable, stored_plan, user_environment
from guild_raytune.guildapi.runs import Run
from guild_raytune.operations import edge, preview
from guild_raytune.operations.supervision import Supervision
from guild_raytune.present import report
from guild_raytune.present.console import Console
from guild_raytune.record.search import SearchData, SearchRecord
from guild_raytune.search import local
from guild_raytune.search.commands import Commands
from guild_raytune.search.introduction import introduce
from guild_raytune.search.plan import Plan
from guild_raytune.search.site import Site

if TYPE_CHECKING:
    from guild_raytune.search.conductor import Conductor


def main() -> int:
    run = Run.current()
    plan, env = Plan(**stored_plan(run)), user_environment(run)
    if preview.is_asked_for():
        return preview.show(_settle(plan, run, None), run)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # an early Ctrl-C needs no stack trace
    supervision = Supervision(run, plan.secrets, can_resume=True)
    search = SearchRecord.open(run) or SearchRecord(run, SearchData("command"))
    plan = _settle(plan, run, Plan(**search.data.plan) if search.data.plan else None)
    is_quiet = run.get("run_params", {}).get("quiet")
    console = Console(search, None if is_quiet else supervision.guild_pid)
    commands = Commands(plan, search, env)
    secrets.mask_guildfile(run.proto, commands.operation.source_dir)
    commands.check()
    _record(plan, search)
    if run.get("stage_trials"):
        return preview.stage(plan, search, commands)
    site = _site(plan, commands, env, supervision.scratch)
    try:
        return _conduct(plan, search, commands, site, console, supervision)
    finally:
        site.close()


def _settle(plan: Plan, run: Run, earlier: Plan | None) -> Plan:
    """A plain `--restart` or `--proto` passes our hooks by, so its arguments are read here."""
    seed = run.get("run_params", {}).get("random_seed")
    seed = run.get("random_seed", 0) if seed is None else seed
    plan = replace(
        plan,
        seed=earlier.seed if earlier else seed,
        max_trials=run.get("max_trials", plan.max_trials),
        given_objective=run.get("objective", plan.given_objective),
    )
    if earlier:
        run.set("objective", earlier.given_objective)
        plan.refuse_changes_from(earlier)
    plan.check()
    return plan


def _record(plan: Plan, search: SearchRecord) -> None:
    search.data = SearchData(
        "command",
        str(plan.objective),
        plan.options.rank_by,
        len(plan.members),
        plan.describe_space(),
        plan.as_data(),
    )
    search.save()
    search.abandon()
    search.rank_anew()


def _site(plan: Plan, commands: Commands, env: dict[str, str], scratch: Path) -> Site:
    if plan.options.address:
        from guild_raytune.search.cluster import Cluster

        return Cluster(plan, commands, env)
    return local.ThisMachine(plan.options, commands.typical_job(), commands.preload, env, scratch)


def _conduct(
    plan: Plan,
    search: SearchRecord,
    commands: Commands,
    site: Site,
    console: Console,
    supervision: Supervision,
) -> int:
    introduce(plan, search, commands, site, console)
    site.connect()
    threading.Thread(target=_watch, args=[site], daemon=True).start()
    search.run.set("resources", site.describe())
    from guild_raytune.search.conductor import Conductor

    if ":" in plan.options.searcher + plan.options.scheduler:
        make_importable(commands.operation.source_dir)
    conductor = Conductor(plan, search, commands, site, console)
    conductor.recall()
    signals = _pass_signals_to(conductor)
    try:
        conductor.run(lambda: supervision.reclaim(console.transcript))
    finally:
        console.clear()
        search.abandon()
    if conductor.is_out_of_time:
        console.say(
            f"The time budget is spent. Go on with: guild run --restart {search.run.short_id}"
        )
    console.summary("Stopped after" if signals else "Done in")
    if signals:
        return -signals[0]
    if plan.options.publish:
        page = report.write(search, Path(plan.options.publish), plan.options.publish_top)
        console.say(f"  report:   {page}")
    if not (search.best if plan.needs_objective else search.has_completed_trial):
        raise UsageError("no trial gave a result")
    return 0


def _watch(site: Site) -> None:
    """A call to a Ray that has died may never return, so another thread ends the search."""
    try:
        while True:
            site.check()
            time.sleep(0.5)
    except RayError as error:
        edge.fail(error)


def _pass_signals_to(conductor: "Conductor") -> list[int]:
    received: list[int] = []

    def handle(signum: int, _frame: object) -> None:
        received.append(signum)
        conductor.interrupt()

    for signum in processes.STOP_SIGNALS:
        signal.signal(signum, handle)
    return received


if __name__ == "__main__":
    edge.run(main)
