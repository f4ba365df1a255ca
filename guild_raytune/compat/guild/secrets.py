"""The secrets in an operation's `env:`, which Guild would store with every run."""

import os
import re
from pathlib import Path

from guild import guildfile

from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import privacy, secret_names
from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import write_whole
from guild_raytune.core.trial_context import TrialContext

SECRETS = "raytune-secrets"  # in the `flags-extra` of a stored operation: the names left out


def withheld(run: Run) -> dict[str, str]:
    """The secrets of the operation's `env:`, read anew from its guild.yml or the environment."""
    if not (names := run.extra(SECRETS)):
        return {}
    opref = run.as_guild.opref
    try:
        models = guildfile.for_file(opref.pkg_name).models
        defined = models[opref.model_name].get_operation(opref.op_name).env
    except (OSError, KeyError, AttributeError, guildfile.GuildfileError, guildfile.NoModels):
        defined = {}
    known = os.environ | defined
    if missing := [name for name in names if name not in known]:
        raise UsageError(
            f"the secret {missing[0]} is not stored with runs, and {opref.pkg_name} no longer "
            "defines it. Set it in the environment."
        )
    return {name: str(known[name]) for name in names}


def mask_guildfile(run: Run, source_dir: Path) -> None:
    """A run's copy of guild.yml would give them away."""
    copied = source_dir / guildfile.NAME
    if (secrets := withheld(run)) and copied.exists():
        text = copied.read_text(encoding="utf-8")
        for name, value in secrets.items():
            entry = rf"""({re.escape(name)}["']?:\s*)(["']?){re.escape(value)}\2"""
            text = re.sub(entry, rf"\1'{privacy.MASK}'", text)
        # A short one may also be the name of an operation or the value of a flag.
        values = list(filter(secret_names.is_distinctive, privacy.secret_values(secrets)))
        write_whole(copied, privacy.mask(text, values))


def restore_in_lone_run() -> None:
    """A trial that Guild starts by itself, staged or re-run, gets them and stores none."""
    if "RUN_DIR" in os.environ and not TrialContext.path((run := Run.current()).dir).exists():
        os.environ.update(secrets := withheld(run))
        run.forget_secrets(secrets)
