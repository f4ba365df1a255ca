"""Reads a W&B sweep file as the flags and the options of an ordinary search."""

import math
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guild_raytune.core import input_limits
from guild_raytune.core.errors import UsageError, refusing
from guild_raytune.core.values import Flags
from guild_raytune.flags import command_line, wandb_agent
from guild_raytune.flags.passing import COMMAND_FLAG
from guild_raytune.flags.wandb_agent import Agent
from guild_raytune.launch.sweep import parameters
from guild_raytune.launch.sweep.parameters import refuse_other_keys
from guild_raytune.plan.options import Options
from guild_raytune.plan.plan import DEFAULT_TRIALS

_KEYS = """program command method metric parameters run_cap early_terminate name description project
    entity""".split()
_SEARCHERS = {"grid": "random", "random": "random", "bayes": "auto"}
_DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]


@dataclass(frozen=True)
class Sweep:
    flags: Flags  # with the command
    block: Flags  # as `raytune:` in guild.yml would hold it
    agent: Agent
    name: str | None
    description: str | None
    notes: list[str]


def read(path: Path, root: Path, given: Flags, asked: Flags) -> Sweep:
    """`given` are the command's flags, and `asked` its options, `objective` and `max-trials`."""
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise UsageError(f"cannot read {path.name}: {cause}. Name a sweep with file=.") from None
    with refusing(path.name):
        input_limits.check_yaml(text)
        data = parameters.load(text) or {}
        refuse_other_keys(data, _KEYS, "the sweep")
        return _sweep({n: v for n, v in data.items() if v is not None}, root, given, asked)


def _sweep(data: dict[str, Any], root: Path, given: Flags, asked: Flags) -> Sweep:
    if (method := str(data.get("method", ""))) not in _SEARCHERS:
        raise ValueError(f"its method must be grid, random or bayes, but is '{method}'")
    flags, keys, searcher = {}, {}, asked.get("searcher") or _SEARCHERS[method]
    for path, entry in parameters.leaves(data.get("parameters")):
        if (name := ".".join(path)) in keys or name == COMMAND_FLAG:
            raise ValueError(f"the name of the parameter {name} is taken. Rename it")
        keys[name] = path
        if name not in given:
            flags[name] = parameters.as_flag(name, entry, method == "grid")
            if "probabilities" in entry and searcher != "random":
                raise ValueError(
                    f"only a random search follows the probabilities of {name}. Remove them, or "
                    "add -Fo searcher=random"
                )
    if COMMAND_FLAG not in given:
        flags[COMMAND_FLAG] = _command(data, root)

    notes: list[str] = []
    block = {"searcher": _SEARCHERS[method], "scheduler": "fifo"} | _metric(data, asked)
    if "early_terminate" in data:
        block |= _hyperband(data["early_terminate"], notes)
    limits = {name: asked.get(name) for name in ("time-budget", "step-budget", "patience")}
    has_budget = Options.parse(limits).has_budget
    if "run_cap" in data:
        block["max-trials"] = _count(data, "run_cap")
    elif method != "grid" and not (asked["max-trials"] or has_budget):
        block["max-trials"] = DEFAULT_TRIALS
        notes.append(
            f"The sweep has no run_cap, so it ends after {DEFAULT_TRIALS} trials at most. For "
            "another limit, add -m TRIALS or -Fo time-budget=2h."
        )
    if method == "random" and has_budget:  # lists would run in a grid's order until the time is up
        lists = (n for n, v in flags.items() if isinstance(v, list) and len(v) > 1)
        if name := next((n for n in lists if n not in asked.values()), ""):
            flags[name] = parameters.weighted(flags[name], [1] * len(flags[name]))

    texts = {key: str(value) for key, value in data.items()}
    variables = {f"WANDB_{key.upper()}": texts[key] for key in ("project", "entity") if key in data}
    agent = Agent(keys, [], variables)
    return Sweep(flags, block, agent, texts.get("name"), texts.get("description"), notes)


def _command(data: dict[str, Any], root: Path) -> str:
    """The macros for arguments and variables stay, since each trial fills them in."""
    command, program = data.get("command") or _DEFAULT_COMMAND, str(data.get("program", ""))
    if not isinstance(command, list):
        raise ValueError("its command must be a list, with one argument in each item")
    words = [str(word) for word in command]
    if "${program}" in words and not program:
        raise ValueError("it names no program. Add a line such as 'program: train.py'")
    if "${program}" in words and program.endswith(".py") and not (root / program).is_file():
        raise ValueError(
            f"its program {program} is not in {root}. Run the sweep from the folder in which you "
            "would start 'wandb agent'"
        )
    if words[0] == "${env}" and not re.match(r"-|\w+=", "".join(words[1:2])):
        del words[0]  # it would only keep trials from being forked
    fixed = {"${env}": "/usr/bin/env", "${interpreter}": "python", "${program}": program}
    for word in words:
        is_known = word in fixed or word in wandb_agent.MACROS or wandb_agent.ENVVAR.search(word)
        if re.fullmatch(r"\$\{.*\}", word) and not is_known:
            raise ValueError(
                f"its command has the unknown macro {word}. Remove it. The macros are "
                f"{', '.join([*fixed, *wandb_agent.MACROS])} and ${{envvar:NAME}}"
            )
    return shlex.join(command_line.escaped(fixed.get(word, word)) for word in words)


def _metric(data: dict[str, Any], asked: Flags) -> Flags:
    if "metric" not in data:
        needs = "bayes" if data["method"] == "bayes" else "early_terminate"
        if (needs == "bayes" or needs in data) and not asked["objective"]:
            raise ValueError(f"{needs} needs a metric. Add one, or give --minimize or --maximize")
        return {}
    refuse_other_keys(metric := data["metric"], ["name", "goal", "target"], "its metric")
    name, goal = metric.get("name"), metric.get("goal", "minimize")
    if not asked["objective"] and (not name or goal not in ("minimize", "maximize")):
        raise ValueError(
            f"its metric needs a name and the goal minimize or maximize, but has '{name}' and "
            f"'{goal}'"
        )
    own = f"-{name}" if goal == "maximize" else str(name)
    if asked["objective"] not in (None, own):  # the target is one of another objective
        return {}
    target = {"target": metric["target"]} if "target" in metric else {}
    return {"maximize" if goal == "maximize" else "minimize": name} | target


def _hyperband(given: Any, notes: list[str]) -> Flags:
    """W&B's Hyperband pauses no run, and so is ASHA."""
    keys = ["type", "min_iter", "max_iter", "s", "eta", "strict"]
    refuse_other_keys(given, keys, "early_terminate")
    if given.get("type") != "hyperband":
        raise ValueError(f"early_terminate must have the type hyperband, not '{given.get('type')}'")
    if given.get("strict", True) is not True:
        raise ValueError(
            "early_terminate has strict: false, but ASHA always judges a trial by its value at "
            "the rung. Remove that key"
        )
    if type(eta := given.get("eta", 3)) not in (int, float) or not 1.1 <= eta < math.inf:
        raise ValueError(f"its eta must be a number from 1.1, but is '{eta}'")
    if "max_iter" in given and "s" in given:
        most = _count(given, "max_iter")
        halvings = min(_count(given, "s"), int(math.log(most, eta) + 1e-9))
        first, unused = max(1, int(most / eta**halvings)), ["min_iter"]
    elif "min_iter" in given:
        first, unused = _count(given, "min_iter"), ["max_iter", "s"]
    else:
        raise ValueError("early_terminate needs min_iter, or else max_iter and s")
    for key in given.keys() & unused:
        notes.append(
            f"As in W&B, the {key} of early_terminate has no effect beside its other keys."
        )
    return {"scheduler": "asha", "grace-period": first, "reduction-factor": eta}


def _count(given: dict[str, Any], key: str) -> int:
    if type(given[key]) is not int or given[key] < 1:
        raise ValueError(f"its {key} must be a whole number from 1, but is '{given[key]}'")
    return given[key]
