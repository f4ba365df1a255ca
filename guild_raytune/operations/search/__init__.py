"""The program behind `-o raytune`. It imports Ray late, and torch never."""

import contextlib
import signal
from dataclasses import replace
from pathlib import Path

from guild_raytune.algorithms import factory
from guild_raytune.compat.guild import secrets
from guild_raytune.compat.guild.operation import handed_plan, release_plan, user_environment
from guild_raytune.compat.guild.runs import Run
from guild_raytune.executor.cluster import Cluster
from guild_raytune.executor.local_cluster import LocalCluster
from guild_raytune.launch import trial_resources
from guild_raytune.operations.search import new_objective, preview
from guild_raytune.operations.search.wiring import SearchRun, exit_status
from guild_raytune.plan import changes, rules
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting.console.printer import Console
from guild_raytune.resources.fit import Resources
from guild_raytune.runner.command import TrialCommand
from guild_raytune.store.job import JobRecord
from guild_raytune.store.search import SearchData, SearchRecord, load_plan
from guild_raytune.store.supervision import Supervision


def main() -> int:
    run = Run.current()
    plan, env = load_plan(handed_plan(run)), user_environment(run)
    if preview.is_asked_for():
        return preview.show(_with_arguments(plan, run, None), run)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # an early Ctrl-C needs no stack trace
    supervision = Supervision(run, plan.secrets, can_resume=True)
    search = SearchRecord.open(run) or SearchRecord(run, SearchData("command"))
    plan = _with_arguments(plan, run, search.plan)
    job = JobRecord(run, supervision.job) if supervision.job else None
    if job and job.start.has_ended:
        release_plan(run)
        Console(search).results("It had ended before the job was requeued")
        return exit_status(plan, search)
    command = TrialCommand(plan, run.proto, env, factory.sync_steps(plan))
    secrets.mask_guildfile(run.proto, command.operation.source_dir)
    command.check()
    if not run.get("stage_trials"):
        _settle_resources(plan, command, env)
    if search.plan and search.plan.objective != plan.objective:
        search.abandon()
        new_objective.apply(search, plan, command.operation.output_scalars)
    if plan.given_objective:
        run.set("objective", plan.given_objective)
    _record(plan, search)
    if run.get("stage_trials"):
        return preview.stage(plan, search, command)
    search_run = SearchRun(plan, search, command, supervision, job)
    with contextlib.closing(_cluster(plan, command, env, supervision.scratch)) as cluster:
        return search_run.run(cluster)


def _with_arguments(plan: Plan, run: Run, earlier: Plan | None) -> Plan:
    """A plain `--restart` or `--proto` passes our hooks by, so its arguments are read here."""
    seed = run.get("run_params", {}).get("random_seed")
    if seed is None:
        seed = run.get("random_seed", 0)
    plan = replace(
        plan,
        seed=earlier.seed if earlier else seed,
        max_trials=run.get("max_trials", plan.max_trials),
        given_objective=run.get("objective", plan.given_objective),
    )
    if earlier:
        run.set("objective", earlier.given_objective)
        changes.check(earlier, plan)
    rules.check(plan)
    return plan


def _settle_resources(plan: Plan, command: TrialCommand, env: dict[str, str]) -> None:
    """`guild run` leaves them open for a staged search, and for one on a cluster."""

    def nodes_at(address: str) -> list[Resources]:
        from guild_raytune.executor.remote_cluster import node_sizes

        return node_sizes(address)

    source, template = command.operation.source_dir, command.operation.template
    lone = env | command.typical_job().env
    plan.become(trial_resources.settle(plan, source, template, lone, nodes_at))


def _record(plan: Plan, search: SearchRecord) -> None:
    data = SearchData(
        "command",
        str(plan.objective),
        plan.options.rank_by,
        members=len(plan.members),
        space=plan.describe_space(),
        commands_taken=search.data.commands_taken,
    )
    search.data, search.plan = data, plan
    search.save()
    release_plan(search.run)
    search.add_to_space(name for trial in search.trials for name in plan.varied(trial.data.flags))
    search.abandon()
    search.reopen(plan.options.retry_failed)
    search.find_rule()
    search.rank_anew()


def _cluster(plan: Plan, command: TrialCommand, env: dict[str, str], scratch: Path) -> Cluster:
    if plan.options.address:
        from guild_raytune.executor.remote_cluster import RemoteCluster

        return RemoteCluster(plan, command, env)
    return LocalCluster(plan.options, command.typical_job(), command.preload, env, scratch)
