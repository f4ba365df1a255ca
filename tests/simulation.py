"""Drives the real controller, searchers and schedulers with a simulated executor and clock."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from guild_raytune.algorithms import factory
from guild_raytune.algorithms.history import History
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import Checkpointed, Ended, Resumed, Scalars, Started
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.states import StopReason
from guild_raytune.plan import rules
from guild_raytune.plan.plan import Plan
from guild_raytune.resources import gpus
from guild_raytune.resources.capacity import Capacity
from guild_raytune.resources.cpus import CpuLimits
from guild_raytune.search import notifications as told
from guild_raytune.search import ranking
from guild_raytune.search.commands import CommandQueue
from guild_raytune.search.controller import Controller
from guild_raytune.search.resume import EarlierTrial, history_of
from guild_raytune.search.trial import Trial


def default_metrics(flags, step):
    return {"loss": flags["x"] + flags.get("fold", 0) + 1 / step, "x_seen": flags["x"]}


@dataclass
class Script:
    """What a simulated trial does. A flag named `steps` or `seconds` overrides that field."""

    steps: int = 3
    seconds: float = 1  # of each step
    save_every: int = 0
    saving_seconds: float = 0  # between its last step and its exit
    starting_seconds: float = 0  # of each attempt
    metrics: Callable = default_metrics
    durations: Callable | None = None  # the seconds of each step that those flags have
    counters: Callable = lambda flags, step: ()
    fault: Callable = lambda trial, step: None  # an `Ended` that comes in place of that step


class Clock:
    now = suspended = stamp = 0.0

    def time(self):
        return self.now + self.suspended

    def monotonic(self):
        return self.now


@dataclass
class Attempt:
    batches: object  # yields the seconds until the next events, and those events
    due: float = 0
    events: list = field(default_factory=list)
    stop_reason: StopReason | None = None


class SimulatedExecutor:
    """A trial waits for the scheduler at every step. With `rng`, events come in a random order and
    in random batches, and a trial may go on for some steps after it was stopped."""

    def __init__(self, plan, script, clock, rng, store):
        options = plan.options
        devices = gpus.arrange((), options.num_gpus, options.gpu_order)
        capacity = Capacity(options.num_cpus or 2, devices, CpuLimits((0,)), ())
        self.totals = Allocation(capacity.cpus, len(devices))
        self.slots = capacity.slots(plan.request, options)
        self.held, self.most_at_once = {}, 0
        self._resources, self._max_steps = capacity.resource_pool(options), options.max_steps
        self._script, self._clock, self._rng = script, clock, rng
        self._attempts, self._store = {}, store

    def reserve(self, trial_id, request, group):
        assert trial_id not in self.held
        if allocation := self._resources.reserve(trial_id, request, group):
            self.held[trial_id] = allocation
            self.most_at_once = max(self.most_at_once, len(self.held))
        return allocation

    def release(self, trial_id):
        assert trial_id not in self._attempts
        del self.held[trial_id]
        self._resources.release(trial_id)

    def start(self, trial):
        attempt = self._attempts[trial.id] = Attempt(self._run(trial, self.held[trial.id]))
        self._advance(attempt)

    def stop(self, trial_id, reason):
        if attempt := self._attempts.get(trial_id):
            attempt.stop_reason = reason

    def poll(self):
        for attempt in self._attempts.values():
            ends_now = not self._rng or self._rng.random() < 0.5
            if attempt.stop_reason and ends_now:
                attempt.due, attempt.events = 0, [Ended(-15, attempt.stop_reason)]
        clock, next_due = (
            self._clock,
            min((a.due for a in self._attempts.values()), default=math.inf),
        )
        clock.now = max(clock.now, min(next_due, clock.now + 1))
        ready = [name for name, attempt in self._attempts.items() if attempt.due <= clock.now]
        if self._rng:
            self._rng.shuffle(ready)
        return [(name, self._take(name)) for name in ready]

    def _take(self, trial_id):
        attempt, events = self._attempts[trial_id], []
        while not events or (self._rng and self._rng.random() < 0.3):
            events += self._store.deliver(trial_id, attempt.events)
            if isinstance(events[-1], Ended):
                del self._attempts[trial_id]
                break
            self._advance(attempt)
        return events

    def _advance(self, attempt):
        seconds, attempt.events = next(attempt.batches)
        attempt.due = self._clock.now + seconds * (self._rng.choice([0, 1, 3]) if self._rng else 1)

    def _run(self, trial, allocation):
        script, flags, start = self._script, trial.flags, trial.saved_steps or 0
        self._store.prepare(trial, allocation)
        yield 0, [Started("simulated", allocation)]
        if trial.attempts and not trial.saved:
            yield 0, [Resumed()]
        durations = script.durations(flags) if script.durations else None
        length = len(durations) if durations else flags.get("steps", script.steps)
        for step in range(start + 1, length + 1):
            seconds = durations[step - 1] if durations else flags.get("seconds", script.seconds)
            if step == start + 1:
                seconds += script.starting_seconds
            if self._max_steps and step > self._max_steps:
                yield 0, [Ended(-15, StopReason.MAX_STEPS)]
            if ended := script.fault(trial, step):
                yield seconds, [ended]
            objective, now = trial.objective.name, self._clock.time() + seconds
            if self._rng:  # its steps may take no time, and no two stamps may be the same
                self._clock.stamp = now = max(now, self._clock.stamp + 1e-6)
            scalars = [
                Scalar(name, value, now, step=step, counters=script.counters(flags, step))
                if name == objective
                else Scalar(name, value, now)
                for name, value in script.metrics(flags, step).items()
            ]
            saves = script.save_every and step % script.save_every == 0
            events = [Scalars(scalars), *([Checkpointed("state", step, now)] if saves else [])]
            is_last = step == length
            if is_last and not script.saving_seconds:
                events.append(Ended(0))
            yield seconds, events
        yield script.saving_seconds, [Ended(0)]


class Run:
    """What the store would hold of a trial."""

    def __init__(self, data):
        self.data, self.scalars, self.saved_scalars = data, [], 0

    def values(self, name="loss"):
        return [scalar.value for scalar in self.scalars if scalar.name == name]

    @property
    def state(self):
        return self.data.state.value

    @property
    def flags(self):
        return self.data.flags

    def as_earlier(self):
        saved = self.data.saved and (self.data.saved.time, self.scalars[: self.saved_scalars])
        return EarlierTrial(self.data, self.scalars, saved)

    def rewind(self):
        del self.scalars[self.saved_scalars :]


class Search:
    """A search that keeps its runs in memory. Calling `run` again is a restart."""

    def __init__(self, flags, script=None, objective="loss", count=None, seed=0, **options):
        self.flags, self.script, self.objective = flags, script or Script(), objective
        self.count, self.seed, self.rows, self.defaults = count, seed, [], {}
        self.options = {name.replace("_", "-"): value for name, value in options.items()}
        self.runs, self.told, self.endings = {}, [], Counter()
        self.clock, self.commands = Clock(), CommandQueue()

    def run(self, *listeners, rng=None, searcher=None, scheduler=None, points=(), **settings):
        """`searcher` and `scheduler` each make one from the history."""
        given = self.objective, dict(self.options), self.count, self.seed
        plan = Plan(self.flags, self.rows, {}, *given, defaults=self.defaults)
        rules.check(plan)
        self.plan = plan
        for run in self.trials:
            was_final, trial = run.data.state.final, Trial(run.data)
            if run.data.attempts and run.data.attempts[-1]["ended"] is None:
                trial.amend_attempt(ended=self.clock.time())  # as the store does for a dead search
            trial.restart(plan.options.retry_failed)
            run.data = trial.data
            self.endings[run.data.id] -= was_final and not run.data.state.final
        self.executor = SimulatedExecutor(plan, self.script, self.clock, rng, self)
        positions = {run.data.position: run.flags for run in self.trials}
        self.history = History(plan, positions)
        self.history.earlier = history_of(plan, points) if points else None
        self.searcher, self.scheduler = factory.build(self.history, self.executor.totals)
        self.searcher = searcher(self.history) if searcher else self.searcher
        self.scheduler = scheduler(self.history) if scheduler else self.scheduler
        self.controller = Controller(
            self.history,
            self.executor,
            self.searcher,
            self.scheduler,
            self.clock,
            [self._record, *listeners],
            self.commands,
            **settings,
        )
        self.controller.resume(self.open_store())
        self.controller.run()
        return self

    def open_store(self):
        """This and the next three are for a subclass that has a real store too."""
        return [run.as_earlier() for run in self.trials]

    def prepare(self, trial, allocation):
        pass

    def deliver(self, trial_id, events):
        return events

    def check_store(self):
        pass

    def _record(self, notification):
        self.told.append(notification)
        match notification:
            case told.TrialCreated(trial):
                self.runs[trial.id] = Run(trial)
            case told.TrialDiscarded(trial):
                del self.runs[trial.id]
            case told.EventReceived(trial, event):
                self._write(self.runs[trial.id], event)
            case told.FlagsChanged(trial, cloned) if cloned:
                run, source = self.runs[trial.id], self.runs[cloned.id]
                run.scalars = source.scalars[: source.saved_scalars]
                run.saved_scalars = source.saved_scalars
            case told.TrialContinued(trial):
                self.runs[trial.id].rewind()
            case told.TrialEnded(trial):
                self.endings[trial.id] += 1
        if (trial := getattr(notification, "trial", None)) and trial.id in self.runs:
            self.runs[trial.id].data = trial

    def _write(self, run, event):
        match event:
            case Resumed():
                run.rewind()
            case Scalars(scalars):
                run.scalars += scalars
            case Checkpointed():
                run.saved_scalars = len(run.scalars)

    @property
    def trials(self):
        return list(self.runs.values())

    @property
    def scores(self):
        """Ranked as the store does it."""
        members = defaultdict(list)
        for run in self.trials:
            members[run.data.position].append(run)
        size, rule = len(self.plan.members), self.history.rule
        return sorted(
            filter(
                None,
                (ranking.score(each, size, rule, self.plan.goals) for each in members.values()),
            )
        )

    @property
    def best(self):
        return next((score.trials[-1] for score in self.scores if score.is_feasible), None)

    def by(self, flag):
        return {run.flags[flag]: run for run in self.trials}

    def states(self, flag="x"):
        return {value: run.state for value, run in self.by(flag).items()}

    def steps(self, flag="x"):
        return {value: run.data.steps for value, run in self.by(flag).items()}

    def all(self, kind):
        return [notification for notification in self.told if isinstance(notification, kind)]
