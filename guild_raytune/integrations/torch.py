"""PyTorch reports nothing itself, but is slow to import."""

# It imports these only once they are used, and so would again in every fork.
PRELOAD = {
    "torch": ("torch._dynamo", "torch.profiler._cupti_monitor", "torch.utils.serialization.config")
}
