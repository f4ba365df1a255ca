"""What a trial is given to run on."""

from dataclasses import dataclass

from guild_raytune.core.text import amount


@dataclass(frozen=True)
class Allocation:
    """The CPUs and GPUs that a trial holds. `cpus` and `gpus` are each worker's."""

    cpus: float = 1
    gpus: float = 0
    workers: int = 1
    devices: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them
    cores: tuple[int, ...] = ()  # the affinity mask, where trials are pinned

    @property
    def total_cpus(self) -> float:
        return self.cpus * self.workers

    @property
    def total_gpus(self) -> float:
        return self.gpus * self.workers

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    def describe(self) -> str:
        size = f"{amount(self.cpus, 'CPU')} and {amount(self.gpus, 'GPU')}"
        return f"{self.workers} workers of {size}" if self.workers > 1 else size
