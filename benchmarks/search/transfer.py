"""Measures what `prev-trials` gains from a related task, and loses by results that mislead."""

import argparse
import functools
import itertools
import os
import pickle
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
sys.path.append(str(Path(__file__).parents[2] / "tests"))

import numpy as np
import run
import simulate
from scipy.stats import spearmanr

from guild_raytune.core.results import Result
from guild_raytune.core.states import State
from guild_raytune.plan.space import Space
from guild_raytune.search.resume import EarlierPoint

AUTO = {"searcher": "auto"}


def cold(cache, task, budget, seed):
    """The winner's true value, and the search's results."""
    path = cache / f"cold {task.key} {budget} {seed}.pickle"
    if not path.exists():
        ended = simulate.search(task, budget, seed, AUTO)
        points = [
            EarlierPoint(
                trial.flags,
                trial.values("value"),
                Result(trial.data.steps, {"value": score.value}),
                State.PRUNED if score.is_partial else State.COMPLETED,
            )
            for score in ended.scores
            for trial in score.trials
        ]
        path.write_bytes(pickle.dumps((simulate.winner(task, ended), points)))
    return pickle.loads(path.read_bytes())


def reversed_points(points):
    """The best configuration gets the worst one's results, and so on."""
    ordered = sorted(points, key=lambda each: each.final.metrics["value"])
    return [replace(a, flags=b.flags) for a, b in zip(ordered, reversed(ordered), strict=True)]


@functools.cache
def true_values(task):
    space = Space.parse(task.flags, {})
    return [task.true_value(space.sample("related", n), task.steps) for n in range(1, 301)]


def source_of(start, task, suite):
    """Of the tasks with the same flags, a related one ranks random points most alike."""
    at = suite.index(task)
    others = [each for each in suite[at + 1 :] + suite[:at] if each.flags == task.flags]
    if start == "related":
        return max(others, key=lambda each: spearmanr(true_values(task), true_values(each))[0])
    return others[0] if start == "any other" else task


def regret(cache, start, budget, full_budget, task, seed, source, source_seed):
    if start == "cold":
        value = cold(cache, task, budget, seed)[0]
    else:
        points = cold(cache, source, full_budget, source_seed)[1]
        points = reversed_points(points) if start == "misleading" else points
        ended = simulate.search(task, budget, seed, AUTO | {"prev-trials": "0"}, points=points)
        value = simulate.winner(task, ended)
    return task.reference(cache).regret(value)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="recorded curves of several tasks, or lcbench")
    parser.add_argument("--budget", type=int, default=20, help="in mean trainings")
    parser.add_argument("--seeds", type=int, default=4, help="for each task")
    parser.add_argument("--keep", type=Path, help="a folder for the cold searches")
    arguments = parser.parse_args()
    suite = run.tasks_of(run.cases_of(arguments.folder)[0], arguments.folder)
    full = arguments.budget
    rows = [(start, full // 2) for start in ("cold", "related", "any other")]
    rows += [("cold", full), ("misleading", full)]
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor() as pool:
        (cache := arguments.keep or Path(scratch)).mkdir(exist_ok=True)
        list(pool.map(run.reference_of, suite, [cache] * len(suite)))
        for start, budget in rows:
            running = []
            for task, n in itertools.product(suite, range(arguments.seeds)):
                source = source_of(start, task, suite)
                own = task, 1000 * suite.index(task) + n
                other = source, 1000 * suite.index(source) + (n + 1) % arguments.seeds
                running.append(pool.submit(regret, cache, start, budget, full, *own, *other))
            found = np.array([each.result() for each in running])
            error = found.std(ddof=1) / len(found) ** 0.5
            print(f"{start:10} budget {budget:3}  {found.mean():.3f} ± {error:.3f}", flush=True)


if __name__ == "__main__":
    main()
