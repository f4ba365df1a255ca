"""The options of a search. This one table feeds parsing, `--help-op` and the reference page."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean
from guild_raytune.plan import conditions
from guild_raytune.plan import option_values as values
from guild_raytune.plan.conditions import Condition
from guild_raytune.plan.goals import Requirement, parse_requirements
from guild_raytune.plan.traits import SCHEDULERS, SEARCHERS

PLAIN_FLAGS = ("num-cpus", "num-gpus", "cpus-per-trial", "gpus-per-trial")
# `launch.trial_resources` puts numbers in place of AUTO. A plan that lacks one of these options is
# of an earlier release, and has the default of its field.
PER_TRIAL, AUTO = ("cpus-per-trial", "gpus-per-trial"), "auto"
SETTABLE = ("max-trials", "max-concurrent", "time-budget", "step-budget", "target", "patience")


def _option(default: Any, parse: values.Parser, meaning: str, shown: str | None = None) -> Any:
    shown = shown or ("none" if default in (None, ()) else values.as_word(default))
    return field(default=default, metadata={"parse": parse, "meaning": meaning, "shown": shown})


@dataclass(frozen=True)
class Options:
    num_cpus: int | None = _option(
        None, values.count(1), "CPUs that the search may use", "detected"
    )
    num_gpus: int | None = _option(
        None, values.count(0), "GPUs that the search may use", "detected"
    )
    cpus_per_trial: float = _option(
        1,
        values.number_that("auto or a number from 0.01", lambda n: n >= 0.01),
        "CPUs of a trial, or of each DDP worker; `auto` is an even share for a trial with GPUs, "
        "and otherwise 1",
        AUTO,
    )
    gpus_per_trial: float = _option(
        0,
        values.gpu_share,
        "GPUs of a trial, or of each DDP worker; may be a fraction of one; `auto` is 1 if there "
        "are GPUs and the script can use one",
        AUTO,
    )
    max_concurrent: int | None = _option(None, values.count(0), "Trials at a time", "what fits")
    address: str | None = _option(
        None, values.one_name, "An existing Ray cluster: `HOST:PORT` or `auto`"
    )
    pass_env: tuple[str, ...] = _option(
        (),
        values.name_list,
        "Variables to send to trials on that cluster, such as `HF_TOKEN,DATA_ROOT`",
    )
    pin_cpus: bool = _option(False, values.switch, "Give concurrent trials disjoint cores")
    openmp_binding: str = _option(
        "drop",
        values.one_of("drop", "keep"),
        "`keep` leaves variables such as OMP_PROC_BIND set in trials",
    )
    gpu_placement: str = _option(
        "spread",
        values.one_of("spread", "pack"),
        "`spread` uses the emptiest GPU, `pack` the fullest",
    )
    gpu_order: tuple[str, ...] = _option(
        (),
        values.name_list,
        "The order in which GPUs are handed out, such as `2,0,1`",
        "as visible",
    )
    gpu_by: str | None = _option(
        None, values.one_name, "A list flag whose n-th value always runs on the n-th GPU"
    )
    resize: str = _option(
        "no", values.one_of("no", "even", "best"), "`even` or `best`: give idle resources to trials"
    )
    resize_by: dict[str, float] | None = _option(
        None, values.resource_amounts, "What a resize adds, such as `CPU=2 GPU=1`", "1 CPU or 1 GPU"
    )
    resize_times: int | None = _option(
        None, values.count(1), "How many times a trial may grow by `resize-by`", "no limit"
    )
    resize_reserve: dict[str, float] | None = _option(
        None, values.resource_amounts, "What resizing leaves free, such as `CPU=1`"
    )
    resize_workers: bool = _option(
        False, values.switch, "Give a `raytune:train` trial more DDP workers instead of larger ones"
    )
    searcher: str = _option(
        "random",
        values.one_of(*SEARCHERS, factory=True),
        "`auto`, `random` (lists alone make a grid), `optuna`, `hyperopt` or `module:factory`",
        "auto with a budget, unless the space is a grid; otherwise random",
    )
    scheduler: str = _option(
        "fifo",
        values.one_of(*SCHEDULERS, factory=True),
        "`auto`, `fifo` (no early stopping), `asha`, `median`, `hyperband`, `pbt` or "
        "`module:factory`",
        "fifo; auto with searcher=auto",
    )
    progress: str | None = _option(
        None,
        values.one_name,
        "The script's counter by which trials are compared, such as `epoch` or `global_step`",
        "detected",
    )
    grace_period: int = _option(
        1, values.count(1), "Steps before `auto`, `asha`, `median` or `pbt` may act"
    )
    reduction_factor: float = _option(
        3,
        values.number_that("a number from 1.1", lambda n: n >= 1.1),
        "`asha` and `hyperband` keep one trial in this many at each rung",
    )
    perturb_every: int = _option(4, values.count(1), "Steps between the decisions of `pbt`")
    max_steps: int | None = _option(
        None, values.count(1), "End a trial after this many steps", "no limit"
    )
    wind_down: float | None = _option(
        None,
        values.duration,
        "How long a trial at `max-steps` may take to save and exit",
        "30s; 5m for a supported framework",
    )
    time_budget: float | None = _option(
        None, values.duration, "End the search after this long: `90`, `90s`, `15m`, `2h`"
    )
    step_budget: int | None = _option(
        None, values.count(1), "End the search after this many steps of all trials together"
    )
    target: float | None = _option(
        None,
        values.number_that("a number", math.isfinite),
        "End the search once a completed trial reaches this value",
    )
    patience: int | None = _option(
        None,
        values.count(1),
        "End the search after this many configurations without a better winner",
    )
    trial_timeout: float | None = _option(
        None, values.duration, "End a trial after it ran this long"
    )
    retries: int = _option(
        0,
        values.count(-1),
        "Retries of a failed trial; `-1` retries without limit after lack of memory or a lost "
        "node, and never after other errors",
    )
    max_failures_in_a_row: int | None = _option(
        None,
        values.count(0),
        "Stop after this many trials in a row fail with the same error; `0` is no limit",
        "10; no limit for grids and batch files",
    )
    retry_failed: bool = _option(
        False, values.switch, "On `--restart`, run the failed trials again"
    )
    rank_by: str = _option(
        "auto",
        values.one_of("auto", "last", "best", "mean"),
        "Which value of a trial counts: `auto` follows the script; `last`; `best`; or `mean`, of "
        "the last tenth of its steps",
    )
    also_minimize: tuple[str, ...] = _option(
        (),
        values.comma_separated,
        "Further objectives to minimize, such as `latency,sys/peak_memory_mb`",
    )
    also_maximize: tuple[str, ...] = _option(
        (), values.comma_separated, "Further objectives to maximize"
    )
    require: tuple[Requirement, ...] = _option(
        (), parse_requirements, "What a winner must satisfy, such as `latency<5,recall>=0.9`"
    )
    when: tuple[Condition, ...] = _option(
        (), conditions.parse, "Flags that apply only sometimes, such as `momentum:optimizer=sgd`"
    )
    where: str | None = _option(
        None,
        values.where,
        "What a configuration must satisfy before it runs: `dim%heads==0,warmup<steps`",
    )
    average_over: str | None = _option(
        None,
        values.one_name,
        "A list flag: run each configuration once per value, and rank by the mean",
    )
    prev_trials: str = _option(
        "batch",
        values.earlier,
        "What a search learns from: itself alone (`batch`), the search with a given id, or runs "
        "with the same `sourcecode` or `operation`",
    )
    keep_checkpoints: int | None = _option(
        None,
        values.count(0),
        "Checkpoints kept per trial; `0` saves none",
        "1, while the trial can go on or is among the best",
    )
    preload: str = _option(
        "auto",
        values.one_of("auto", "no", "always"),
        "`no` starts each trial in a new interpreter; `always` forks GPU trials too",
    )
    pass_as: str | None = _option(
        None,
        values.pass_as,
        "How flags are passed: `args`, `equals`, `overrides`, `env` or `config:FILE`",
        "detected",
    )
    link: tuple[str, ...] = _option(
        (),
        values.comma_separated,
        "Files or folders of the project that trials share and may write to, such as `cache`",
    )
    publish: str | None = _option(
        None, values.one_name, "A folder for the report, kept up to date as trials end"
    )
    publish_top: int = _option(
        3, values.count(0), "Trials that get a page of their own in that report"
    )

    @property
    def uses_gpus(self) -> bool:
        return bool(self.gpus_per_trial or "GPU" in (self.resize_by or {}))

    @property
    def has_budget(self) -> bool:
        return bool(self.time_budget or self.step_budget or self.patience)

    @property
    def earlier_search(self) -> str | None:
        """The id that `prev-trials` gives, if it gives one."""
        is_word = self.prev_trials in ("batch", "sourcecode", "operation")
        return None if is_word else self.prev_trials

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Options":
        parsed = {}
        for name, value in given.items():
            row = TABLE[option_name(name)]
            if value is None or (value == AUTO and option_name(name) in PER_TRIAL):
                continue
            try:
                parsed[row.name] = row.metadata["parse"](value)
            except ValueError as rule:
                raise UsageError(
                    f"option {option_name(name)} must be {rule}, but is '{values.as_word(value)}'"
                ) from None
        if searcher := SEARCHERS.get(parsed.get("searcher", "")):
            parsed.setdefault("scheduler", searcher.scheduler)
        return cls(**parsed)


TABLE = {row.name.replace("_", "-"): row for row in fields(Options)}


def option_name(name: str, also: tuple[str, ...] = ()) -> str:
    """The option's proper name: `num_cpus` means `num-cpus`."""
    proper = str(name).replace("_", "-")
    if proper not in TABLE:
        raise UsageError(
            f"unknown option '{name}'.{did_you_mean(proper, [*TABLE, *also])}\n"
            "'guild run raytune --help-op' lists the options."
        )
    return proper
