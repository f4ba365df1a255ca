"""The options of a search. This one table feeds parsing, `--help-op` and the reference page."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean
from guild_raytune.plan import conditions
from guild_raytune.plan.conditions import Condition
from guild_raytune.plan.goals import Requirement, parse_requirements
from guild_raytune.plan.traits import FACTORY, SCHEDULERS, SEARCHERS
from guild_raytune.plan.where import MOST_CHARACTERS

# A parser raises ValueError with the rule that the value broke.
Parser = Callable[[Any], Any]

PLAIN_FLAGS = ("num-cpus", "num-gpus", "cpus-per-trial", "gpus-per-trial")
# `launch.trial_resources` puts numbers in place of AUTO. A plan that lacks one of these options is
# of an earlier release, and has the default of its field.
PER_TRIAL, AUTO = ("cpus-per-trial", "gpus-per-trial"), "auto"
SETTABLE = ("max-trials", "max-concurrent", "time-budget", "step-budget", "target", "patience")


def _number(rule: str, accept: Callable[[float], bool]) -> Parser:
    def parse(value: Any) -> float:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number) or not accept(number):
            raise ValueError(rule)
        return int(number) if number.is_integer() else number

    return parse


def _count(least: int) -> Parser:
    return _number(f"a whole number from {least}", lambda n: n >= least and n.is_integer())


_gpu_share = _number(
    "auto, 0, a fraction of one GPU from 0.01, or a whole number",
    lambda n: 0.01 <= n <= 1 or (n >= 0 and n.is_integer()),
)


def _word(value: Any) -> str:
    """Guild's YAML turns `no` and `yes` into booleans."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value).strip()


def _switch(value: Any) -> bool:
    word = _word(value).lower()
    if word not in ("yes", "true", "on", "1", "no", "false", "off", "0"):
        raise ValueError("yes or no")
    return word in ("yes", "true", "on", "1")


def _one_of(*words: str, factory: bool = False) -> Parser:
    def parse(value: Any) -> str:
        word = _word(value)
        if word.lower() in words:
            return word.lower()
        if factory and FACTORY.fullmatch(word):
            return word
        raise ValueError("one of " + ", ".join([*words, "module:factory"] if factory else words))

    return parse


def _text(value: Any) -> str:
    if isinstance(value, list | dict) or not _word(value):
        raise ValueError("one name")
    return _word(value)


def _names(value: Any) -> tuple[str, ...]:
    parts = value if isinstance(value, list) else re.split(r"[\s,]+", _word(value).strip("[]"))
    names = tuple(str(part) for part in parts if part != "")
    if not names or len(set(names)) < len(names):
        raise ValueError("a comma-separated list with no repeats")
    return names


def _comma_separated(value: Any) -> tuple[str, ...]:
    return _names(value if isinstance(value, list) else [p.strip() for p in str(value).split(",")])


def _pass_as(value: Any) -> str:
    if not re.fullmatch(r"args|equals|overrides|env|config:.+", _word(value)):
        raise ValueError("one of args, equals, overrides, env, config:FILE")
    return _word(value)


def _where(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else _word(value)
    if not 0 < len(text) <= MOST_CHARACTERS:
        raise ValueError(f"comparisons of flags, in at most {MOST_CHARACTERS} characters")
    return text


def _earlier(value: Any) -> str:
    word = _word(value).lower().removeprefix("search-")
    if not re.fullmatch("batch|sourcecode|operation|[0-9a-f]{1,32}", word):
        raise ValueError("batch, sourcecode, operation or the id of a search")
    return word


def _duration(value: Any) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([smhd]?)", _word(value).lower())
    if not match or not float(match[1]):
        raise ValueError("a time above zero, such as 90, 90s, 15m, 2h or 7d")
    return float(match[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}[match[2]]


def _amounts(value: Any) -> dict[str, float]:
    if isinstance(value, dict):
        value = " ".join(f"{name}={amount}" for name, amount in value.items())
    pair = r"(CPU|GPU)=(\d+\.?\d*|\.\d+)"
    text = _word(value).upper()
    if not re.fullmatch(rf"{pair}([\s,]+{pair})?", text):
        raise ValueError("amounts such as 'CPU=2 GPU=1'")
    amounts = {name: float(amount) for name, amount in re.findall(pair, text) if float(amount)}
    if not amounts:
        raise ValueError("an amount above zero")
    return amounts


def _option(default: Any, parse: Parser, meaning: str, shown: str | None = None) -> Any:
    shown = shown or ("none" if default in (None, ()) else _word(default))
    return field(default=default, metadata={"parse": parse, "meaning": meaning, "shown": shown})


@dataclass(frozen=True)
class Options:
    num_cpus: int | None = _option(None, _count(1), "CPUs that the search may use", "detected")
    num_gpus: int | None = _option(None, _count(0), "GPUs that the search may use", "detected")
    cpus_per_trial: float = _option(
        1,
        _number("auto or a number from 0.01", lambda n: n >= 0.01),
        "CPUs of a trial, or of each DDP worker; `auto` is an even share for a trial with GPUs, "
        "and otherwise 1",
        AUTO,
    )
    gpus_per_trial: float = _option(
        0,
        _gpu_share,
        "GPUs of a trial, or of each DDP worker; may be a fraction of one; `auto` is 1 if there "
        "are GPUs and the script can use one",
        AUTO,
    )
    max_concurrent: int | None = _option(None, _count(0), "Trials at a time", "what fits")
    address: str | None = _option(None, _text, "An existing Ray cluster: `HOST:PORT` or `auto`")
    pass_env: tuple[str, ...] = _option(
        (), _names, "Variables to send to trials on that cluster, such as `HF_TOKEN,DATA_ROOT`"
    )
    pin_cpus: bool = _option(False, _switch, "Give concurrent trials disjoint cores")
    openmp_binding: str = _option(
        "drop",
        _one_of("drop", "keep"),
        "`keep` leaves variables such as OMP_PROC_BIND set in trials",
    )
    gpu_placement: str = _option(
        "spread", _one_of("spread", "pack"), "`spread` uses the emptiest GPU, `pack` the fullest"
    )
    gpu_order: tuple[str, ...] = _option(
        (), _names, "The order in which GPUs are handed out, such as `2,0,1`", "as visible"
    )
    gpu_by: str | None = _option(
        None, _text, "A list flag whose n-th value always runs on the n-th GPU"
    )
    resize: str = _option(
        "no", _one_of("no", "even", "best"), "`even` or `best`: give idle resources to trials"
    )
    resize_by: dict[str, float] | None = _option(
        None, _amounts, "What a resize adds, such as `CPU=2 GPU=1`", "1 CPU or 1 GPU"
    )
    resize_times: int | None = _option(
        None, _count(1), "How many times a trial may grow by `resize-by`", "no limit"
    )
    resize_reserve: dict[str, float] | None = _option(
        None, _amounts, "What resizing leaves free, such as `CPU=1`"
    )
    resize_workers: bool = _option(
        False, _switch, "Give a `raytune:train` trial more DDP workers instead of larger ones"
    )
    searcher: str = _option(
        "random",
        _one_of(*SEARCHERS, factory=True),
        "`auto`, `random` (lists alone make a grid), `optuna`, `hyperopt` or `module:factory`",
        "auto with a budget, unless the space is a grid; otherwise random",
    )
    scheduler: str = _option(
        "fifo",
        _one_of(*SCHEDULERS, factory=True),
        "`auto`, `fifo` (no early stopping), `asha`, `median`, `hyperband`, `pbt` or "
        "`module:factory`",
        "fifo; auto with searcher=auto",
    )
    progress: str | None = _option(
        None,
        _text,
        "The script's counter by which trials are compared, such as `epoch` or `global_step`",
        "detected",
    )
    grace_period: int = _option(
        1, _count(1), "Steps before `auto`, `asha`, `median` or `pbt` may act"
    )
    reduction_factor: float = _option(
        3,
        _number("a number from 1.1", lambda n: n >= 1.1),
        "`asha` and `hyperband` keep one trial in this many at each rung",
    )
    perturb_every: int = _option(4, _count(1), "Steps between the decisions of `pbt`")
    max_steps: int | None = _option(
        None, _count(1), "End a trial after this many steps", "no limit"
    )
    wind_down: float | None = _option(
        None,
        _duration,
        "How long a trial at `max-steps` may take to save and exit",
        "30s; 5m for a supported framework",
    )
    time_budget: float | None = _option(
        None, _duration, "End the search after this long: `90`, `90s`, `15m`, `2h`"
    )
    step_budget: int | None = _option(
        None, _count(1), "End the search after this many steps of all trials together"
    )
    target: float | None = _option(
        None,
        _number("a number", math.isfinite),
        "End the search once a completed trial reaches this value",
    )
    patience: int | None = _option(
        None, _count(1), "End the search after this many configurations without a better winner"
    )
    trial_timeout: float | None = _option(None, _duration, "End a trial after it ran this long")
    retries: int = _option(
        0,
        _count(-1),
        "Retries of a failed trial; `-1` retries without limit after lack of memory or a lost "
        "node, and never after other errors",
    )
    max_failures_in_a_row: int | None = _option(
        None,
        _count(0),
        "Stop after this many trials in a row fail with the same error; `0` is no limit",
        "10; no limit for grids and batch files",
    )
    retry_failed: bool = _option(False, _switch, "On `--restart`, run the failed trials again")
    rank_by: str = _option(
        "auto",
        _one_of("auto", "last", "best", "mean"),
        "Which value of a trial counts: `auto` follows the script; `last`; `best`; or `mean`, of "
        "the last tenth of its steps",
    )
    also_minimize: tuple[str, ...] = _option(
        (), _comma_separated, "Further objectives to minimize, such as `latency,sys/peak_memory_mb`"
    )
    also_maximize: tuple[str, ...] = _option((), _comma_separated, "Further objectives to maximize")
    require: tuple[Requirement, ...] = _option(
        (), parse_requirements, "What a winner must satisfy, such as `latency<5,recall>=0.9`"
    )
    when: tuple[Condition, ...] = _option(
        (), conditions.parse, "Flags that apply only sometimes, such as `momentum:optimizer=sgd`"
    )
    where: str | None = _option(
        None,
        _where,
        "What a configuration must satisfy before it runs: `dim%heads==0,warmup<steps`",
    )
    average_over: str | None = _option(
        None, _text, "A list flag: run each configuration once per value, and rank by the mean"
    )
    prev_trials: str = _option(
        "batch",
        _earlier,
        "What a search learns from: itself alone (`batch`), the search with a given id, or runs "
        "with the same `sourcecode` or `operation`",
    )
    keep_checkpoints: int | None = _option(
        None,
        _count(0),
        "Checkpoints kept per trial; `0` saves none",
        "1, while the trial can go on or is among the best",
    )
    preload: str = _option(
        "auto",
        _one_of("auto", "no", "always"),
        "`no` starts each trial in a new interpreter; `always` forks GPU trials too",
    )
    pass_as: str | None = _option(
        None,
        _pass_as,
        "How flags are passed: `args`, `equals`, `overrides`, `env` or `config:FILE`",
        "detected",
    )
    link: tuple[str, ...] = _option(
        (),
        _comma_separated,
        "Files or folders of the project that trials share and may write to, such as `cache`",
    )
    publish: str | None = _option(
        None, _text, "A folder for the report, kept up to date as trials end"
    )
    publish_top: int = _option(3, _count(0), "Trials that get a page of their own in that report")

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
        values = {}
        for name, value in given.items():
            row = TABLE[option_name(name)]
            if value is None or (value == AUTO and option_name(name) in PER_TRIAL):
                continue
            try:
                values[row.name] = row.metadata["parse"](value)
            except ValueError as rule:
                raise UsageError(
                    f"option {option_name(name)} must be {rule}, but is '{_word(value)}'"
                ) from None
        if searcher := SEARCHERS.get(values.get("searcher", "")):
            values.setdefault("scheduler", searcher.scheduler)
        return cls(**values)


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
