"""Starts a lone run, or a re-run, of an operation whose flags, links or secrets the plugin handles.

Guild calls no plugin when it repeats a run, so the stored command must be enough by itself.
"""

import os
import signal

from guild_raytune.compat.guild import secrets
from guild_raytune.compat.guild.operation import Operation
from guild_raytune.compat.guild.runs import LAUNCH, Run
from guild_raytune.core import exit_handling
from guild_raytune.core.errors import UsageError
from guild_raytune.flags import outputs
from guild_raytune.flags.invocation import Invocation
from guild_raytune.runner.project_files import ProjectFiles


def main() -> int:
    run = Run.current()
    given, invocation = run.get("flags", {}), Invocation(operation := Operation(run))
    secrets.restore_in_lone_run()
    files = ProjectFiles.load(run.extra(LAUNCH))
    flags = invocation.with_own_outputs(files.with_absolute_paths(given), run, is_trial=False)
    args, env = invocation.command(flags, run)
    run.set("cmd", args)
    if flags != given:
        operation.set_flags(run, flags, args)
        operation.resolve_dependencies(run, lambda path: path)  # a config file may hold the flag
        os.environ.update({name: env[name] for name in env if name.startswith("FLAG_")})
    invocation.write_files(flags, run)
    files.link_into(run.dir, env)
    outputs.make(invocation.output_folders(flags, run))
    for signum in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(signum, signal.SIG_DFL)
    args = invocation.started(args, os.environ)
    variables = invocation.variables(flags) | invocation.wandb_variables(run)
    try:
        os.execvpe(args[0], args, os.environ | variables)
    except OSError as error:
        raise UsageError(f"cannot run {args[0]}: {error.strerror}") from None


if __name__ == "__main__":
    exit_handling.run(main)
