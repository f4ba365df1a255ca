"""The search process: spaces, Ray, Tune's searchers and schedulers, and resuming."""
