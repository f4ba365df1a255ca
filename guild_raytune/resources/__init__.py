"""CPUs, GPUs and the environment: plain functions on plain data."""
