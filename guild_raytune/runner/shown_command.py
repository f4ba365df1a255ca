"""A trial's command as the console shows it."""

import os
import shlex

from guild_raytune.core import privacy
from guild_raytune.runner.job import Job

_LONGEST = 2000  # characters


def of(job: Job) -> str:
    """The variables that hold its flags come first. Of a name's two spellings, one will do."""
    secrets = privacy.secret_variables(job.env, job.secrets)
    given = (
        found for name, value in job.flags.items() for found in privacy.secrets_in(name, value)
    )
    values = privacy.spellings([*secrets, *given])
    names = (name for name in job.own_variables if name in job.env and name.isupper())
    variables = [f"{name}={shlex.quote(privacy.mask(job.env[name], values))}" for name in names]
    program, *rest = job.args
    if os.path.basename(program).startswith("python"):
        program = os.path.basename(program)
    words = (privacy.mask_named(privacy.mask(word, values)) for word in (program, *rest))
    text = " ".join([*variables, shlex.join(words)])
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
