"""The growth, motion and cycle lengths of all cells of one movie."""

import math
from dataclasses import dataclass

import numpy as np

from ctc_tool.core.calibration import Calibration
from ctc_tool.core.spacing import get_spacing
from ctc_tool.measurement.survival import SurvivalCurve, estimate_cycle_survival
from ctc_tool.measurement.tables import Measurements


@dataclass(frozen=True)
class MotionSummary:
    """Motion in one unit of length. Curves are NaN where there is no data.

    Attributes:
        mean_speed: The total path length divided by the total duration in frames.
        speeds: (frames,) the mean speed per frame along the links into each frame.
        msd: (frames,) the mean squared displacement over all pairs of points, by lag.
    """

    mean_speed: float
    speeds: np.ndarray
    msd: np.ndarray


@dataclass(frozen=True)
class MovieSummary:
    """One replicate of a comparison. Times are in frames.

    Attributes:
        calibration: The result's calibration.
        frames: (frames,) the frame numbers in the source.
        cell_counts: (frames,) the number of masks.
        division_count: The number of cells that divide.
        pixel_motion: In pixels.
        physical_motion: In micrometres; None unless the spacing of every axis is known.
        survival: The fraction of cells that have not divided, by their age.
        stage_excursion: The largest stage offset in pixels; NaN without images.
    """

    calibration: Calibration
    frames: np.ndarray
    cell_counts: np.ndarray
    division_count: int
    pixel_motion: MotionSummary
    physical_motion: MotionSummary | None
    survival: SurvivalCurve
    stage_excursion: float

    @property
    def growth_rate(self) -> float:
        """Doublings per frame: the least-squares slope of log2 of the non-zero cell counts."""
        has_cells = self.cell_counts > 0
        return fit_slope(self.frames[has_cells], np.log2(self.cell_counts[has_cells]))


def summarize_movie(tables: Measurements) -> MovieSummary:
    """Pool the tables of one result."""
    metadata, cells = tables.result.metadata, tables.cells
    frame_count = metadata.frame_count
    frame_indices = cells["frame"] - metadata.frame_offset

    def summarize_motion(suffix: str, msd_column: str) -> MotionSummary:
        links, tracks, msd = tables.links, tables.tracks, tables.msd
        is_step = links["kind"] != "division"
        starts, ends = (frame_indices[links[end][is_step]] for end in ("source", "target"))
        speeds = links[f"distance{suffix}"][is_step] / (ends - starts)
        with np.errstate(invalid="ignore"):
            return MotionSummary(
                tracks[f"path_length{suffix}"].sum() / tracks["duration"].sum(),
                np.bincount(ends, speeds, frame_count) / np.bincount(ends, None, frame_count),
                np.bincount(msd["lag"], msd[msd_column] * msd["pair_count"], frame_count)
                / np.bincount(msd["lag"], msd["pair_count"], frame_count),
            )

    is_calibrated = get_spacing(metadata) is not None
    return MovieSummary(
        calibration=metadata.calibration,
        frames=metadata.frame_offset + np.arange(frame_count),
        cell_counts=np.bincount(frame_indices, minlength=frame_count),
        division_count=int((tables.cycles["fate"] == "divided").sum()),
        pixel_motion=summarize_motion("", "msd"),
        physical_motion=summarize_motion("_um", "msd_um2") if is_calibrated else None,
        survival=estimate_cycle_survival(tables.cycles),
        stage_excursion=(
            np.hypot(cells["stage_y"], cells["stage_x"]).max(initial=0)
            if "stage_x" in cells
            else math.nan
        ),
    )


def fit_slope(x: np.ndarray, y: np.ndarray) -> float:
    """Return the slope of the least-squares line; NaN for fewer than two points."""
    if len(x) < 2:
        return math.nan
    deviations = x - x.mean()
    return float((deviations * (y - y[0])).sum() / (deviations**2).sum())
