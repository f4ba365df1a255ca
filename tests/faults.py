"""Runs a simulated search through random faults, and checks what must hold of any search."""

import random

from simulation import Script, Search

from guild_raytune.core.events import Ended
from guild_raytune.core.states import CutBy, Fault
from guild_raytune.search import notifications as told
from guild_raytune.search.commands import Interrupt, StopTrial

STEPS, CONFIGURATIONS = 6, 7
OUTSIDE = [Ended(code, fault=Fault.SIGNALLED) for code in (0, 1, -15)]
OUTSIDE += [Ended(-9), Ended(1, fault=Fault.LOST)]
OWN = [Ended(1), Ended(1, fault=Fault.OUT_OF_MEMORY)]
METHODS = [
    {},
    {"scheduler": "asha"},
    {"scheduler": "median"},
    {"scheduler": "hyperband", "max_steps": STEPS},
    {"scheduler": "pbt", "perturb_every": 2},
    {"scheduler": "asha", "average_over": "fold"},
    {"scheduler": "hyperband", "max_steps": STEPS, "average_over": "fold"},
    {"scheduler": "asha", "resize": "even"},
    {"resize": "best"},
    {"num_gpus": 2, "gpus_per_trial": 0.5, "gpu_by": "fold"},
    {"searcher": "auto"},
    {"searcher": "auto", "average_over": "fold"},
    {"searcher": "auto", "step_budget": 25},
    {"searcher": "auto", "time_budget": 15},
    {"scheduler": "asha", "step_budget": 25},
    {"scheduler": "pbt", "perturb_every": 2, "time_budget": 15},
    {"patience": 2},
    {"target": 3},
]


def survive(seed, kind=Search):
    """Returns how many faults there were. In half of the searches, all come from outside."""
    rng, faults = random.Random(seed), []
    method, is_blameless = rng.choice(METHODS), rng.random() < 0.5
    options = {"num_cpus": rng.choice([1, 2, 5]), "max_failures_in_a_row": 0} | method
    options["retries"] = 0 if is_blameless else rng.choice([0, 2, -1])

    def fault(_trial, _step):
        if rng.random() < 0.1:
            faults.append(rng.choice(OUTSIDE if is_blameless else OUTSIDE + OWN))
            return faults[-1]
        return None

    def interfere(notification):
        if isinstance(notification, told.EventReceived) and rng.random() < 0.02:
            stops = [] if is_blameless else [StopTrial(notification.trial.id)]
            faults.append(rng.choice([Interrupt(), *stops]))
            search.commands.put(faults[-1])

    script = Script(STEPS, save_every=rng.choice([1, 2]), fault=fault)
    flags = {"x": "uniform[0.0:9.0]", "fold": [0, 1]}
    search = kind(flags, script, "loss", CONFIGURATIONS, rng.randrange(2**32), **options)
    has_work = True
    while has_work:
        before, has_commands = len(faults), not search.commands.empty()
        search.run(interfere, rng=rng)
        was_interrupted = has_commands or Interrupt() in faults[before:]
        assert search.executor.held == {} or was_interrupted or search.controller.limit
        has_work = was_interrupted or any(r.data.cut_by == CutBy.OUTSIDE for r in search.trials)
        if search.controller.limit and not was_interrupted:
            break
    check(search, 2 if "average_over" in method else 1, is_blameless)
    return len(faults)


def check(search, members, is_blameless):
    places = sorted((run.data.position, run.data.member) for run in search.trials)
    limit, count = search.controller.limit, len({position for position, _ in places})
    assert len(set(places)) == len(places) and count <= CONFIGURATIONS
    if not limit:
        assert places == [(p, m) for p in range(CONFIGURATIONS) for m in range(members)]
    assert +search.endings == {run.data.id: 1 for run in search.trials if run.data.state.final}
    for run in search.trials:
        steps = [scalar.step for scalar in run.scalars if scalar.step]
        assert run.data.state.final or limit
        assert run.state in ("completed", "pruned") or run.data.cut_by or not is_blameless
        assert steps == list(range(1, run.data.steps + 1))
        assert run.state != "completed" or len(steps) == STEPS
        assert run.state != "completed" or run.values("x_seen")[-1] == run.flags["x"]
    completed = [run.values()[-1] for run in search.trials if run.state == "completed"]
    search.check_store()
    if members == 1 and completed:
        assert search.best.values()[-1] == min(completed)
