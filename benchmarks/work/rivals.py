"""The same grid without the plugin: `rivals.py defaults|reuse|limit LRS HIDDENS`."""

import itertools
import json
import multiprocessing
import os
import sys

kind, lrs, hiddens = sys.argv[1], json.loads(sys.argv[2]), json.loads(sys.argv[3])


def trial(config):
    import mlp  # so that the driver never imports torch

    return {"loss": mlp.train(**config)}


if kind == "limit":
    os.environ["OMP_NUM_THREADS"] = "1"
    import mlp

    with multiprocessing.get_context("fork").Pool(2) as pool:
        losses = pool.starmap(mlp.train, itertools.product(lrs, hiddens), chunksize=1)
else:
    # Loopback only and no dashboard process, which also spares Tune some of its start-up.
    from guild_raytune.compat.ray import local_ray

    local_ray.stay_on_loopback()
    local_ray.skip_dashboard()
    import ray
    from ray import tune

    ray.init(address="local", num_cpus=2, resources={"TPU": 0}, include_dashboard=False)
    space = {"lr": tune.grid_search(lrs), "hidden": tune.grid_search(hiddens)}
    config = tune.TuneConfig(reuse_actors=kind == "reuse")
    losses = [
        r.metrics["loss"] for r in tune.Tuner(trial, param_space=space, tune_config=config).fit()
    ]
assert len(losses) == len(lrs) * len(hiddens)
