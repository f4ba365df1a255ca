"""Adapters for the searchers and schedulers of Ray Tune."""
