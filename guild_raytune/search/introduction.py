"""The lines with which a search opens."""

from guild_raytune.phrases import amount
from guild_raytune.present import words
from guild_raytune.present.console import Console
from guild_raytune.record.search import SearchRecord
from guild_raytune.search.commands import Commands
from guild_raytune.search.plan import Plan
from guild_raytune.search.site import Site

_PLAIN = ("random", "fifo")


def introduce(
    plan: Plan, search: SearchRecord, commands: Commands, site: Site, console: Console
) -> None:
    options, earlier = plan.options, list(search.trials)
    configurations = max(plan.configurations, len({trial.data.position for trial in earlier}))
    total = configurations * len(plan.members)
    console.count_from(sum(trial.state.final for trial in earlier), total)
    line = (
        f"Search {search.run.short_id}: {amount(total, 'trial')}, {min(site.slots, total)} at a "
        f"time on {amount(site.totals.cpus, 'CPU')} and {amount(site.totals.gpus, 'GPU')}"
    )
    methods = [name for name in (options.searcher, options.scheduler) if name not in _PLAIN]
    line += f"; {words.goal(plan.objective)}" if plan.needs_objective else ""
    console.say(line + (f" with {' and '.join(methods)}" if methods else ""))
    for name, dimension in search.data.space.items():
        console.say(f"  {name}: {words.printable(dimension['text'])}")
    if earlier:
        console.say(f"Resuming: {console.done} of them are done")
    for notice in site.notices:
        console.say(notice)
    if commands.cold_because and commands.survey.preload and options.preload == "auto":
        console.say(f"Each trial starts a new interpreter, since {commands.cold_because}")
