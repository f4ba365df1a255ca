"""Hands flags to a script as a W&B sweep agent does: in `wandb.config`, and by its macros."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from guild_raytune.core.values import Flags

CONFIG_VARIABLE = "WANDB_SWEEP_PARAM_PATH"  # wandb locks the values in that file
CONFIG_FILE, JSON_FILE = "raytune-wandb-config.yaml", "raytune-wandb-config.json"
ENVVAR = re.compile(r"\$\{envvar:([A-Z0-9_]*)\}")


def _pairs(prefix: str) -> Callable[[Flags], list[str]]:
    return lambda config: [f"{prefix}{name}={value}" for name, value in config.items()]


def _with_switches(config: Flags) -> list[str]:
    kept = ((name, value) for name, value in config.items() if value is not False)
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in kept]


MACROS: dict[str, Callable[[Flags], list[str]]] = {
    "${args}": _pairs("--"),
    "${args_no_hyphens}": _pairs(""),
    "${args_append_hydra}": _pairs("+"),
    "${args_override_hydra}": _pairs("++"),
    "${args_no_boolean_flags}": _with_switches,
    "${args_no_equals}": lambda config: [w for n, v in config.items() for w in (f"--{n}", str(v))],
    "${args_json}": lambda config: [json.dumps(config)],
    "${args_json_file}": lambda _config: [JSON_FILE],
}


@dataclass(frozen=True)
class Agent:
    keys: dict[str, list[str]] = field(default_factory=dict)  # each flag's place in the config
    alone: list[str] = field(default_factory=list)  # the flags that are passed in no other way
    variables: dict[str, str] = field(default_factory=dict)  # such as WANDB_PROJECT

    def config(self, flags: Flags) -> Flags:
        config: Flags = {}
        for name in sorted(flags):
            *groups, last = self.keys.get(name, [name])
            inner = config
            for group in groups:
                inner = inner.setdefault(group, {})
            inner[last] = flags[name]
        return config


def config_text(config: Flags) -> str:
    entries: dict[str, Any] = {name: {"value": value} for name, value in config.items()}
    return yaml.safe_dump({"wandb_version": 1} | entries, sort_keys=False)


def with_arguments(words: Iterable[str], config: Flags) -> list[str]:
    return [arg for word in words for arg in (MACROS[word](config) if word in MACROS else [word])]


def with_variables(words: Iterable[str], env: Mapping[str, str]) -> list[str]:
    """As under the agent, a variable that is not set stands for its own name."""
    return [ENVVAR.sub(lambda found: env.get(found[1], found[1]), word) for word in words]
