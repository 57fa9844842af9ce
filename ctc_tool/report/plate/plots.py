"""The plots of the plate report: the curves of a metric, and its values by condition."""

import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ctc_tool.io.figures import create_figure, encode_figure
from ctc_tool.measurement.comparison import ConditionStatistics
from ctc_tool.report.plate.metrics import Curve, Metric

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIGURE_FORMATS = ("svg", "pdf", "png")
PLOT_WIDTH, PLOT_HEIGHT, LEGEND_ROW_HEIGHT = 5.0, 3.2, 0.2  # inches
# In characters: the width of a label, of a legend's line sample, and of a plot.
LABEL_WIDTH, HANDLE_WIDTH, TEXT_WIDTH = 24, 7, 60


@dataclass(frozen=True)
class Condition:
    """A group of movies, given by their indices."""

    name: str
    color: str
    movie_indices: list[int]


def plot_curves(metric: Metric, conditions: list[Condition]) -> dict[str, bytes]:
    """Return, by format, a thin line per movie and a thick line per condition's mean."""
    from matplotlib import lines, ticker

    def draw_curves(axes: "Axes") -> None:
        style = "steps-post" if metric.scale == "steps" else "default"
        for condition in conditions:
            curves = [metric.curves[index] for index in condition.movie_indices]
            curves = [curve for curve in curves if len(curve[0])]
            for curve in curves:
                axes.plot(*curve, color=condition.color, alpha=0.35, lw=0.7, drawstyle=style)
            if curves:
                mean_curve = average_curves(curves, metric.scale == "steps")
                axes.plot(*mean_curve, color=condition.color, lw=2, drawstyle=style, zorder=3)
        axes.set(xlabel=metric.x_label, ylabel=metric.y_label)
        if not axes.lines:
            axes.text(0.5, 0.5, "No data", ha="center", transform=axes.transAxes)
        elif metric.scale in ("log2", "loglog"):
            is_loglog = metric.scale == "loglog"
            axes.set_yscale("log", base=10 if is_loglog else 2)
            axes.set_xscale("log" if is_loglog else "linear")
            for axis in (axes.yaxis, axes.xaxis)[: 1 + is_loglog]:
                low, high = axis.get_view_interval()
                if high < 5 * low:
                    axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
                elif is_loglog and high < 1000 * low:
                    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(ticker.NullFormatter())
        else:
            axes.set_ylim(0, 1.03 if metric.scale == "steps" else None)
        handles = [lines.Line2D([], [], color=condition.color, lw=2) for condition in conditions]
        labels, _, column_count = _wrap_labels(conditions)
        axes.figure.legend(handles, labels, loc="outside upper center", ncols=column_count)

    return _render_plot(draw_curves, conditions)


def plot_values(
    metric: Metric, conditions: list[Condition], statistics: list[ConditionStatistics]
) -> dict[str, bytes]:
    """Return, by format, a dot per movie with each condition's mean and standard deviation."""

    def draw_values(axes: "Axes") -> None:
        for position, (condition, summary) in enumerate(zip(conditions, statistics, strict=True)):
            indices = condition.movie_indices
            x = position + np.linspace(-0.2, 0.2, len(indices) + 2)[1:-1]
            bounds = [metric.lower_bounds.get(index, np.nan) for index in indices]
            axes.plot(x, metric.values[indices], "o", color=condition.color, alpha=0.8, mew=0)
            axes.plot(x, bounds, "^", color=condition.color)
            axes.hlines(summary.mean, position - 0.25, position + 0.25, "black", lw=1.5)
            axes.errorbar(
                position, summary.mean, summary.standard_deviation, color="black", lw=1, capsize=4
            )
        labels, line_length, _ = _wrap_labels(conditions)
        axes.set_xticks(range(len(conditions)), labels)
        if line_length * len(labels) > TEXT_WIDTH:
            axes.tick_params("x", labelrotation=45, labelrotation_mode="xtick")
        axes.set(ylabel=metric.value_label, xlim=(-0.6, len(conditions) - 0.4))
        # The axis includes 0, so that a small difference looks small.
        axes.update_datalim([(0, 0)])
        axes.margins(y=0.08)
        axes.autoscale_view(scalex=False)
        if not (metric.values < 0).any():
            axes.set_ylim(bottom=0)

    return _render_plot(draw_values, conditions)


def average_curves(curves: list[Curve], is_survival: bool) -> Curve:
    """Return the mean of non-empty curves, over the range of x that all of them cover.

    Survival curves are step functions, and one that has reached 0 covers all later times.
    """
    grid = np.unique(np.concatenate([x for x, _ in curves]))
    values = [
        np.where((grid > x[-1]) & (y[-1] > 0), np.nan, y[np.searchsorted(x, grid, "right") - 1])
        if is_survival
        else np.interp(grid, x, y, np.nan, np.nan)
        for x, y in curves
    ]
    return grid, np.mean(values, axis=0)


def _wrap_labels(conditions: list[Condition]) -> tuple[list[str], int, int]:
    """Return the wrapped names, their longest line's length, and the legend's column count."""
    labels = [textwrap.fill(condition.name, LABEL_WIDTH) for condition in conditions]
    line_length = max(len(line) for label in labels for line in label.split("\n"))
    return labels, line_length, (TEXT_WIDTH + HANDLE_WIDTH) // (line_length + HANDLE_WIDTH)


def _render_plot(draw: Callable[["Axes"], None], conditions: list[Condition]) -> dict[str, bytes]:
    labels, _, column_count = _wrap_labels(conditions)
    line_count = sum(label.count("\n") + 1 for label in labels)
    height = PLOT_HEIGHT + LEGEND_ROW_HEIGHT * (line_count // column_count)
    with create_figure(PLOT_WIDTH, height) as figure, warnings.catch_warnings():
        # The page shows the SVG file, whose text the browser renders with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        draw(figure.subplots())
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # All formats share one layout.
        return {format: encode_figure(figure, format) for format in FIGURE_FORMATS}
