"""The report's plots. Each returns a PNG, or None if the search gives it nothing to show."""

import itertools
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from guild_raytune.core import results
from guild_raytune.core.states import State
from guild_raytune.reporting.report import plot_style
from guild_raytune.reporting.report.masked_analysis import Axis, MaskedAnalysis
from guild_raytune.reporting.report.plot_style import BEST, FAILED, MUTED, PLAIN, literal
from guild_raytune.search.ranking import Score
from guild_raytune.store.trial import TrialRecord

_MOST_FLAGS, _MOST_TICKS, _MOST_POINTS = 12, 12, 300


def curves(analysis: MaskedAnalysis) -> bytes | None:
    trials = [trial for trial in analysis.trials if trial.objective == analysis.objective]
    plan = analysis.search.plan
    counter, own = _curves(trials, plan.options.progress if plan else None)
    drawn = [(trial, curve) for trial, curve in own if np.isfinite(curve[:, 1]).any()]
    if not drawn:
        return None
    figure, (axes,) = plot_style.panels()
    alpha = max(0.2, min(0.9, 6 / math.sqrt(len(drawn))))
    for trial, curve in drawn:
        colour = _colour(analysis, trial)
        layer, is_best = {MUTED: 1, BEST: 3}.get(colour, 2), colour == BEST
        axes.plot(*curve.T, "-o", color=colour, alpha=1 if is_best else alpha, zorder=layer,
                  linewidth=2.4 if is_best else 1.1, markersize=4, markevery=[-1])  # fmt: skip
    axes.set_xlabel(counter)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    _value_axis(axes, analysis, np.concatenate([curve[:, 1] for _, curve in drawn]))
    plot_style.legend(figure, {_colour(analysis, trial) for trial, _ in drawn})
    return plot_style.png(figure)


def _curves(trials: list[TrialRecord], chosen: str | None) -> tuple[str, list[tuple[Any, Any]]]:
    """By the script's own progress, if each trial has a count that goes up with each step."""
    found = [(trial, _points(trial, chosen)) for trial in trials]
    rising = [_rising([counts for _, counts, _ in points], chosen) for _, points in found if points]
    name = next((n for n in (rising[0] if rising else ()) if all(n in each for each in rising)), "")
    return name or "step", [(trial, _curve(points, name)) for trial, points in found]


def _points(trial: TrialRecord, chosen: str | None) -> list[tuple[int, dict[str, float], float]]:
    every, name = 1 + trial.data.steps // _MOST_POINTS, trial.objective.name
    return [
        (each.step, results.progress_counts(each, chosen), each.metrics[name])
        for each in results.collect({}, trial.journal)
        if each.step % every == 0 or each.step in (1, trial.data.steps)
    ]


def _rising(counts: list[dict[str, float]], chosen: str | None) -> list[str]:
    if chosen:  # it may stay the same for some steps
        return [name for name in counts[0] if all(name in each for each in counts)]
    pairs = list(itertools.pairwise(counts))
    return [n for n in counts[0] if all(a.get(n, math.inf) < b.get(n, 0) for a, b in pairs)]


def _curve(found: list[tuple[int, dict[str, float], float]], counter: str) -> Any:
    points = [
        (counts.get(counter, step), value if abs(value) < 1e300 else math.nan)
        for step, counts, value in found
    ]
    return np.array(points, dtype=float).reshape(-1, 2)


def scalars(analysis: MaskedAnalysis, trial: TrialRecord) -> bytes | None:
    """A panel for each of one trial's scalars, the objective first."""
    series: dict[str, list[tuple[int, float]]] = {trial.objective.name: []}
    for scalar in trial.journal:
        if (scalar.name in series or len(series) < _MOST_FLAGS) and abs(scalar.value) < 1e300:
            series.setdefault(scalar.name, []).append((scalar.at or 0, scalar.value))
    for name, points in list(series.items())[1:]:
        if analysis.masker.reveals(name, (value for _, value in points)):
            del series[name]
    figure, panels = plot_style.panels(len(series), height=3)
    for (name, points), axes in zip(series.items(), panels, strict=True):
        axes.plot(*zip(*points, strict=True), "-o", color=PLAIN, markersize=4, markevery=[-1])
        axes.set(title=literal(name), xlabel="step")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, min_n_ticks=1))
    return plot_style.png(figure)


def best_over_time(analysis: MaskedAnalysis) -> bytes | None:
    if len(scores := analysis.leaders) < 2:
        return None
    clock = _Clock(analysis)
    ends = sorted((max(_end(trial) for trial in s.trials), s) for s in scores)
    times, leader, leading = [clock(end) for end, _ in ends], ends[0][1], []
    for _, found in ends:
        leader = min(leader, found)
        leading.append(leader.value)
    figure, (axes,) = plot_style.panels()
    colours = [MUTED if found.is_partial else PLAIN for _, found in ends]
    values = [found.value for _, found in ends]
    _dots(axes, times, values, colours)
    axes.step(times, leading, where="post", color=BEST, linewidth=2)
    axes.set_xlabel(clock.label)
    _value_axis(axes, analysis, values)
    plot_style.legend(figure, {BEST, *colours})
    return plot_style.png(figure)


def front(analysis: MaskedAnalysis) -> bytes | None:
    """A panel for each further metric, against the first objective."""
    goals, leading = analysis.search.goals, analysis.search.front
    if not leading and analysis.best:
        leading = [analysis.best]
    names = [n for n in goals.further_names if any(_has(each, n) for each in analysis.scores)]
    if not names:
        return None
    figure, panels = plot_style.panels(len(names))
    for name, axes in zip(names, panels, strict=True):
        shown = [each for each in reversed(analysis.scores) if _has(each, name)]
        shown = [each for each in shown if not each.is_partial] or shown
        leaders = [each for each in leading if _has(each, name)]
        x, y = [each.metrics[name] for each in shown], [each.value for each in shown]
        _dots(axes, x, y, list(map(_shade, shown)))
        points = [each.metrics[name] for each in leaders], [each.value for each in leaders]
        axes.plot(*points, "-o" if len(goals.others) == 1 else "o", color=BEST)
        for bound in (each.bound for each in goals.requirements if each.name == name):
            axes.axvline(bound, color=FAILED, linestyle="--", linewidth=1)
        axes.set(xlabel=literal(name), xscale="log" if 0 < 30 * min(x) < max(x) else "linear")
        _value_axis(axes, analysis, y)
    return plot_style.png(figure)


def _has(score: Score[TrialRecord], name: str) -> bool:
    return math.isfinite(score.metrics.get(name, math.nan))


def _shade(score: Score[TrialRecord]) -> str:
    if score.is_partial:
        return MUTED
    return PLAIN if score.is_feasible else FAILED


def by_flag(analysis: MaskedAnalysis) -> bytes | None:
    if not (shown := _most_important(analysis)):
        return None
    figure, panels = plot_style.panels(len(shown))
    values = [found.value for found in analysis.scores]
    colours = [BEST if found == analysis.best else _shade(found) for found in analysis.scores]
    for index, (axis, axes) in enumerate(zip(shown, panels, strict=True)):
        _dots(axes, axis.values[::-1], values[::-1], colours[::-1])
        if analysis.best:
            axes.scatter(axis.values[:1], values[:1], c=BEST, s=140, marker="*")
        axes.set_xlabel(literal(axis.name))
        if axis.labels:
            axes.set_xticks(*_ticks(axis), rotation=30, ha="right")
            axes.margins(x=0.15)
        elif axis.log:
            axes.set_xscale("log")
            axes.xaxis.set_minor_formatter(ticker.NullFormatter())
        _value_axis(axes, analysis, values, labelled=index % 3 == 0)
    plot_style.legend(figure, set(colours))
    return plot_style.png(figure)


def parallel(analysis: MaskedAnalysis) -> bytes | None:
    if len(shown := _most_important(analysis)[:8]) < 2:
        return None
    values = [found.value for found in analysis.scores]
    low, high, log = plot_style.useful_range(values, values[0])
    shown = [*shown, Axis(analysis.objective.name, list(np.clip(values, low, high)), None, log)]
    figure, (axes,) = plot_style.panels()
    heights = np.array([_heights(axis, axis.values) for axis in shown]).T
    lines = [list(enumerate(row)) for row in heights[::-1]]
    alpha = max(0.15, min(0.8, 5 / math.sqrt(len(lines))))
    bundle = LineCollection(lines, cmap="viridis", norm=Normalize(1, len(lines)), alpha=alpha)
    bundle.set_array(np.arange(len(lines), 0, -1))
    axes.add_collection(bundle)
    if analysis.best:
        axes.plot(heights[0], "-o", color=BEST, linewidth=2.6, markersize=4)
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
    for position, axis in enumerate(shown):
        axes.axvline(position, color="#444", linewidth=0.8)
        marks, labels = _ticks(axis)
        for height, label in zip(_heights(axis, marks), labels, strict=True):
            axes.text(position + 0.02, height, label, va="center", fontsize=8, bbox=box)
    axes.set_xticks(range(len(shown)), [literal(axis.name, 16) for axis in shown])
    axes.set(yticks=[], xlim=(-0.05, len(shown) - 0.7), ylim=(-0.05, 1.05), frame_on=False)
    axes.grid(False)
    figure.colorbar(bundle, ax=axes, label="rank", ticks=[1, len(lines)]).ax.invert_yaxis()
    return plot_style.png(figure)


def importance(analysis: MaskedAnalysis) -> bytes | None:
    if not (shares := list(analysis.importance.items())[:_MOST_FLAGS][::-1]):
        return None
    figure, (axes,) = plot_style.panels(height=0.9 + 0.35 * len(shares))
    bars = axes.barh(range(len(shares)), [share for _, share in shares], color=PLAIN)
    axes.bar_label(bars, [f"{share:.0%}" for _, share in shares], padding=3)
    axes.set_yticks(range(len(shares)), [literal(name) for name, _ in shares])
    axes.set(xlim=(0, 1.08), xlabel="share of the variation in rank")
    axes.grid(False, axis="y")
    return plot_style.png(figure)


def timeline(analysis: MaskedAnalysis) -> bytes | None:
    spans = [(attempt, trial) for trial in analysis.trials for attempt in trial.data.attempts]
    if not spans:
        return None
    clock = _Clock(analysis)
    several_nodes = len({attempt["node"] for attempt, _ in spans}) > 1
    busy_until: dict[tuple[str, int], float] = {}
    bars: dict[tuple[str, int], list[tuple[float, float, str]]] = {}
    for attempt, trial in sorted(spans, key=lambda span: span[0]["started"]):
        start, end = clock(attempt["started"]), clock(attempt["ended"] or time.time())
        cpus = max(1, round(attempt["cpus"] * attempt["workers"]))
        for kind in ["CPU"] * cpus + [f"GPU {device}" for device in attempt["devices"]]:
            if several_nodes:
                kind = f"{attempt['node']} {kind}"
            lane = next((kind, n) for n in range(10**6) if busy_until.get((kind, n), -1) <= start)
            busy_until[lane] = max(end, math.nextafter(start, math.inf))
            bars.setdefault(lane, []).append((start, end - start, _colour(analysis, trial)))
    lanes = sorted(bars)
    figure, (axes,) = plot_style.panels(height=min(7, 1.3 + 0.3 * len(lanes)))
    for row, lane in enumerate(lanes):
        edge = 0.6 if len(bars[lane]) < 100 else 0
        axes.broken_barh([bar[:2] for bar in bars[lane]], (row - 0.4, 0.8), linewidth=edge,
                         facecolors=[bar[2] for bar in bars[lane]], edgecolor="white")  # fmt: skip
    firsts = [row for row, lane in enumerate(lanes) if lane[1] == 0]
    axes.set_yticks(firsts, [literal(lanes[row][0], 30) for row in firsts])
    axes.set(xlabel=clock.label, ylim=(len(lanes) - 0.4, -0.6))
    axes.grid(False)
    plot_style.legend(figure, {bar[2] for lane in bars.values() for bar in lane})
    return plot_style.png(figure)


class _Clock:
    """Time since the first trial began, in a unit that suits the search."""

    def __init__(self, analysis: MaskedAnalysis) -> None:
        begun = [trial for trial in analysis.trials if trial.data.attempts]
        self._zero = min(trial.data.attempts[0]["started"] for trial in begun)
        length = max(map(_end, begun)) - self._zero
        units = (("seconds", 1), ("minutes", 60), ("hours", 3600))
        name, self._unit = next((unit for unit in units if length < 300 * unit[1]), units[-1])
        self.label = f"{name} since the first trial began"

    def __call__(self, moment: float) -> float:
        return float((moment - self._zero) / self._unit)


def _end(trial: TrialRecord) -> float:
    return trial.data.attempts[-1]["ended"] or time.time()


def _colour(analysis: MaskedAnalysis, trial: TrialRecord) -> str:
    if analysis.best and trial in analysis.best.trials:
        return BEST
    return {State.PRUNED: MUTED, State.COMPLETED: PLAIN}.get(trial.state, FAILED)


def _dots(axes: Any, x: list[float], y: list[float], colours: list[str]) -> None:
    axes.scatter(x, y, c=colours, s=36 if len(x) < 100 else 12, linewidths=0)


def _most_important(analysis: MaskedAnalysis) -> list[Axis]:
    ranked = sorted(analysis.axes, key=lambda axis: -analysis.importance.get(axis.name, 0))
    return ranked[:_MOST_FLAGS]


def _heights(axis: Axis, values: Sequence[float]) -> Any:
    scale: Any = np.log if axis.log else np.asarray
    low, high = scale(min(axis.known)), scale(max(axis.known))
    return (scale(np.array(values, dtype=float)) - low) / ((high - low) or 1)


def _ticks(axis: Axis) -> tuple[list[float], list[str]]:
    if axis.labels:
        marks = range(0, len(axis.labels), 1 + len(axis.labels) // _MOST_TICKS)
        return list(marks), [literal(axis.labels[mark], 14) for mark in marks]
    distinct = sorted(set(axis.known))
    spread: Any = np.geomspace if axis.log else np.linspace
    points = distinct if len(distinct) <= 4 else list(spread(distinct[0], distinct[-1], 4))
    return points, [f"{point:.3g}" for point in points]


def _value_axis(axes: Any, analysis: MaskedAnalysis, values: Any, labelled: bool = True) -> None:
    best = analysis.best.value if analysis.best else None
    plot_style.value_axis(axes, analysis.objective.name if labelled else "", values, best)
