"""Measures how good a model each tuner finds for a budget. docs/performance.md gives the method."""

import argparse
import itertools
import json
import math
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
sys.path.append(str(Path(__file__).parents[2] / "tests"))

import awkward
import goals
import numpy as np
import recorded
import reference
import simulate
import tasks
from methods import METHODS, SLOW, is_installed

from guild_raytune.algorithms.auto.searcher import AutoSearcher
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.core.results import Result
from guild_raytune.core.states import State
from guild_raytune.plan.plan import Plan

PLAIN = "auto random asha optuna+asha tpe+hyperband gp asha-cqr blendsearch priorband".split()
WITH_GOALS = {
    "two objectives": "auto random optuna tpe nsga-ii".split(),
    "constrained": "auto random optuna".split(),
    "conditional": "auto random asha optuna".split(),
}
ON_LCBENCH = ["from epoch 2", "from epoch 1", *WITH_GOALS]
GENERATED = [*tasks.Misleading.KINDS, *awkward.KINDS, "network", "trees"]
RECORDED = "recorded"


def cases_of(folder):
    if not folder:
        return GENERATED
    return [RECORDED] if Path(folder, "meta.json").is_file() else ON_LCBENCH


def tasks_of(case, folder):
    if case == RECORDED:
        return recorded.family(folder)
    if case in tasks.Misleading.KINDS:
        return [tasks.Misleading(case, number) for number in range(4)]
    if case in awkward.KINDS:
        return [awkward.Awkward(case, number) for number in range(4)]
    if case in ("network", "trees"):
        return [tasks.Network() if case == "network" else tasks.BoostedTrees()] * 2
    kind = goals.Conditional if case == "conditional" else tasks.LCBench
    return [kind(folder, name, 1 if case == "from epoch 1" else 2) for name in tasks.DEVELOPMENT]


def reference_of(task, cache):
    return task.reference(cache)


def measure(cache, case, method, budget, workers, task, known, seed):
    """The regret, or for two objectives the hypervolume."""
    path = cache / f"{case} {task.key} {method} {budget} {workers} {seed}.json"
    if not path.exists():
        options, algorithms = METHODS[method](task)
        special = {"two objectives": goals.hypervolume, "constrained": goals.constrained}.get(case)
        if special:
            found = special(task, known, budget, seed, options, algorithms)
        else:
            options = options | ({"when": task.when} if case == "conditional" else {})
            ended = simulate.search(task, budget, seed, options, workers=workers, **algorithms)
            found = known.regret(simulate.winner(task, ended))
        path.write_text(json.dumps(found))
    return json.loads(path.read_text())


def compare(pool, cache, case, budget, workers, arguments):
    """Prints and yields a row for each method."""
    suite = tasks_of(case, arguments.folder)
    references = list(pool.map(reference_of, suite, itertools.repeat(cache)))
    print(f"\n{case}, with the compute of {budget} trainings on {workers} workers")
    for method in (name for name in WITH_GOALS.get(case, PLAIN) if name in arguments.methods):
        seeds = range((method in SLOW and arguments.slow_seeds) or arguments.seeds)
        running = [
            pool.submit(measure, cache, case, method, budget, workers, task, known, 1000 * n + seed)
            for n, (task, known) in enumerate(zip(suite, references, strict=True))
            for seed in seeds
        ]
        found = np.sort([each.result() for each in running])
        mean, error = float(found.mean()), float(found.std(ddof=1) / len(found) ** 0.5)
        row = {"case": case, "method": method, "budget": budget, "workers": workers}
        row |= {"searches": len(found), "error": error, "worth": None}
        if case == "two objectives":
            row["hypervolume"] = mean
        else:
            row |= {
                "regret": mean,
                "worst_tenth": float(found[-math.ceil(len(found) / 10) :].mean()),
            }
        if case not in WITH_GOALS and not suite[0].is_timed:
            row["worth"] = reference.worth(mean, references, budget)
        cells = [f"{name} {row[name]:.3g}" for name in ("worst_tenth", "worth") if row.get(name)]
        print(
            f"  {method:14} {len(found):4} searches  {mean:.3f} ± {error:.3f} ", *cells, flush=True
        )
        yield row


def suggestion_times():
    """Of `auto`, in a space like LCBench's, with one new result before each suggestion."""
    plan = Plan(tasks.LCBench.flags, given_options={"searcher": "auto"}, max_trials=10_000)

    def add(position, flags):
        result = Result(1, {"loss": (flags["momentum"] - 0.9) ** 2 + flags["max_dropout"]})
        history.add_result(entry := history.add(Entry(position, flags)), result)
        history.end(entry, State.COMPLETED, result)

    for count in (100, 5000):
        history, times = History(plan), []
        searcher = AutoSearcher(history)
        for position in range(count - 20):
            add(position, plan.space.sample("earlier", position))
        for _ in range(40):
            began = time.process_time()
            suggestion = searcher.suggest(Budget())
            times.append(1000 * (time.process_time() - began))
            add(*suggestion)
        first, mean, most = times[0], np.mean(times[1:]), max(times[1:])
        print(f"A suggestion at {count} trials takes {mean:.0f} ms, and at most {most:.0f}.")
        print(f"The first after a restart, which reads all trials, takes {first:.0f} ms.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    about = "recorded curves, or lcbench of github.com/slds-lmu/yahpo_data; none for made-up ones"
    parser.add_argument("folder", nargs="?", help=about)
    parser.add_argument("--cases", nargs="+", choices=[*ON_LCBENCH, *GENERATED])
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--budgets", nargs="+", type=int, default=[20], help="in mean trainings")
    parser.add_argument("--workers", nargs="+", type=int, default=[simulate.WORKERS])
    parser.add_argument("--seeds", type=int, default=4, help="for each task")
    parser.add_argument("--slow-seeds", type=int, help=f"the same for {', '.join(SLOW)}")
    parser.add_argument("--keep", type=Path, help="a folder for results, to go on from later")
    parser.add_argument("--json", type=Path, help="the file to write the rows to")
    parser.add_argument("--times", action="store_true", help="only time the suggestions of auto")
    arguments = parser.parse_args()
    if arguments.times:
        return suggestion_times()
    marks = (Path(arguments.folder or "", name) for name in ("meta.json", "model.onnx"))
    if arguments.folder and not any(path.is_file() for path in marks):
        parser.error(f"'{arguments.folder}' has neither a meta.json nor a model.onnx")
    if missing := [name for name in arguments.methods if not is_installed(name)]:
        print(f"Not installed, and left out: {', '.join(missing)}")
        arguments.methods = [name for name in arguments.methods if name not in missing]
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor() as pool:
        (cache := arguments.keep or Path(scratch)).mkdir(exist_ok=True)
        cases = arguments.cases or cases_of(arguments.folder)
        settings = itertools.product(cases, arguments.budgets, arguments.workers)
        rows = [row for each in settings for row in compare(pool, cache, *each, arguments)]
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=1))
    return None


if __name__ == "__main__":
    main()
