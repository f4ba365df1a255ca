"""`raytune:status`: where a search stands, as data and as a screen of 80 columns."""

import json
import math
import textwrap
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from guild_raytune.core import privacy
from guild_raytune.core.states import State
from guild_raytune.core.text import amount, duration
from guild_raytune.reporting import formatting
from guild_raytune.reporting.analysis import Analysis
from guild_raytune.reporting.console import introduction, summary
from guild_raytune.search.trial_state import TrialData
from guild_raytune.store import inbox
from guild_raytune.store.search import SearchRecord

_WIDTH, _LEADERS, _CAUSES = 80, 5, 5

Data = dict[str, Any]


def show(search: SearchRecord, as_json: bool) -> None:
    data = collect(search, time.time())
    if as_json:
        print(json.dumps(data, indent=2, allow_nan=False, default=str))
    else:
        print("\n".join(lines(data)))


def collect(search: SearchRecord, now: float) -> Data:
    """docs/run-format.md describes these fields."""
    run, trials = search.run, [trial.data for trial in search.trials]
    is_running = (status := run.status) == "running"
    states = [trial.state for trial in trials]
    if not is_running:  # a search that was killed could not mark its trials
        states = [State.INTERRUPTED if s in (State.RUNNING, State.WAITING) else s for s in states]
    started = run.get("started", now * 1e6) / 1e6
    ended = now if is_running else run.get("stopped", started * 1e6) / 1e6
    budgets, names = _budgets(search, trials, started, ended), list(search.data.space)
    waiting, analysis = inbox.read(run, search.data.commands_taken), Analysis(search)
    return {
        "search": run.id,
        "status": status,
        "paused": bool(is_running and search.plan and search.plan.options.max_concurrent == 0),
        "ended_by": None if is_running else search.data.ended_by,
        "objective": search.goals.objective.name,
        "mode": search.goals.objective.mode,
        "seconds": ended - started,
        "seconds_left": _seconds_left(budgets, trials, started, now) if is_running else None,
        "budgets": budgets,
        "trials": Counter(state.value for state in states),
        "running": [
            _running(t, names, now) for t in trials if is_running and t.state == State.RUNNING
        ],
        "leaders": [
            {
                "ids": [trial.run.id for trial in each.trials],
                "value": each.value,
                "completed": not each.is_partial,
                "flags": _flags(each.trials[0].data, analysis.flags),
            }
            for each in analysis.leaders[:_LEADERS]
        ],
        "failures": [
            {"cause": privacy.mask_named(cause), "ids": [trial.id for trial in alike]}
            for cause, alike in analysis.failures
        ],
        "waiting_commands": [{each.kind: privacy.masked_flags(each.values)} for each in waiting],
    }


def _budgets(search: SearchRecord, trials: list[TrialData], started: float, now: float) -> Data:
    if not (plan := search.plan):
        return {}
    done, total = introduction.count_trials(plan, search)
    limits = {
        "trials": (done, None if plan.is_open_ended else total),
        "steps": (sum(trial.steps for trial in trials), plan.options.step_budget),
        "seconds": (now - started, plan.options.time_budget),
    }
    return {name: {"used": used, "limit": most} for name, (used, most) in limits.items() if most}


def _seconds_left(
    budgets: Data, trials: list[TrialData], started: float, now: float
) -> float | None:
    """At the pace since the search was last started."""
    recent = [t for t in trials if t.attempts and (t.attempts[-1]["ended"] or now) > started]
    begun_at = (next((a["step"] for a in t.attempts if a["started"] > started), 0) for t in recent)
    made = {
        "trials": sum(trial.state.final for trial in recent),
        "steps": sum(trial.steps for trial in recent) - sum(begun_at),
        "seconds": now - started,
    }
    estimates = [
        max(0, budget["limit"] - budget["used"]) / made[name] * (now - started)
        for name, budget in budgets.items()
        if made[name] > 0
    ]
    return min(estimates, default=None)


def _running(trial: TrialData, names: Sequence[str], now: float) -> Data:
    attempt, last = trial.attempts[-1], trial.progress.last
    return {
        "id": trial.id,
        "step": trial.steps,
        "value": last if last is None or math.isfinite(last) else str(last),
        "cpus": attempt["cpus"] * attempt["workers"],
        "gpus": list(attempt["devices"]),
        "node": attempt["node"],
        "seconds_since_step": now - max(trial.stepped or 0, attempt["started"]),
        "flags": _flags(trial, names),
    }


def _flags(trial: TrialData, names: Sequence[str]) -> Data:
    given = privacy.masked_flags({name: trial.flags[name] for name in names if name in trial.flags})
    return json.loads(json.dumps(given, default=str), parse_constant=str)


def lines(data: Data) -> Iterator[str]:
    objective = formatting.printable(data["objective"])[:20]
    state = "paused with max-concurrent=0" if data["paused"] else data["status"]
    ending = f". {summary.LIMITS[data['ended_by']]}" if data["ended_by"] else ""
    yield f"Search {data['search'][:8]}: {state}, {duration(data['seconds'])}{ending}"
    progress = [_progress(name, **budget) for name, budget in data["budgets"].items()]
    if data["seconds_left"] is not None and not data["paused"]:
        progress.append(f"about {duration(data['seconds_left'])} left")
    for parts in (progress, [f"{count} {name}" for name, count in data["trials"].items()]):
        yield from _wrapped(", ".join(parts))
    running = [
        [
            each["id"][:8],
            str(each["step"]),
            _value(each["value"]),
            f"GPU {','.join(d[:8] for d in each['gpus'])}"
            if each["gpus"]
            else amount(each["cpus"], "CPU"),
            f"{duration(each['seconds_since_step'])} ago",
            formatting.flags(each["flags"], each["flags"]),
        ]
        for each in data["running"]
    ]
    yield from _table(["Running", "step", objective, "holds", "last step", "flags"], running)
    leaders = [
        [
            each["ids"][0][:8],
            _value(each["value"]) + ("" if each["completed"] else " (ended early)"),
            formatting.flags(each["flags"], each["flags"]),
        ]
        for each in data["leaders"]
    ]
    yield from _table(["Leaders", objective, "flags"], leaders)
    causes = [
        [each["ids"][0][:8], str(len(each["ids"])), formatting.printable(each["cause"])[:200]]
        for each in data["failures"][:_CAUSES]
    ]
    yield from _table(["Failures", "trials", "cause"], causes)
    if count := len(data["waiting_commands"]):
        yield f"\nIt has not yet taken up {amount(count, 'command')}."


def _progress(name: str, used: float, limit: float) -> str:
    if name == "seconds":
        return f"{duration(used)} of {duration(limit)}"
    return f"{used:,} of {limit:,} {name}"


def _value(value: float | str | None) -> str:
    return formatting.number(value) if isinstance(value, int | float) else value or ""


def _wrapped(text: str, lead: str = "  ") -> list[str]:
    indent = " " * min(len(lead), _WIDTH // 2)
    return textwrap.wrap(
        text, _WIDTH, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False
    )


def _table(head: list[str], rows: list[list[str]]) -> Iterator[str]:
    """The last column goes on in further lines."""
    if not rows:
        return
    yield ""
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)][:-1]
    for *cells, last in (head, *rows):
        lead = "".join(f"{cell:{width}}  " for cell, width in zip(cells, widths, strict=True))
        yield from _wrapped(last, lead) or [lead.rstrip()]
