"""What holds of any search, in whatever order its events come and whatever goes wrong."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st
from simulation import Script, Search

from guild_raytune.core.events import Ended, Fault
from guild_raytune.search import notifications as told
from guild_raytune.search.commands import Interrupt, StopTrial

STEPS, CONFIGURATIONS = 6, 7
FAULTS = [Ended(1), Ended(-15), Ended(1, fault=Fault.LOST), Ended(1, fault=Fault.OUT_OF_MEMORY)]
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
]


@settings(max_examples=400)
@given(
    st.sampled_from(METHODS),
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 5]),
    st.sampled_from([0, 2, -1]),
    st.sampled_from([1, 2]),
)
def test_each_trial_ends_once_with_each_step_once(method, seed, cpus, retries, save_every):
    rng = random.Random(seed)

    def fault(_trial, _step):
        return rng.choice(FAULTS) if rng.random() < 0.05 else None

    def interfere(notification):
        if isinstance(notification, told.EventReceived) and rng.random() < 0.02:
            command = rng.choice([Interrupt(), StopTrial(notification.trial.id)])
            sent.append(command)
            search.commands.put(command)

    script = Script(STEPS, save_every=save_every, fault=fault)
    flags = {"x": "uniform[0.0:9.0]", "fold": [0, 1]}
    search = Search(
        flags, script, "loss", CONFIGURATIONS, seed, num_cpus=cpus, retries=retries, **method
    )
    sent = [Interrupt()]
    while Interrupt() in sent:
        sent = []
        search.run(interfere, rng=rng)
        assert search.executor.held == {} or Interrupt() in sent
        sent += [Interrupt()] * (not search.commands.empty())

    members = 2 if "average_over" in method else 1
    places = sorted((run.data.position, run.data.member) for run in search.trials)
    assert places == [(p, m) for p in range(CONFIGURATIONS) for m in range(members)]
    assert search.endings == dict.fromkeys(search.runs, 1)
    for run in search.trials:
        steps = [scalar.step for scalar in run.scalars if scalar.step]
        assert run.data.state.final
        assert steps == list(range(1, run.data.steps + 1))
        assert run.state != "completed" or len(steps) == STEPS
        assert run.state != "completed" or run.values("x_seen")[-1] == run.flags["x"]
    completed = [run.values()[-1] for run in search.trials if run.state == "completed"]
    if members == 1 and completed:
        assert search.best.values()[-1] == min(completed)
