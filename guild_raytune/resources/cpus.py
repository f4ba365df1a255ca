"""How many CPUs this process was really given, and how its cores are laid out."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class CpuLimits:
    mask: tuple[int, ...]
    cpuset: tuple[int, ...] | None = None
    quota: float | None = None
    slurm: int | None = None

    @property
    def by_source(self) -> dict[str, float]:
        limits = {
            "the affinity mask": len(self.mask),
            "the cgroup cpuset": self.cpuset and len(self.cpuset),
            "the cgroup quota": self.quota,
            "SLURM": self.slurm,
        }
        return {source: limit for source, limit in limits.items() if limit}

    @property
    def count(self) -> int:
        return max(1, int(min(self.by_source.values())))

    @property
    def source(self) -> str:
        """What sets the count."""
        return min(self.by_source, key=self.by_source.__getitem__)


def current_mask() -> tuple[int, ...]:
    return tuple(sorted(os.sched_getaffinity(0)))


def detect(env: Mapping[str, str], mask: tuple[int, ...], root: Path = Path("/")) -> CpuLimits:
    quotas = [quota for folder in _cgroups(root, "cpu") if (quota := _quota(folder))]
    cpusets = [
        cpus
        for folder in _cgroups(root, "cpuset")
        for name in ("cpuset.cpus.effective", "cpuset.effective_cpus", "cpuset.cpus")
        if (cpus := parse_cpu_list(_read(folder / name)))
    ]
    slurm = env.get("SLURM_CPUS_PER_TASK") or env.get("SLURM_CPUS_ON_NODE") or ""
    return CpuLimits(
        mask,
        cpuset=min(cpusets, key=len, default=None),
        quota=min(quotas, default=None),
        slurm=int(slurm) if slurm.isdecimal() else None,
    )


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """This process's groups and their ancestors, whose limits also apply, in v1 and v2."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for mount in {controllers, controllers and controller}:
            for folder in (group, *group.parents):
                yield root / "sys/fs/cgroup" / mount / folder


def _quota(folder: Path) -> float | None:
    words = _read(folder / "cpu.max").split() or [
        _read(folder / "cpu.cfs_quota_us"),
        _read(folder / "cpu.cfs_period_us"),
    ]
    if len(words) != 2 or not all(word.isdecimal() and int(word) for word in words):
        return None
    return int(words[0]) / int(words[1])


def parse_cpu_list(text: str) -> tuple[int, ...]:
    """Reads the kernel's `0-3,8`."""
    cpus: set[int] = set()
    for part in filter(None, text.split(",")):
        first, _, last = part.partition("-")
        cpus.update(range(int(first), int(last or first) + 1))
    return tuple(sorted(cpus))


def format_cpu_list(cpus: tuple[int, ...]) -> str:
    members = set(cpus)
    firsts = sorted(cpu for cpu in members if cpu - 1 not in members)
    lasts = sorted(cpu for cpu in members if cpu + 1 not in members)
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


@dataclass(frozen=True, order=True)
class Cpu:
    """A logical CPU. Hyperthread siblings have the same `core`."""

    node: int
    core: int
    id: int


def topology(mask: tuple[int, ...], root: Path = Path("/")) -> tuple[Cpu, ...]:
    def describe(cpu: int) -> Cpu:
        folder = root / f"sys/devices/system/cpu/cpu{cpu}"
        siblings = parse_cpu_list(_read(folder / "topology/thread_siblings_list"))
        node = next((int(link.name[4:]) for link in folder.glob("node[0-9]*")), 0)
        return Cpu(node, min(siblings, default=cpu), cpu)

    return tuple(sorted(map(describe, mask)))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
