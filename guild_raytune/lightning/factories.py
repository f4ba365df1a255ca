"""Where an earlier release's entry points lead. A trial may run in an environment that has one."""

from guild_raytune.integrations.lightning.entry_points import for_lightning, for_pytorch_lightning

__all__ = ["for_lightning", "for_pytorch_lightning"]
