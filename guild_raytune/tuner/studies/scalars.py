"""Gives a study the goals, and its trials the scalars, by which they rank as in Optuna."""

import math

from guild_raytune.core import privacy
from guild_raytune.core.objective import Objective
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.values import as_scalars
from guild_raytune.plan.goals import Goals, Requirement
from guild_raytune.reporting.formatting import printable
from guild_raytune.tuner.studies.study import COMPLETE, Study, StudyTrial

INTERMEDIATE, VIOLATION = "intermediate_value", "constraint_violation"


def goals_of(study: Study) -> Goals:
    """Unnamed objectives are named as in Optuna's `trials_dataframe`."""
    count, given = len(study.maximizes), study.system_attrs.get("study:metric_names") or []
    # To Guild a leading `-` means to maximize.
    names = [f"minus_{n[1:]}" if n.startswith("-") else n for n in map(printable, map(str, given))]
    if len(set(names) - {"", INTERMEDIATE, VIOLATION}) != count:
        names = ["value"] if count == 1 else [f"values_{index}" for index in range(count)]
    first, *others = map(Objective, names, study.maximizes)
    is_constrained = any(trial.constraints for trial in study.trials)
    return Goals(first, tuple(others), (Requirement(VIOLATION, "<=", 0),) if is_constrained else ())


def reports_objective(study: Study) -> bool:
    """Whether its intermediate values are the objective's curve. A script may as well report
    another metric, or each fold's, and then its trials do not return a value that they reported."""
    completed = [trial for trial in study.trials if trial.state == COMPLETE and trial.intermediate]
    agreeing = sum(trial.values[0] in trial.intermediate.values() for trial in completed)
    return 2 * agreeing > len(completed)


def of(trial: StudyTrial, goals: Goals, has_curve: bool) -> list[Scalar]:
    """A completed trial's value is the objective's last step. Optuna does not store when a value
    was reported, so they are spread evenly over the trial's time."""
    objective, points = goals.objective.name, sorted(trial.intermediate.items())
    name = objective if has_curve else INTERMEDIATE
    reported = [(name, at, value) for at, value in points]
    if trial.state == COMPLETE and not (has_curve and points and points[-1][1] == trial.values[0]):
        at = points[-1][0] + 1 if has_curve and points else 0
        reported.append((objective, at, trial.values[0]))
    started = trial.started or trial.ended or 0
    ended, scalars, step = trial.ended or started, [], 0
    for index, (name, at, value) in enumerate(reported, 1):
        scalar = Scalar(name, value, started + (ended - started) * index / len(reported), at)
        if name == objective:
            step += 1
            scalar = scalar._replace(step=step, counters=(("step", at),) if has_curve else ())
        scalars.append(scalar)
    when, last = (scalars[-1].time, scalars[-1].at) if scalars else (ended, 0)
    return scalars + [Scalar(n, value, when, last) for n, value in _further(trial, goals).items()]


def _further(trial: StudyTrial, goals: Goals) -> dict[str, float]:
    constraints = as_scalars({f"constraint_{n}": value for n, value in trial.constraints.items()})
    taken = {"", goals.objective.name, INTERMEDIATE, *goals.further_names}
    own = as_scalars(privacy.masked_flags(trial.user_attrs)) | constraints
    found = {printable(name): value for name, value in own.items() if printable(name) not in taken}
    if trial.state == COMPLETE:  # no other can be feasible, since Optuna lets no other win
        found |= {each.name: v for each, v in zip(goals.others, trial.values[1:], strict=True)}
        if goals.requirements:
            found[VIOLATION] = math.fsum(v for v in constraints.values() if not v <= 0)
    return found
