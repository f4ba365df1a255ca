"""Everything that was asked of a search. `guild run` checks it, and stores it with the run."""

import bisect
import itertools
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Allocation, Flags, Objective
from guild_raytune.core.options import FACTORY, Options
from guild_raytune.core.text import did_you_mean
from guild_raytune.search.space import Space, parse_dimension, sampled_positions

DEFAULT_TRIALS = 20
DEFAULT_FAILURES = 10
MAX_TRIALS = 100_000
MAX_POPULATION = 1_000
NO_CAP = 10**9  # steps, for the schedulers that want a limit
PAUSING = ("pbt", "hyperband")


@dataclass(frozen=True)
class Plan:
    flags: Flags  # with their lists and functions
    rows: list[Flags] = field(default_factory=list)  # of batch files, to be laid over the flags
    types: dict[str, str] = field(default_factory=dict)  # of the flags that declare one
    given_objective: str | None = None
    given_options: dict[str, Any] = field(default_factory=dict)
    max_trials: int | None = None
    seed: int = 0
    workers: int = 1
    secrets: list[str] = field(default_factory=list)  # names, from the operation's `env-secrets`

    def as_data(self) -> dict[str, Any]:
        return asdict(self)

    @cached_property
    def options(self) -> Options:
        return Options.parse(self.given_options)

    @cached_property
    def objective(self) -> Objective:
        return Objective.parse(self.given_objective or "loss")

    @property
    def needs_objective(self) -> bool:
        o = self.options
        adaptive = o.searcher != "random" or o.scheduler != "fifo" or o.resize == "best"
        return bool(self.given_objective or adaptive or o.max_steps or o.average_over)

    @property
    def max_failures_in_a_row(self) -> int:
        """0 is no limit. A part of a grid may well fail, and its trials then come in a row."""
        given = self.options.max_failures_in_a_row
        return (0 if self.grid_size else DEFAULT_FAILURES) if given is None else given

    @property
    def request(self) -> Allocation:
        return Allocation(self.options.cpus_per_trial, self.options.gpus_per_trial, self.workers)

    @cached_property
    def members(self) -> list[Flags]:
        """What tells the trials of one configuration apart. Without `average-over` there is one."""
        name = self.options.average_over
        return [{name: value} for value in self.flags[name]] if name else [{}]

    @cached_property
    def spaces(self) -> list[Space]:
        """One for each row of the batch files."""
        flags = {n: v for n, v in self.flags.items() if n != self.options.average_over}
        return [Space.parse(flags | row, self.types) for row in self.rows or [{}]]

    @property
    def space(self) -> Space:
        return self.spaces[0]

    @cached_property
    def searched(self) -> list[str]:
        """The flags that differ between trials."""
        names = {name for space in self.spaces for name in space.dimensions}
        names.update(*self.rows, self.members[0])
        return sorted(names)

    @cached_property
    def grid_size(self) -> int | None:
        """How many configurations there are, or None if they are drawn without end."""
        if self.rows or (self.space.is_grid and self.options.searcher == "random"):
            return sum(space.grid_size for space in self.spaces)
        return None

    @property
    def configurations(self) -> int:
        if self.grid_size is not None:
            return min(self.grid_size, self.max_trials or self.grid_size)
        asked = self.max_trials or DEFAULT_TRIALS
        # A searcher from a factory may have a space of its own.
        runs_out = self.space.is_grid and not FACTORY.fullmatch(self.options.searcher)
        return min(asked, self.space.grid_size) if runs_out else asked

    @property
    def trials(self) -> int:
        return self.configurations * len(self.members)

    def points(self) -> Iterator[tuple[int, Flags]]:
        """Each configuration of the random and grid searcher, with its lasting position."""
        if self.grid_size is None:
            for position in range(self.configurations):
                yield position, self.space.constants | self.space.sample(self.seed, position)
            return
        starts = [0, *itertools.accumulate(space.grid_size for space in self.spaces)]
        for position in sampled_positions(self.grid_size, self.configurations, self.seed):
            row = bisect.bisect_right(starts, position) - 1
            space = self.spaces[row]
            drawn = {} if space.is_grid else space.sample(self.seed, position)
            yield position, space.constants | drawn | space.grid_point(position - starts[row])

    def refuse_changes_from(self, earlier: "Plan") -> None:
        """Raises if an earlier plan's trials cannot be compared with this one's."""

        def essence(plan: Plan) -> dict[str, Any]:
            return {f"flag {name}": value for name, value in plan.flags.items()} | {
                "the batch file": plan.rows,
                "the objective": str(plan.objective),
                "average-over": plan.options.average_over,
                "pass-as": plan.options.pass_as,
                "the way of choosing trials": "a grid" if plan.grid_size else "drawing",
            }

        old, new = essence(earlier), essence(self)
        for name in old | new:
            if _canonical(old.get(name)) != _canonical(new.get(name)):
                raise UsageError(
                    f"cannot resume with a changed search: {name} was {old.get(name)}, and is now "
                    f"{new.get(name)}. Start a new search; with -Fo prev-trials=operation its "
                    "searcher learns from this one."
                )

    def describe_space(self) -> dict[str, dict[str, Any]]:
        """For each searched flag, its values in words and whether they are on a log scale."""
        described = {}
        for name in self.searched:
            dimension = parse_dimension(name, self.flags.get(name), self.types.get(name))
            in_rows = not dimension or any(name in row for row in self.rows)
            text = "from the batch file" if in_rows else str(dimension)
            suffix = ", averaged over" if name == self.options.average_over else ""
            described[name] = {"text": text + suffix, "log": getattr(dimension, "log", False)}
        return described

    def gpu_group(self, flags: Flags) -> int | None:
        """Which device `gpu-by` gives to a trial."""
        name = self.options.gpu_by
        return self.flags[name].index(flags[name]) if name else None

    def check(self) -> None:
        options = self.options
        self._check_list_flag("average-over", options.average_over)
        self._check_list_flag("gpu-by", options.gpu_by)
        if self.max_trials is not None and self.max_trials < 1:
            raise UsageError(f"the number of trials must be 1 or more, but is {self.max_trials}")
        limit = MAX_POPULATION if options.scheduler in PAUSING else MAX_TRIALS
        if self.trials > limit:
            raise UsageError(
                f"this search has {self.trials:,} trials, and the limit with "
                f"{options.scheduler} is {limit:,}. Use -m to run a sample of them."
            )
        for broken, message in self._rules():
            if broken:
                raise UsageError(message)

    def _check_list_flag(self, option: str, name: str | None) -> None:
        lists = [flag for flag, value in self.flags.items() if isinstance(value, list) and value]
        if name and (name not in lists or any(name in row for row in self.rows)):
            raise UsageError(
                f"{option} must name a flag that is given as a list, and '{name}' is not one."
                f"{did_you_mean(name, set(lists) - {name})} The lists are: "
                f"{', '.join(lists) or 'none'}."
            )

    def _rules(self) -> Iterator[tuple[Any, str]]:
        o = self.options
        adaptive = o.searcher != "random"
        yield (
            o.searcher == "hyperopt" and not find_spec("hyperopt"),
            "searcher=hyperopt needs HyperOpt. Install it with 'pip install hyperopt', which the "
            "extra guild-raytune[hyperopt] also does.",
        )
        yield (
            self.rows and (adaptive or o.scheduler == "pbt"),
            "a batch file fixes the trials, so no searcher or pbt can choose them. Drop either.",
        )
        yield (
            not self.space.dimensions and (adaptive or o.scheduler == "pbt"),
            f"{o.searcher if adaptive else 'pbt'} has nothing to search. Give a flag a list or a "
            "function, such as lr='loguniform[1e-4:1e-1]'.",
        )
        yield (
            o.prev_trials != "batch" and not adaptive,
            "prev-trials needs a searcher that learns. Add searcher=optuna.",
        )
        yield (
            o.average_over and o.scheduler == "pbt",
            "pbt copies one trial into another, and average-over makes several of each "
            "configuration. Drop one of them.",
        )
        yield o.pass_env and not o.address, "pass-env is for a cluster. Set address, or drop it."
        yield (
            o.address and (o.pin_cpus or o.gpu_order or o.gpu_by or o.resize != "no"),
            "pin-cpus, gpu-order, gpu-by and resize need a machine whose cores and GPUs the search "
            "alone hands out, and on a cluster Ray does that. Drop them, or drop address.",
        )
        yield o.gpu_by and not o.gpus_per_trial, "gpu-by needs GPUs to place. Set gpus-per-trial."
        yield (
            not o.keep_checkpoints and (o.scheduler in PAUSING or o.resize != "no"),
            "pbt, hyperband and resize continue trials from checkpoints. Drop keep-checkpoints=0.",
        )
        yield (
            o.max_steps and o.grace_period > o.max_steps,
            f"grace-period is {o.grace_period}, but max-steps ends trials after {o.max_steps}. "
            "Lower grace-period.",
        )
        yield (
            o.resize == "no"
            and (o.resize_by or o.resize_times or o.resize_reserve or o.resize_workers),
            "the resize-* options do nothing alone. Add resize=even or resize=best.",
        )
        yield (
            o.resize != "no" and (o.average_over or o.gpu_by or o.gpus_per_trial % 1),
            "resize works with whole GPUs, and without average-over or gpu-by. Drop one of them.",
        )
        yield (
            (o.resize_by or {}).get("GPU", 0) % 1,
            "resize-by adds whole GPUs only. Round its GPU amount.",
        )
        yield (
            o.resize_workers and o.resize_by,
            "resize-workers adds workers of cpus-per-trial and gpus-per-trial. Drop resize-by.",
        )


def _canonical(value: Any) -> str:
    """The same for a value that was stored as JSON and read back."""
    return json.dumps(json.loads(json.dumps(value, default=str)), sort_keys=True)
