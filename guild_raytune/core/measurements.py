"""The names of what is measured of each trial. Guild hides `sys/` scalars unless asked for them."""

SECONDS = "sys/seconds"
CPUS_USED = "sys/cpus_used"
CPU_WAIT = "sys/cpu_wait"
PEAK_MEMORY = "sys/peak_memory_mb"
GPU_UTIL = "sys/gpu_util"
PEAK_GPU_MEMORY = "sys/peak_gpu_memory_mb"

MEANS = (CPUS_USED, CPU_WAIT, GPU_UTIL)
PEAKS = (PEAK_MEMORY, PEAK_GPU_MEMORY)
NAMES = (SECONDS, *MEANS, *PEAKS)
