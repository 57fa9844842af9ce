"""The four compared quantities, each as one curve and one value per movie, in common units."""

from dataclasses import dataclass, field

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.measurement.movie_summary import MotionSummary, MovieSummary, fit_slope
from ctc_tool.utils.arguments import format_argument

MAX_DURATION_IN_MINUTES = 180  # Longer experiments use hours.
# The MSD is shown up to this fraction of the shortest movie. Longer lags have few pairs of points.
MAX_LAG_FRACTION, MIN_LAG_COUNT = 0.25, 4

Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class PlateUnits:
    """The units that all movies share.

    Attributes:
        length: "µm" or "px".
        time: "h", "min" or "frame".
        frame_intervals: Each movie's time between frames, in `time`.
    """

    length: str
    time: str
    frame_intervals: list[float]


@dataclass(frozen=True)
class Metric:
    """One section of the report.

    Attributes:
        key: For element IDs and file names.
        title: The heading.
        method: How curves and values are computed.
        x_label: Of the curves.
        y_label: Of the curves.
        value_label: The name and unit of `values`.
        curves: (x, y) for each movie, without NaN.
        values: (movies,) NaN where undefined.
        scale: "linear", "log2" (y only), "loglog" or "steps".
        lower_bounds: By movie index, what a censored value is known to exceed.
    """

    key: str
    title: str
    method: str
    x_label: str
    y_label: str
    value_label: str
    curves: list[Curve]
    values: np.ndarray
    scale: str = "linear"
    lower_bounds: dict[int, float] = field(default_factory=dict)


def select_units(names: list[str], summaries: list[MovieSummary]) -> PlateUnits:
    """Return physical units where all movies have them, else pixels and frames.

    Raises:
        InputError: Some movies lack a calibration, and those of the others differ.
    """
    intervals = [summary.calibration.frame_interval for summary in summaries]
    spacings = [summary.physical_motion and summary.calibration.spacing for summary in summaries]
    for argument, values in (("frame_interval", intervals), ("pixel_size", spacings)):
        if None in values and len(set(values)) > 2:
            unknown = [name for name, value in zip(names, values, strict=True) if value is None]
            raise InputError(
                f"The movies differ in {argument.replace('_', ' ')}, and it is unknown for "
                f"{', '.join(unknown)}. Track those again with {format_argument(argument)}."
            )
    length = "µm" if all(spacings) else "px"
    if not all(intervals):
        return PlateUnits(length, "frame", [1.0] * len(summaries))
    minutes = np.array(intervals)
    if max(minutes * [summary.frames[-1] for summary in summaries]) > MAX_DURATION_IN_MINUTES:
        return PlateUnits(length, "h", (minutes / 60).tolist())
    return PlateUnits(length, "min", minutes.tolist())


def build_metrics(summaries: list[MovieSummary], units: PlateUnits) -> list[Metric]:
    """Return growth, speed, MSD and cycle length."""
    motions = [
        summary.physical_motion
        if summary.physical_motion and units.length == "µm"
        else summary.pixel_motion
        for summary in summaries
    ]
    return [
        _build_growth(summaries, units),
        _build_speed(summaries, motions, units),
        _build_msd(motions, units),
        _build_cycle_length(summaries, units),
    ]


def _build_growth(summaries: list[MovieSummary], units: PlateUnits) -> Metric:
    curves = []
    for summary, interval in zip(summaries, units.frame_intervals, strict=True):
        has_cells = summary.cell_counts > 0
        counts = summary.cell_counts[has_cells]
        curves.append((summary.frames[has_cells] * interval, counts / counts[:1]))
    return Metric(
        key="growth",
        title="Growth",
        method="The growth rate is the slope of log₂ of the cell count over the whole movie; its "
        "inverse is the doubling time. Cells that enter or leave the field count too.",
        x_label=f"Time ({units.time})",
        y_label="Cell count, relative to the start",
        value_label=f"Growth rate (doublings/{units.time})",
        curves=curves,
        values=np.array([summary.growth_rate for summary in summaries]) / units.frame_intervals,
        scale="log2",
    )


def _build_speed(
    summaries: list[MovieSummary], motions: list[MotionSummary], units: PlateUnits
) -> Metric:
    unit = f"{units.length}/{units.time}"
    return Metric(
        key="speed",
        title="Speed",
        method="A movie's mean speed is the path length of all its cells divided by their tracked "
        "time. Steps from mother to daughter are left out.",
        x_label=f"Time ({units.time})",
        y_label=f"Speed ({unit})",
        value_label=f"Mean speed ({unit})",
        curves=[
            _select_points(summary.frames * interval, motion.speeds / interval, motion.speeds >= 0)
            for summary, motion, interval in zip(
                summaries, motions, units.frame_intervals, strict=True
            )
        ],
        values=np.array([motion.mean_speed for motion in motions]) / units.frame_intervals,
    )


def _build_msd(motions: list[MotionSummary], units: PlateUnits) -> Metric:
    all_lags = [
        np.arange(len(motion.msd)) * interval
        for motion, interval in zip(motions, units.frame_intervals, strict=True)
    ]
    max_lag = max(
        MAX_LAG_FRACTION * min(lags[-1] for lags in all_lags),
        MIN_LAG_COUNT * max(units.frame_intervals),
    )
    curves = [
        _select_points(lags, motion.msd, (lags <= max_lag * (1 + 1e-9)) & (motion.msd > 0))
        for lags, motion in zip(all_lags, motions, strict=True)
    ]
    return Metric(
        key="msd",
        title="Mean squared displacement",
        method="The MSD is averaged over all pairs of time points of all cells of a movie. Its "
        "log-log slope α is 1 for a random walk, 2 for straight motion, and below 1 for confined "
        "motion.",
        x_label=f"Lag ({units.time})",
        y_label=f"MSD ({units.length}²)",
        value_label="MSD exponent α",
        curves=curves,
        values=np.array([fit_slope(np.log(lags), np.log(msd)) for lags, msd in curves]),
        scale="loglog",
    )


def _build_cycle_length(summaries: list[MovieSummary], units: PlateUnits) -> Metric:
    curves, lower_bounds = [], {}
    for index, (summary, interval) in enumerate(zip(summaries, units.frame_intervals, strict=True)):
        survival = summary.survival
        has_births = survival.event_count + survival.censored_count > 0
        ages = np.union1d(survival.times, [0, survival.max_time]) if has_births else np.empty(0)
        curves.append((ages * interval, survival.evaluate_at(ages)))
        if has_births and np.isnan(survival.median):
            lower_bounds[index] = survival.max_time * interval
    return Metric(
        key="cycle",
        title="Cycle length",
        method="Kaplan-Meier estimates from the cells whose birth was observed. Cells that are "
        "lost, leave or outlast the movie are censored. If more than half stay undivided, the "
        "median is not reached: ▲ marks its lower bound, and the condition gets no mean.",
        x_label=f"Time since birth ({units.time})",
        y_label="Fraction not yet divided",
        value_label=f"Median cycle length ({units.time})",
        curves=curves,
        values=np.array([summary.survival.median for summary in summaries]) * units.frame_intervals,
        scale="steps",
        lower_bounds=lower_bounds,
    )


def _select_points(x: np.ndarray, y: np.ndarray, is_selected: np.ndarray) -> Curve:
    return x[is_selected], y[is_selected]
