"""What the plots share: colours, axes that stay legible, and text that stays text."""

import io
import math
import warnings
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from guild_raytune.reporting import formatting

BEST, PLAIN, MUTED, FAILED = "#d55e00", "#0072b2", "#b3b9c0", "#7b2d8e"


def useful_range(values: Any, best: float | None) -> tuple[float, float, bool]:
    """The bounds, and whether a log scale suits. A trial that diverged would flatten all the
    others, so its values may lie outside."""
    finite = np.asarray(values)[np.isfinite(values)]
    first, middle, third = np.percentile(finite, [25, 50, 75], method="nearest")
    near = finite[np.abs(finite - middle) <= 100 * max(third - first, abs(middle))]
    if best is not None and best in finite:
        near = np.append(near, best)
    low, high = float(near.min()), float(near.max())
    return low, high, 0 < 10 * low < high


def value_axis(axes: Any, label: str, values: Any, best: float | None) -> None:
    low, high, log = useful_range(values, best)
    axes.set_ylabel(literal(label, 40))
    if log:
        axes.set_yscale("log")
        axes.set_ylim(low / (high / low) ** 0.06, high * (high / low) ** 0.06)
        multiples = (1, 2, 5) if high < 1e3 * low else (1,)
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=multiples))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    elif high > low:
        axes.set_ylim(low - 0.06 * (high - low), high + 0.06 * (high - low))


def panels(count: int = 1, height: float = 4) -> tuple[Figure, list[Any]]:
    columns, rows = min(count, 3), math.ceil(count / 3)
    figure = Figure((9, height if rows == 1 else 3 * rows), layout="constrained")
    made = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in made:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#eceef1")
        axes.set_axisbelow(True)
    return figure, made


def legend(figure: Figure, colours: set[str]) -> None:
    names = {BEST: "best", PLAIN: "completed", MUTED: "pruned", FAILED: "cannot win"}
    keys = [Line2D([], [], color=c, linewidth=4, label=n) for c, n in names.items() if c in colours]
    figure.legend(handles=keys, loc="outside upper right", ncols=4, frameon=False)


def literal(text: str, longest: int = 28) -> str:
    """Matplotlib takes what stands between dollar signs for mathematics."""
    short = text if len(text) <= longest else text[: longest - 1] + "…"
    return formatting.printable(short).replace("$", r"\$")


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of glyphs that the font lacks
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
