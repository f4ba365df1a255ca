"""Holds a share of the GPU until all of its rivals do."""

import jax
import pynvml
from flags import GATES, flag, wait_for

pynvml.nvmlInit()
total = pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).total
try:
    held = [jax.numpy.zeros(total // 100, "uint8").block_until_ready() for _ in range(15)]
finally:
    (GATES / f"holds-{flag('n')}").touch()
for n in range(4):
    wait_for(f"holds-{n}")
print(f"on_gpu: {int(held[0].device.platform == 'gpu')}")
