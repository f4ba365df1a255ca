"""Stands in for a script's `__main__` in the processes that DDP and multiprocessing start."""

from guild_raytune.compat.guild.op_main import run_again

if __name__ in ("__main__", "__mp_main__"):
    run_again(globals())
