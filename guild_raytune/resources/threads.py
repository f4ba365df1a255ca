"""The sizes of a trial's thread pools, and each rank's share of them.

Every Python process of a trial imports this, so it must stay cheap.
"""

from collections.abc import Mapping, MutableMapping

OPENMP = "OMP_NUM_THREADS"
_FOLLOW_OPENMP = ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS")
# TensorFlow, JAX and numba do not look at OMP_NUM_THREADS.
_OWN_POOLS = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "PJRT_NPROC", "NUMBA_NUM_THREADS")
VARIABLES = (OPENMP, *_FOLLOW_OPENMP, *_OWN_POOLS)
# The count that we chose and the variables that got it, as in `4 OMP_NUM_THREADS PJRT_NPROC`.
CHOSEN = "GUILD_RAYTUNE_THREADS"
# How many ranks a launcher starts on this machine: torchrun and accelerate, Open MPI, and MPICH.
_LOCAL_RANKS = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")


def counts(env: Mapping[str, str], threads: int, workers: int = 1) -> dict[str, str]:
    """The variables to add. A user's OMP_NUM_THREADS holds for every library and every rank.

    With several `workers`, `threads` is each worker's share already.
    """
    if given := _openmp_count(env):
        return {name: str(given) for name in _OWN_POOLS if not env.get(name)}
    added = {name: str(threads) for name in VARIABLES if not env.get(name)}
    if workers == 1:
        added[CHOSEN] = " ".join([str(threads), *added])
    return added


def local_ranks(env: Mapping[str, str]) -> int:
    for name in _LOCAL_RANKS:
        if env.get(name, "").isdecimal():
            return max(1, int(env[name]))
    return 1


def share(env: MutableMapping[str, str], ranks: int) -> int | None:
    """Divides the counts that we chose among the ranks. Returns a rank's count, if it changed.

    Where a script has set OMP_NUM_THREADS since, the other pools get that count undivided.
    """
    if CHOSEN not in env:
        return None
    chosen, *names = env[CHOSEN].split()
    if env.get(OPENMP) == chosen and ranks <= 1:
        return None
    count = max(1, int(chosen) // ranks)
    if env.get(OPENMP) != chosen:
        count = _openmp_count(env) or count
    del env[CHOSEN]  # or what a rank starts would divide them again
    env.update({name: str(count) for name in names if env.get(name) == chosen})
    return count


def _openmp_count(env: Mapping[str, str]) -> int | None:
    """The variable may list a count for each level of nesting."""
    first = env.get(OPENMP, "").partition(",")[0].strip()
    return int(first) if first.isdecimal() else None
