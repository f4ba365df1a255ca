"""What the plugin does for a script that builds its own Tuner under `guild run`."""

import os
import sys
import time
from pathlib import Path
from typing import Any

from guild_raytune.compat import patching
from guild_raytune.compat.guild.runs import Run
from guild_raytune.compat.ray import clusters, defaults, local_ray
from guild_raytune.core import eventfile
from guild_raytune.plan.options import Options
from guild_raytune.resources import environment, fit
from guild_raytune.resources.capacity import Capacity
from guild_raytune.store.search import SearchData, SearchRecord

STORAGE = "ray_results"
_MOST_TRAIN_DRIVERS = 8  # each is two idle processes


class GuildRun:
    def __init__(self, run: Run, scratch: Path) -> None:
        """Call this before the script imports anything."""
        self._run, self._scratch = run, scratch
        self._capacity = Capacity.of_this_machine(Options(), os.environ)
        self._search: SearchRecord | None = None
        self._fitting: set[Any] = set()
        self._checked = 0.0
        self._protect_mask()
        defaults.store_in(run.dir / STORAGE)
        patching.after_import("ray", lambda ray: patching.wrap(ray, "init", self._init))
        defaults.add_callback(self._callback)
        if any(b"ScalingConfig" in path.read_bytes() for path in run.dir.rglob("*.py")):
            defaults.spare_cpus_for_train_workers(min(self._capacity.cpus, _MOST_TRAIN_DRIVERS))

    def _protect_mask(self) -> None:
        if dropped := environment.bindings(os.environ):
            print(f"Dropped {', '.join(dropped)}, which would confine trials to one core")
        wanted = environment.unbound(os.environ)
        for name in {*dropped, *environment.SLURM_TASK}:
            os.environ.pop(name, None)
        os.environ["KMP_AFFINITY"] = wanted["KMP_AFFINITY"]
        os.sched_setaffinity(0, self._capacity.limits.mask)

    def _callback(self) -> Any:
        from guild_raytune.tuner.callback import GuildCallback

        GuildCallback.host = self
        return GuildCallback()

    def _init(self, rays_own: Any, address: str | None = None, **settings: Any) -> Any:
        import ray

        if ray.is_initialized():
            return rays_own(address, **settings)
        if (address or os.environ.get("RAY_ADDRESS") or clusters.latest() or "local") == "local":
            address, settings = "local", self._local_settings(settings)
        context = rays_own(address, **settings | {"log_to_driver": True})
        if settings.get("log_to_driver") is False:
            from guild_raytune.compat.ray import workers

            workers.print_no_worker_output()
        totals = ray.cluster_resources()
        held = {"cpus": totals.get("CPU", 0), "gpus": totals.get("GPU", 0)}
        self._run.set("resources", self._capacity.describe() | held)
        return context

    def _local_settings(self, given: dict[str, Any]) -> dict[str, Any]:
        self._protect_mask()  # the script may have set a binding itself
        os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "1")  # no GPU means none seen
        local_ray.stay_on_loopback()
        if not given.get("include_dashboard"):
            local_ray.skip_dashboard()
            if not given.get("_metrics_export_port"):
                local_ray.start_quickly(needs_runtime_envs=True)
        ours: dict[str, Any] = {
            "num_cpus": self._capacity.cpus,
            "include_dashboard": False,
            "_temp_dir": str(self._scratch),
        }
        if self._capacity.devices:  # or else Ray looks for those of other makers
            ours["num_gpus"] = len(self._capacity.devices)
            os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        settings = ours | {name: value for name, value in given.items() if value is not None}
        settings["resources"] = dict(settings.get("resources", {}))
        if not clusters.has_tpu():  # or else Ray may ask a metadata address
            settings["resources"].setdefault("TPU", 0)
        return settings

    def search(self) -> SearchRecord:
        run = self._run
        if not self._search:
            self._search = SearchRecord.open(run) or SearchRecord(run, SearchData("tuner"))
        return self._search

    def check(self, trials: list[Any]) -> None:
        """Ends the script if a trial can never fit, for which Tune would wait for ever."""
        if time.monotonic() - self._checked < 1:
            return
        self._checked = time.monotonic()
        for request in {trial.placement_group_factory for trial in trials} - self._fitting:
            _exit_unless_fitting(request.bundles)
            self._fitting.add(request)


def _exit_unless_fitting(bundles: list[dict[str, float]]) -> None:
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if short := fit.shortfall(bundles, nodes, clusters.launchable_nodes()):
        sys.exit(
            f"guild: a trial asks for {short.needed:g} {short.kind}, but Ray has {short.total:g}, "
            f"and {short.largest:g} on its largest node. Ask for less in tune.with_resources, or "
            "give Ray more."
        )


def hide_trial_scalars(run: Run) -> None:
    """Guild would show the event files in Tune's storage as the search's own."""
    for path in eventfile.find(run.dir):
        parents = (run.dir / folder for folder in path.relative_to(run.dir).parents)
        if any(next(folder.glob("experiment_state*.json"), None) for folder in parents):
            eventfile.hide(path)
