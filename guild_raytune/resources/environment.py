"""What must change in a lone run's environment so that trials keep their CPUs and GPUs."""

import re
from collections.abc import Collection, Mapping

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.errors import UsageError
from guild_raytune.resources import threads
from guild_raytune.resources.gpus import VISIBLE

# With one of these set, `import torch` narrows the process, and all it starts, to one core.
BINDING = (
    "OMP_PROC_BIND",
    "OMP_PLACES",
    "GOMP_CPU_AFFINITY",
    "KMP_AFFINITY",
    "KMP_HW_SUBSET",
    "KMP_PLACE_THREADS",
)
# By these Lightning would take a trial for one rank of the surrounding job.
SLURM_TASK = (
    "SLURM_NTASKS",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_PROCID",
    "SLURM_LOCALID",
    "SLURM_NODEID",
)
OF_THE_MACHINE = frozenset(
    f"{VISIBLE} CONDA_PREFIX HOME HOSTNAME LD_LIBRARY_PATH PATH PYTHONHOME PYTHONPATH SHELL TMPDIR "
    "USER VIRTUAL_ENV".split()
)
# Without these, JAX and TensorFlow take most of a GPU's memory as they start.
_MEMORY_AS_NEEDED = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
_FOR_LIBRARIES = re.compile(
    r"(?:PY)?TORCH|PYTHON|MPL|XGBOOST|TRANSFORMERS|TOKENIZERS|OPENBLAS|NUMEXPR|SKLEARN|TQDM|NUMBA"
    r"|(?:ATEN|CUDA|CUDNN|DNNL|G?OMP|HF|JAX|KERAS|KMP|LD|MKL|NCCL|NPY|ONEDNN|PL|SCIPY|TF|XLA)_"
    r"|PJRT_"
)


def is_for_a_library(name: str) -> bool:
    """Whether Python, or a library that the fork server imports, may read it at start-up."""
    return _FOR_LIBRARIES.match(name) is not None


def bindings(env: Mapping[str, str]) -> list[str]:
    """The variables in `env` that bind OpenMP's threads."""
    off = ("", "false", "disabled", "none")
    return [name for name in BINDING if env.get(name, "").lower() not in off]


def unbound(env: Mapping[str, str]) -> dict[str, str]:
    dropped = bindings(env)
    kept = {name: value for name, value in env.items() if name not in dropped}
    # LLVM's OpenMP 16 and 17 narrow a forked child if this is unset. With `disabled` in place of
    # `none`, 18 and later abort at every fork.
    return kept | {"KMP_AFFINITY": "none"}


def for_trial(
    lone: Mapping[str, str], allocation: Allocation, keep_binding: bool
) -> dict[str, str]:
    env = dict(lone) if keep_binding else unbound(lone)
    for name in SLURM_TASK:
        env.pop(name, None)
    if allocation.gpus:  # by default CUDA puts the fastest first, and nvidia-smi does not
        env.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    if 0 < allocation.gpus < 1:
        env = _MEMORY_AS_NEEDED | env
    env |= threads.counts(env, allocation.threads, allocation.workers)
    return env | {VISIBLE: ",".join(allocation.devices)}


def passed(env: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """The user's variables that go to a cluster's nodes."""
    for name in names:
        if name in OF_THE_MACHINE:
            raise UsageError(f"pass-env names {name}, which each node has its own of. Drop it.")
        if name not in env:
            raise UsageError(f"pass-env names {name}, which is not set. Export it, or drop it.")
    return {
        name: env[name] for name in (*names, "LOG_LEVEL", "GUILD_HOME", "CMD_DIR") if name in env
    }


def portable(env: Mapping[str, str]) -> dict[str, str]:
    """Those of an operation's variables that mean the same on another machine."""
    kept = {name: value for name, value in env.items() if name not in OF_THE_MACHINE}
    inside = [path for path in env.get("PYTHONPATH", "").split(":") if path and path[0] != "/"]
    if inside:
        kept["PYTHONPATH"] = ":".join(inside)
    return kept
