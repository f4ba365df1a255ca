"""Which GPUs this process was given, found without starting CUDA."""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from guild_raytune.core.errors import UsageError

VISIBLE = "CUDA_VISIBLE_DEVICES"
_IDLE_MEMORY = 0.25  # of a GPU's whole; a desktop takes less


@dataclass(frozen=True)
class Gpu:
    index: str  # as nvidia-smi numbers it
    uuid: str
    slices: tuple[str, ...] | None  # their UUIDs, if it is divided with MIG

    def is_named(self, entry: str) -> bool:
        """CUDA takes the start of a UUID too, and `MIG-GPU-uuid/1/0` for a slice."""
        if entry.isdecimal():
            return int(entry) == int(self.index)
        is_old_slice = self.slices and entry.startswith(f"MIG-{self.uuid}/")
        uuids = (self.uuid, *(self.slices or ()))
        return bool(is_old_slice) or any(uuid.startswith(entry) for uuid in uuids)


def detect(env: Mapping[str, str]) -> tuple[str, ...]:
    """Without NVML, the entries of CUDA_VISIBLE_DEVICES cannot be checked, and all count."""
    found = installed()
    if VISIBLE not in env:
        each = ((gpu.index,) if gpu.slices is None else gpu.slices for gpu in found or ())
        return tuple(itertools.chain(*each))

    def names_a_gpu(entry: str) -> bool:
        if not (entry.isdecimal() or entry.startswith(("GPU-", "MIG-"))):
            return False
        return found is None or any(gpu.is_named(entry) for gpu in found)

    # CUDA too stops at the first entry that names none.
    entries = dict.fromkeys(entry.strip() for entry in env[VISIBLE].split(","))
    return tuple(itertools.takewhile(names_a_gpu, entries))


def installed() -> list[Gpu] | None:
    """None where there is no NVIDIA driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    gpus = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        with contextlib.suppress(pynvml.NVMLError):  # a cgroup keeps it from us, or it is broken
            device = pynvml.nvmlDeviceGetHandleByIndex(index)
            slices = tuple(_slices(pynvml, device)) if _is_divided(pynvml, device) else None
            gpus.append(Gpu(str(index), pynvml.nvmlDeviceGetUUID(device), slices))
    pynvml.nvmlShutdown()
    return gpus


def _is_divided(nvml: Any, device: Any) -> bool:
    try:
        return nvml.nvmlDeviceGetMigMode(device)[0] == nvml.NVML_DEVICE_MIG_ENABLE
    except nvml.NVMLError:  # most GPUs have no MIG
        return False


def _slices(nvml: Any, device: Any) -> Iterator[str]:
    for index in range(nvml.nvmlDeviceGetMaxMigDeviceCount(device)):
        with contextlib.suppress(nvml.NVMLError):  # that place is empty
            yield nvml.nvmlDeviceGetUUID(nvml.nvmlDeviceGetMigDeviceHandleByIndex(device, index))


def in_use(devices: Collection[str]) -> tuple[str, ...]:
    """Those on which some process computes."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return ()
    busy = tuple(name for name in devices if _is_in_use(pynvml, name))
    pynvml.nvmlShutdown()
    return busy


def _is_in_use(nvml: Any, name: str) -> bool:
    """In a container NVML lists no process of another container, but counts its memory."""
    try:
        device = handle(nvml, name)
        if nvml.nvmlDeviceGetComputeRunningProcesses(device):
            return True
        memory = nvml.nvmlDeviceGetMemoryInfo(device)
    except (nvml.NVMLError, AttributeError):  # this driver or binding cannot tell
        return False
    return bool(memory.used > _IDLE_MEMORY * memory.total)


def handle(nvml: Any, name: str) -> Any:
    if name.isdecimal():
        return nvml.nvmlDeviceGetHandleByIndex(int(name))
    return nvml.nvmlDeviceGetHandleByUUID(name)


def refuse_slices_among(devices: Collection[str]) -> None:
    """Raises if any is a MIG slice. Call it where a trial would get several of the devices."""
    divided = [gpu for gpu in installed() or () if gpu.slices is not None]
    slices = [d for d in devices if d.startswith("MIG-") or any(g.is_named(d) for g in divided)]
    if not slices:
        return
    remedy = "Give each trial one worker and at most one GPU"
    if len(whole := [device for device in devices if device not in slices]) > 1:
        remedy += f", or use only the whole GPUs with --gpus {','.join(whole)}"
    raise UsageError(
        f"a trial would get several GPUs, but {slices[0]} is a MIG slice, and CUDA lets a process "
        f"use only one of those. {remedy}."
    )


def arrange(visible: tuple[str, ...], count: int | None, order: tuple[str, ...]) -> tuple[str, ...]:
    """The devices that a search reserves, in the order in which it hands them out.

    A count above what is visible reserves the visible devices again, and never one that the user
    was not given. With none visible, the devices are logical ones numbered from 0.
    """
    if count is None:
        count = len(visible)
    visible = visible or tuple(map(str, range(count)))
    if not set(order) <= set(visible):
        if not all(entry.isdecimal() and int(entry) < len(visible) for entry in order):
            raise UsageError(
                f"gpu-order is {','.join(order)}, but the GPUs are: {','.join(visible) or 'none'}. "
                "Name those, or their positions from 0."
            )
        order = tuple(visible[int(entry)] for entry in order)
    ordered = dict.fromkeys(order + visible)
    return tuple(itertools.islice(itertools.cycle(ordered), count))
