"""Measures how good a model each tuner finds for a budget. docs/performance.md gives the method."""

import argparse
import itertools
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
sys.path.append(str(Path(__file__).parents[2] / "tests"))

import goals
import numpy as np
import reference
import simulate
import tasks
from methods import METHODS, SLOW

from guild_raytune.algorithms.auto.searcher import AutoSearcher
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.core.results import Result
from guild_raytune.core.states import State
from guild_raytune.plan.plan import Plan

PLAIN = "auto random asha optuna+asha tpe+hyperband gp asha-cqr".split()
WITH_GOALS = {
    "two objectives": "auto random optuna tpe nsga-ii".split(),
    "constrained": "auto random optuna".split(),
    "conditional": "auto random asha optuna".split(),
}
CASES = ["from epoch 2", "from epoch 1", *tasks.Misleading.KINDS, "network", "trees", *WITH_GOALS]


def tasks_of(case, data):
    if case in tasks.Misleading.KINDS:
        return [tasks.Misleading(case, number) for number in range(4)]
    if case in ("network", "trees"):
        return [tasks.Network() if case == "network" else tasks.BoostedTrees()] * 2
    kind = goals.Conditional if case == "conditional" else tasks.LCBench
    return [kind(data, name, 1 if case == "from epoch 1" else 2) for name in tasks.DEVELOPMENT]


def measure(folder, case, method, budget, task, seed):
    path = folder / f"{case} {method} {budget} {seed}.json"
    if not path.exists():
        known, (options, algorithms) = reference.of(task, folder), METHODS[method](task)
        if special := {"two objectives": goals.hypervolume, "constrained": goals.constrained}.get(
            case
        ):
            found = special(task, known, budget, seed, options, algorithms)
        else:
            options = options | ({"when": task.when} if case == "conditional" else {})
            ended = simulate.found(task, simulate.search(task, budget, seed, options, **algorithms))
            found = {"regret": known.regret(ended.best_seen), "winner": known.regret(ended.winner)}
        path.write_text(json.dumps(found))
    return json.loads(path.read_text())


def compare(pool, folder, case, budget, arguments):
    """Prints a row for each method, and returns their means and errors."""
    suite, rows = tasks_of(case, arguments.data), {}
    references = list(pool.map(reference.of, suite, itertools.repeat(folder)))
    print(f"\n{case}, with the compute of {budget} trainings")
    for method in (name for name in WITH_GOALS.get(case, PLAIN) if name in arguments.methods):
        seeds = range(arguments.slow_seeds if method in SLOW else arguments.seeds)
        jobs = [(task, 1000 * n + seed) for n, task in enumerate(suite) for seed in seeds]
        running = [pool.submit(measure, folder, case, method, budget, *job) for job in jobs]
        found = [each.result() for each in running]
        columns = {name: np.array([each[name] for each in found]) for name in found[0]}
        rows[method] = {n: (c.mean(), c.std(ddof=1) / len(c) ** 0.5) for n, c in columns.items()}
        cells = [f"{name} {mean:.3f} ± {error:.3f}" for name, (mean, error) in rows[method].items()]
        if "regret" in columns and case != "conditional":
            mean, error = rows[method]["regret"]
            low, worth, high = (
                reference.worth(mean + s * error, references, budget) for s in (1, 0, -1)
            )
            cells.append(f"worth {worth} ({low} to {high})")
        print(f"  {method:14} {len(found):4} searches  {'  '.join(cells)}", flush=True)
    return rows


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
        mean, most = np.mean(times), max(times)
        print(f"A suggestion at {count} trials takes {mean:.0f} ms, and at most {most:.0f}")


def plot(results, path):
    from matplotlib.figure import Figure

    cases = [case for case in CASES[:2] if any(key[0] == case for key in results)]
    figure = Figure((9, 3.8), layout="constrained")
    panels = figure.subplots(1, len(cases), sharey=True, squeeze=False)[0]
    for axes, case in zip(panels, cases, strict=True):
        for number, method in enumerate(PLAIN):
            found = {
                b: r[method]["regret"] for (c, b), r in results.items() if c == case and method in r
            }
            if found:
                means, errors = zip(*found.values(), strict=True)
                style = {"color": f"C{number}", "linewidth": 3 if method == "auto" else 1}
                axes.errorbar(
                    list(found), means, errors, label=method, marker="o", capsize=2, **style
                )
        axes.set(title=f"LCBench, {case}", xscale="log", xlabel="budget, in full trainings")
        axes.set_xticks([5, 20, 100], ["5", "20", "100"])
    panels[0].set(ylabel="regret (lower is better)", ylim=0)
    panels[0].legend(frameon=False, fontsize=8, ncols=2)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder lcbench of github.com/slds-lmu/yahpo_data")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=CASES)
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--budgets", nargs="+", type=int, default=[5, 20, 100])
    parser.add_argument("--seeds", type=int, default=5, help="for each task")
    parser.add_argument("--slow-seeds", type=int, default=1, help=f"the same for {', '.join(SLOW)}")
    parser.add_argument(
        "--keep", type=Path, help="a folder for results, from which a later call goes on"
    )
    parser.add_argument("--plot", type=Path, help="the picture to write")
    arguments = parser.parse_args()
    if not Path(arguments.data, "model.onnx").is_file():
        parser.error(f"'{arguments.data}' has no model.onnx. Name the folder with DATA=")
    if "asha-cqr" in arguments.methods and not find_spec("syne_tune"):
        print("Syne Tune is not installed, so asha-cqr is left out")
        arguments.methods.remove("asha-cqr")
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor() as pool:
        (folder := arguments.keep or Path(scratch)).mkdir(exist_ok=True)
        pairs = itertools.product(arguments.cases, arguments.budgets)
        results = {pair: compare(pool, folder, *pair, arguments) for pair in pairs}
    suggestion_times()
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
