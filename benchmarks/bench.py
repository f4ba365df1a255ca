"""Measures speed and memory on two cores. docs/performance.md gives the method."""

import argparse
import contextlib
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
os.environ["NO_GUILD_MODEL_FINDER"] = "1"

from harness import Project, wait_until

WORK = Path(__file__).parent / "work"
LRS, HIDDENS = "[0.001,0.003,0.01,0.03]", "[16,32,64,128]"
GUILD = ["guild", "run", "-y"]
GRID = [*GUILD, "mlp.py", f"lr={LRS}", f"hidden={HIDDENS}"]
OURS = ["-o", "raytune", "--minimize", "val/loss"]
AUTO = ["-Fo", "searcher=auto", "-Fo", "scheduler=fifo"]  # so that it does the same work
CONTENDERS = {
    "Guild's own batch": GRID,
    "Ray Tune, defaults": [sys.executable, "rivals.py", "defaults", LRS, HIDDENS],
    "Ray Tune with reuse_actors": [sys.executable, "rivals.py", "reuse", LRS, HIDDENS],
    "guild-raytune": [*GRID, *OURS],
    "guild-raytune with auto": [*GRID, *OURS, *AUTO],
    "guild-raytune, computed parser": [*GUILD, "computed.py", *GRID[4:], *OURS],
    "the limit": [sys.executable, "rivals.py", "limit", LRS, HIDDENS],
}


@contextlib.contextmanager
def fresh_project():
    with tempfile.TemporaryDirectory() as root, contextlib.closing(Project(Path(root))) as project:
        shutil.copytree(WORK, project.dir, dirs_exist_ok=True)
        del project.env["NO_PIP_FREEZE"], project.env["PYTHONPATH"]  # the tests' shortcuts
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
    """The first two take minutes and are far behind, so they run once.

    A shared machine's speed drifts, so each ratio is of two runs in the same round.
    """
    times = defaultdict(list)
    for names in [list(CONTENDERS)] + [list(CONTENDERS)[2:]] * (repeats - 1):
        for name in names:
            with fresh_project() as project:
                times[name].append(timed(project, CONTENDERS[name])[0])
                if name == "guild-raytune":  # Guild has now cached the script's flags
                    times["guild-raytune, repeated"].append(timed(project, CONTENDERS[name])[0])
    for name, found in times.items():
        ratios = [ours / its for ours, its in zip(times["guild-raytune"], found, strict=False)]
        print(f"{name:32}{summary(found, 1)} s, and ours takes {summary(ratios, 2)} of that")
    rival = times["Ray Tune with reuse_actors"]
    ratios = [a / b for a, b in zip(times["guild-raytune, computed parser"], rival, strict=True)]
    print(f"With the computed parser, ours takes {summary(ratios, 2)} of reuse_actors")
    pairs = zip(times["guild-raytune with auto"], times["guild-raytune"], strict=True)
    print(f"auto adds {summary([auto - ours for auto, ours in pairs], 1)} s")


def summary(values, digits):
    median, low, high = (f"{f(values):.{digits}f}" for f in (statistics.median, min, max))
    return f"{median} ({low} to {high})"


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
            load = "import guild_raytune; s = guild_raytune.load(); s.trials, s.history, s.best"
            for name, args in (
                ("status", [*GUILD, "raytune:status"]),
                ("load", [sys.executable, "-c", load]),
            ):
                took = statistics.median(timed(project, args)[0] for _ in range(3))
                print(f"  {name} takes {took:.1f} s")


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


def tax(repeats):
    """A lone run of an operation that the plugin does not tune."""
    with fresh_project() as project:
        project.write("one.py", "print('loss: 1')")
        project.write("guild.yml", "module: {main: one}\nprogram: {exec: python one.py}")
        project.env["NO_PIP_FREEZE"] = "1"  # it would add the same seconds to both
        runs = [
            [timed(project, [*GUILD, op])[0] for op in ("module", "program")]
            for _ in range(repeats)
        ]
    module, program = map(statistics.median, zip(*runs, strict=True))
    print(f"main: {module:.2f} s, exec: {program:.2f} s, ratio {module / program:.2f}")


def slots(_repeats):
    """Sleeping trials. Memory is the proportional set size of all processes, the trials' too."""

    def used(processes):
        return sum(sum(each.cpu_times()[:4]) for each in processes)

    def measure(count):
        with fresh_project() as project:
            project.write("sleeps.py", "import time\nx = 0\nprint('loss: 1')\ntime.sleep(999)")
            search = project.start(
                f"run sleeps.py x=range[1:{count}] -o raytune -Fo num-cpus={count}"
            )
            wait_until(lambda: sum(bool(run.output) for run in project.runs) > count)
            start_up = used(processes := project.processes())
            time.sleep(10)
            before = used(processes)
            time.sleep(10)
            idle = (used(processes) - before) / 10
            memory = sum(each.memory_full_info().pss for each in processes) / 2**20
            search.terminate()
            assert "raylet" not in project.finish(search, fails=None)
        print(f"{count} slots: {start_up:.1f} s of CPU, {memory:.0f} MB, {idle:.2f} cores idle")
        return start_up, memory

    seconds, memory = ((many - few) / 56 for few, many in zip(measure(8), measure(64), strict=True))
    print(f"Each further slot takes {seconds:.2f} s of CPU and {memory:.0f} MB")


PARTS = {part.__name__: part for part in (race, overhead, floods, throughput, tax, slots)}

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
