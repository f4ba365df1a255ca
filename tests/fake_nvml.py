"""Stands in for pynvml on a machine with two whole GPUs, and a third that MIG divides in two."""

from types import SimpleNamespace

NVML_DEVICE_MIG_ENABLE = 1


class NVMLError(Exception):
    pass


def nvmlInit():
    return None


nvmlShutdown = nvmlInit


def nvmlDeviceGetCount():
    return 3


def nvmlDeviceGetHandleByIndex(index):
    return f"GPU-{'abc'[index]}123"


def nvmlDeviceGetUUID(device):
    return device


def nvmlDeviceGetMigMode(device):
    if device == "GPU-a123":
        raise NVMLError("not supported")
    return [int(device == "GPU-c123")] * 2


def nvmlDeviceGetMaxMigDeviceCount(_device):
    return 7


def nvmlDeviceGetMigDeviceHandleByIndex(_device, index):
    if index not in (0, 4):
        raise NVMLError("not found")
    return f"MIG-{index}"


def nvmlDeviceGetComputeRunningProcesses(_device):
    return [
        SimpleNamespace(pid=pid, usedGpuMemory=size << 20) for pid, size in ((7, 300), (8, 600))
    ]


def nvmlDeviceGetHandleByUUID(uuid):
    return uuid


def nvmlDeviceGetMemoryInfo(_device):
    return SimpleNamespace(used=1 << 20, total=8 << 30)


def nvmlDeviceGetUtilizationRates(_device):
    return SimpleNamespace(gpu=80)


def nvmlDeviceGetProcessUtilization(_device, _since):
    return [SimpleNamespace(pid=7, smUtil=30), SimpleNamespace(pid=8, smUtil=50)]
