"""Measures speed, memory and search quality on two cores. docs/performance.md gives the method."""

import argparse
import contextlib
import math
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
os.environ["NO_GUILD_MODEL_FINDER"] = "1"

from harness import Project

WORK = Path(__file__).parent / "work"
LRS, HIDDENS = "[0.001,0.003,0.01,0.03]", "[16,32,64,128]"
GUILD = ["guild", "run", "-y"]
GRID = [*GUILD, "mlp.py", f"lr={LRS}", f"hidden={HIDDENS}"]
CONTENDERS = {
    "Guild's own batch": GRID,
    "Ray Tune, defaults": [sys.executable, "rivals.py", "defaults", LRS, HIDDENS],
    "Ray Tune with reuse_actors": [sys.executable, "rivals.py", "reuse", LRS, HIDDENS],
    "guild-raytune": [*GRID, "-o", "raytune", "--minimize", "val/loss"],
    "the limit": [sys.executable, "rivals.py", "limit", LRS, HIDDENS],
}


@contextlib.contextmanager
def fresh_project():
    with tempfile.TemporaryDirectory() as root, contextlib.closing(Project(Path(root))) as project:
        shutil.copytree(WORK, project.dir, dirs_exist_ok=True)
        del project.env["NO_PIP_FREEZE"]
        yield project


def timed(project, args, watched=()):
    """The wall time, and the most MB that a process with each of those names held."""
    peaks, began = dict.fromkeys(watched, 0), time.monotonic()
    with (project.gates / "log").open("w+") as log:
        process = project.spawn(args, stdout=log)
        while watched and process.poll() is None:
            for name in watched:
                for each in project.processes_named(name):
                    with contextlib.suppress(OSError, IndexError, psutil.Error):
                        status = Path(f"/proc/{each.pid}/status").read_text()
                        peaks[name] = max(
                            peaks[name], int(status.split("VmHWM:")[1].split()[0]) / 1024
                        )
            with contextlib.suppress(psutil.Error):
                psutil.Process(process.pid).wait(1)
        assert process.wait() == 0, (project.gates / "log").read_text()[-3000:]
    return time.monotonic() - began, list(peaks.values())


def race(repeats):
    """The first two take minutes and are far behind, so they run once."""
    times = {name: [] for name in CONTENDERS}
    for names in [list(CONTENDERS)] + [list(CONTENDERS)[2:]] * (repeats - 1):
        for name in names:
            with fresh_project() as project:
                if "guild" in CONTENDERS[name]:
                    project.guild("run mlp.py --help-op")  # Guild caches a script's flags
                times[name].append(timed(project, CONTENDERS[name])[0])
    ours = statistics.median(times["guild-raytune"])
    for name, found in times.items():
        median = statistics.median(found)
        spread = f"{min(found):.1f} to {max(found):.1f}"
        print(f"{name:28}{median:6.1f} s  ({spread})  ours takes {ours / median:.2f} of that")


def span(trials):
    return (max(t.get("stopped") for t in trials) - min(t.get("started") for t in trials)) / 1e6


def overhead(_repeats):
    for count in (200, 2000):
        with fresh_project() as project:
            project.write("empty.py", "x = 0\nprint('loss:', x)")
            args = [*GUILD, "empty.py", f"x=range[1:{count}]", "-o", "raytune"]
            whole, (memory,) = timed(project, args, ["operations.search"])
            each = 1000 * span(project.trials) / count
            first, *later = (timed(project, ["guild", "compare", "-t"])[0] for _ in range(4))
            print(f"{count} empty trials: {each:.0f} ms each, and {whole:.0f} s in all")
            print(f"  the search holds {memory:.0f} MB")
            spread = f"{min(later):.1f} to {max(later):.1f}"
            print(f"  guild compare takes {first:.1f} s, and then {spread} s")


def floods(_repeats):
    """The yardstick is the same script as a lone run, which Guild records by itself."""

    def run_script(project, *arguments):
        watched = ["operations.search", "TrialActor"] if arguments else ()
        _, peaks = timed(project, [*GUILD, "op", *arguments], watched)
        run = project.runs[-1]
        return run, float((run.dir / "took").read_text()), peaks

    for kind, name in (("steps", "100,000 steps"), ("output", "1 GB of output")):
        with fresh_project() as project:
            project.write("guild.yml", f"op: {{exec: python flood.py {kind}}}")
            trial, took, (search, actor) = run_script(project, "-o", "raytune")
            print(f"{name}: the script takes {took:.1f} s, and its run {span([trial]):.1f} s")
            print(f"  the search holds {search:.0f} MB, and the actor {actor:.0f} MB")
            print(f"  as a lone run the script takes {run_script(project)[1]:.1f} s")


def throughput(_repeats):
    """On a cluster the search has a core to itself, so its own CPU time is what counts."""

    def cost(trials, steps):
        with fresh_project() as project:
            loop = f"for n in range({steps}): print('loss:', n); time.sleep(0.06)"
            project.write("steps.py", f"import time\n{loop}")
            project.write("guild.yml", "op: {exec: python steps.py, flags: {x: 0}}")
            options = "-Fo cpus-per-trial=0.25 -Fo scheduler=asha -Fo grace-period=9999"
            search, used = project.start(f"run op x=range[1:{trials}] -o raytune -q {options}"), 0
            while search.poll() is None:
                with contextlib.suppress(IndexError, psutil.Error):
                    driver = project.processes_named("operations.search")[-1]
                    used = max(used, sum(driver.cpu_times()[:2]))
                time.sleep(0.2)
            return used

    base, many_trials, many_steps = cost(8, 1), cost(508, 1), cost(8, 501)
    print(f"One search process records {500 / (many_trials - base):.0f} trials a second,")
    print(f"or {4000 / (many_steps - base):.0f} results a second when each comes alone")


SPACE = (
    "lr=loguniform[1e-5:1] momentum=uniform[0.0:0.99] alpha=loguniform[1e-6:100] "
    "hidden=[8,16,32,64] batch=[64,128,256,512] activation=[identity,logistic,tanh,relu]"
)
METHODS = {
    "random": "-m 15",
    "asha": "-m 200 -Fo scheduler=asha",
    "optuna with asha": "-m 200 -Fo scheduler=asha -Fo searcher=optuna",
}
BUDGETS = (100, 200, 400)


def quality(repeats):
    print(f"Median best loss of {repeats} seeds after {BUDGETS} epochs, and the last range")
    for name, options in METHODS.items():
        curves = []
        for seed in range(repeats):
            with fresh_project() as project:
                project.guild(f"run quality.py {SPACE} -o raytune --random-seed {seed} {options}")
                losses = [value for trial in project.trials for value in trial.values()]
                assert len(losses) >= BUDGETS[-1]
                curves.append([min(filter(math.isfinite, losses[:n])) for n in BUDGETS])
        columns = list(zip(*curves, strict=True))
        medians = "  ".join(f"{statistics.median(column):.4f}" for column in columns)
        print(f"{name:18}{medians}  ({min(columns[-1]):.4f} to {max(columns[-1]):.4f})")


PARTS = {part.__name__: part for part in (race, overhead, floods, throughput, quality)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    sys.stdout.reconfigure(line_buffering=True)
    for part in arguments.parts:
        print(f"\n== {part}")
        PARTS[part](arguments.repeats)
