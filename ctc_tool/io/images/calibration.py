"""Conversion of the lengths and times in image metadata to a `Calibration`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ctc_tool.core.calibration import Calibration

MICROMETRES_PER_UNIT = {
    **dict.fromkeys(("pm", "picometer"), 1e-6),
    **dict.fromkeys(("å", r"\u00c5", "angstrom"), 1e-4),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("um", "µm", "μm", r"\u00b5m", "micron", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("in", "inch", "inches"), 25400.0),
    **dict.fromkeys(("m", "meter"), 1e6),
}
SECONDS_PER_UNIT = {
    **dict.fromkeys(("ns", "nanosecond"), 1e-9),
    **dict.fromkeys(("us", "µs", "μs", r"\u00b5s", "microsecond"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("m", "min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    **dict.fromkeys(("d", "day"), 86400.0),
}
# Pixel sides that differ by less than this fraction are rounded copies of one value.
SQUARE_PIXEL_TOLERANCE = 1e-4
# The number of initial timestamps from which readers estimate the frame interval.
TIMESTAMP_SAMPLE_COUNT = 16

# A value and its unit, as they are stored in the metadata. Either may be None.
Quantity = tuple[Any, Any]
_UNKNOWN = (None, None)


def build_calibration(
    z: Quantity = _UNKNOWN, y: Quantity = _UNKNOWN, x: Quantity = _UNKNOWN, t: Quantity = _UNKNOWN
) -> Calibration:
    """Convert the step along each axis to micrometres and minutes.

    Invalid values and unknown units give None. An unknown y spacing equals the x spacing.
    """
    spacing_z, spacing_y, spacing_x = (_convert(step, MICROMETRES_PER_UNIT) for step in (z, y, x))
    if not spacing_y or math.isclose(spacing_y, spacing_x or 0, rel_tol=SQUARE_PIXEL_TOLERANCE):
        spacing_y = spacing_x
    seconds = _convert(t, SECONDS_PER_UNIT)
    return Calibration((spacing_z, spacing_y, spacing_x), seconds and seconds / 60)


def compute_median_step(coordinates: Sequence[float] | np.ndarray) -> float | None:
    """Return the median distance between consecutive values; None for fewer than two values."""
    steps = np.abs(np.diff(coordinates))
    return float(f"{np.median(steps):.10g}") if len(steps) else None


def _convert(quantity: Quantity, factor_by_unit: dict[str, float]) -> float | None:
    value, unit = quantity[0], str(quantity[1]).lower()
    factor = factor_by_unit.get(unit) or factor_by_unit.get(unit.removesuffix("s"), 0)
    try:
        converted = float(value) * factor
    except (TypeError, ValueError):
        return None
    return converted if 0 < converted < math.inf else None
