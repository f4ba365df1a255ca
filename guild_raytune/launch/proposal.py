"""Chooses a few flags that are worth tuning, for a search that has a budget and no ranges."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Mapping

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core import metric_names
from guild_raytune.core.errors import UsageError
from guild_raytune.core.metric_names import TRAIN, words
from guild_raytune.core.values import Flags
from guild_raytune.flags import defaults
from guild_raytune.flags.defaults import Default
from guild_raytune.flags.defaults.default import without
from guild_raytune.launch import around_limits, guildfile
from guild_raytune.plan import meanings
from guild_raytune.plan.meanings import Meaning
from guild_raytune.plan.notation import parse_dimension
from guild_raytune.plan.options import Options
from guild_raytune.plan.traits import SEARCHERS

_MOST, _MOST_ALIKE, _MOST_LISTED = 5, 2, 12

# A flag with one of these words is no setting of the model or of its optimizer, or is part of
# what the objective measures.
_NEVER = set(
    """seed seeds random dir path port rank device devices gpu gpus cuda nodes node world workers
    threads jobs procs log logging verbose print save checkpoint ckpt interval freq every debug
    epoch epochs steps iter iters iterations timesteps episodes rounds estimators trees patience
    eval val test split fold folds smoothing loss criterion classes input output image img
    crop resolution data dataset env envs teacher""".split()
)
_INHERITED = ("learning_rate", "weight_decay")  # of the many that a library declares
_REGULARIZERS = (Meaning.DECAY, Meaning.DROPOUT, Meaning.REGULARIZER, Meaning.SHARE)
_PARTS_OF_A_LOSS = (Meaning.REGULARIZER, Meaning.ENTROPY, Meaning.DISCOUNT)
_OPTIMIZER = re.compile(r"(?i)\bopt(im|imizer)?([._-](name|type))?$")
_RATE_HELP = re.compile(r"\W*(the |initial |base |peak )*(learning[ -]rate|step[ -]size)\b", re.I)


def complete(definition: Definition, given: Flags, asked: Flags) -> Flags:
    """Adds ranges to `given` if it needs them, and returns the options that go with them.

    `asked` holds the command's options, with its `objective` and its `max-trials`.
    """
    block, options = guildfile.read_block(definition.block), {}
    asked = block.options | {n: None if v == "null" else v for n, v in asked.items()}
    objective = asked.pop("objective") or block.objective or definition.objective
    count = asked.pop("max-trials") or block.max_trials
    if not _needs_ranges(definition.defaults | given, asked, count):
        return {}
    pass_as, judged = asked.get("pass-as"), objective or "loss"
    found = _open_flags(definition, given, pass_as)
    if not pass_as and (file := defaults.config_file(definition, given)):
        with_file = _open_flags(definition, given, f"config:{file}")
        if plain := ranges(found, judged):
            differs = ranges(with_file, judged) not in (plain, {})
            needs_file = differs and defaults.does_config_win(definition, given)
        else:
            needs_file = bool(ranges(with_file, judged)) or not _numbers(found)
        if needs_file:
            found, options = with_file, {"pass-as": f"config:{file}"}
    if not (proposed := ranges(found, judged)):
        raise _refusal(found, options)
    given.update(proposed)
    declared = {name: found[name].limits for name in proposed if found[name].limits != (None, None)}
    around_limits.apply(declared | definition.limits, given, definition.defaults)
    print("No flag has a range, so the search proposes these. You can also give your own:")
    print(f"  {_as_arguments({name: given[name] for name in proposed}, options)}", flush=True)
    return options if objective else options | {"searcher": asked.get("searcher") or "auto"}


def _needs_ranges(flags: Flags, asked: Flags, count: int | None) -> bool:
    """A searcher from a factory may have a space of its own."""
    limits = ("time-budget", "step-budget", "patience")
    options = Options.parse({name: asked.get(name) for name in (*limits, "searcher")})
    has_budget = options.has_budget or (count or 0) > 1
    if not has_budget or options.searcher not in SEARCHERS:
        return False
    dimensions = {name: parse_dimension(name, value) for name, value in flags.items()}
    searched = {name for name, each in dimensions.items() if each and each.size != 1}
    return searched <= {asked.get("average-over")}


def _open_flags(definition: Definition, given: Flags, pass_as: str | None) -> dict[str, Default]:
    """A flag that the user has given a value keeps it."""
    found = defaults.find(definition, given, pass_as)
    return without(found, [*given, *definition.with_choices])


def ranges(found: Mapping[str, Default], objective: str) -> dict[str, str]:
    meant = {name: _meaning(name, each, objective) for name, each in _numbers(found).items()}
    optimizers = (each.value for name, each in found.items() if _OPTIMIZER.search(name))
    if any("adam" in str(each).lower() for each in optimizers):  # which has no such momentum
        meant = {name: each for name, each in meant.items() if each != Meaning.MOMENTUM}
    chosen, counts = dict[str, str](), Counter[Meaning]()
    for meaning in Meaning:
        for name in sorted((name for name in meant if meant[name] == meaning), key=len):
            counts[meaning] += 1
            if counts[meaning] <= _MOST_ALIKE and len(chosen) < _MOST:
                chosen[name] = _around(found[name])
    return chosen


def _as_arguments(flags: Mapping[str, str], options: Mapping[str, str]) -> str:
    pairs = [f"{shlex.quote(name)}={shlex.quote(value)}" for name, value in flags.items()]
    return " ".join(pairs + [f"-Fo {shlex.quote(f'{n}={v}')}" for n, v in options.items()])


def _refusal(found: Mapping[str, Default], options: Mapping[str, str]) -> UsageError:
    """For a script in which no flag is clearly worth tuning."""
    own = [name for name, each in _numbers(found).items() if not each.is_inherited]
    if not own:
        return UsageError(
            "no flag has a range, and none with a number as its default was found to propose. "
            "Name those to search, as in lr='around[0.001]'. If the script reads them from a file, "
            "also add -Fo pass-as=config:FILE. If they stand in a function or a call, first move "
            "them into variables at its top."
        )
    lines = [
        f"  {_as_arguments({name: _around(found[name])}, {})}  {found[name].help[:60]}"
        for name in own[:_MOST_LISTED]
    ]
    if options:
        lines.append(f"They also need {_as_arguments({}, options)}")
    return UsageError(
        "no flag has a range, and none is clearly worth tuning. Add those that you want to "
        "search to the command:\n" + "\n".join(line.rstrip() for line in lines)
    )


def _numbers(found: Mapping[str, Default]) -> dict[str, Default]:
    """Those that may be tuned at all. A negative one mostly means that something is off."""
    return {
        name: each
        for name, each in found.items()
        if type(each.value) in (int, float) and 0 <= each.value < math.inf and _may_be_tuned(name)
    }


def _may_be_tuned(name: str) -> bool:
    group, _, last = name.rpartition(".")
    if re.fullmatch(r"min_data_in_leaf|lora_rank", last):
        return True
    return _NEVER.isdisjoint(words(last)) and _NEVER.isdisjoint(words(group))


def _meaning(name: str, default: Default, objective: str) -> Meaning | None:
    """None unless it is clearly worth tuning."""
    meaning, value = meanings.of(name), default.value
    if not meaning and isinstance(value, float) and _RATE_HELP.match(default.help):
        meaning = None if meanings.is_of_a_schedule(name) else Meaning.RATE
    if default.is_inherited and name.rpartition(".")[2] not in _INHERITED:
        return None
    if meaning not in meanings.WHOLE and default.kind == "int" and value > 1:
        return None  # such as `l1=120`, the size of a layer
    is_loss = "loss" in words(objective)
    if is_loss and meaning in _PARTS_OF_A_LOSS:
        return None
    if meaning in _REGULARIZERS and metric_names.split_of(objective) == TRAIN:
        return None  # they only ever raise it
    if meaning in (Meaning.DROPOUT, Meaning.MOMENTUM, Meaning.SHARE, Meaning.DISCOUNT):
        return meaning if value < 1 or (value == 1 and meaning == Meaning.SHARE) else None
    return meaning if value or meaning in (*_REGULARIZERS, Meaning.ENTROPY) else None


def _around(default: Default) -> str:
    return f"around[{float(default.value) if default.kind == 'float' else default.value!r}]"
