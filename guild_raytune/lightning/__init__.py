"""Reports from any Lightning Trainer, and the trainer behind `raytune:train`."""

DEFAULT_EPOCHS = 10
