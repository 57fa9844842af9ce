"""The motion of each cell: its speed, its path, and its mean squared displacement (MSD)."""

import numpy as np

from ctc_tool.core.calibration import AXES
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.core.spacing import get_spacing
from ctc_tool.core.table import Table, concatenate_tables, select_rows, stack_columns


def _get_corrected_positions(cells: Table) -> np.ndarray:
    """Return the (rows, axes) centroids of a cell table minus the stage offset, in pixels."""
    positions = stack_columns(cells, [axis for axis in AXES if axis in cells])
    if "stage_x" in cells:
        positions[:, -2:] -= stack_columns(cells, ["stage_y", "stage_x"])
    return positions


def measure_link_distances(cells: Table, links: Table, metadata: RunMetadata) -> Table:
    """Return each link's `distance` without stage motion and, if calibrated, `distance_um`.

    `links` has the columns `source` and `target`, which are rows of `cells`.
    """
    positions, spacing = _get_corrected_positions(cells), get_spacing(metadata)
    steps = positions[links["target"]] - positions[links["source"]]
    columns = {"distance": np.linalg.norm(steps, axis=1)}
    if spacing is not None:
        columns["distance_um"] = np.linalg.norm(steps * spacing, axis=1)
    return columns


def compute_speeds(cells: Table, links: Table, metadata: RunMetadata) -> Table:
    """Return the speed columns of `cells`, along each row's incoming link; NaN without one."""
    frames, targets = cells["frame"], links["target"]
    speeds = {}
    for name, distances in measure_link_distances(cells, links, metadata).items():
        speeds[name] = np.full(len(frames), np.nan)
        speeds[name][targets] = distances / (frames[targets] - frames[links["source"]])
    columns = {"speed": speeds["distance"]}
    if "distance_um" in speeds and (frame_interval := metadata.calibration.frame_interval):
        columns["speed_um_per_min"] = speeds["distance_um"] / frame_interval
    return columns


class _Trajectories:
    """The measured positions of a cell table, sorted by cell, then frame.

    A cell begins at its birth, so no step leads from a mother to a daughter. Interpolated
    positions are left out.

    Attributes:
        cell_ids: (cells,) the sorted values of `cell` that have a measured position.
        cell_indices: (points,) indices into `cell_ids`.
        times: (points,) frames since the cell's first point.
        positions: (points, axes) in pixels, relative to the cell's first point.
        last_points: (cells,) the index of each cell's last point.
    """

    def __init__(self, cells: Table) -> None:
        rows = np.lexsort([cells["frame"], cells["cell"]])
        rows = rows[~cells["restored"][rows]]
        self.cell_ids, first_points, self.cell_indices, point_counts = np.unique(
            cells["cell"][rows], return_index=True, return_inverse=True, return_counts=True
        )
        origins, positions = rows[first_points][self.cell_indices], _get_corrected_positions(cells)
        self.times = cells["frame"][rows] - cells["frame"][origins]
        self.positions = positions[rows] - positions[origins]
        self.last_points = first_points + point_counts - 1

    def measure_paths(self, spacing: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Return the (cells,) path lengths and net displacements, in the unit of `spacing`."""
        positions = self.positions * spacing
        steps = np.linalg.norm(np.diff(positions, axis=0), axis=1) * (self.times[1:] > 0)
        path_lengths = np.bincount(self.cell_indices[1:], steps, len(self.cell_ids)).astype(float)
        return path_lengths, np.linalg.norm(positions[self.last_points], axis=1)


def build_track_table(cells: Table, metadata: RunMetadata) -> Table:
    """Return one row per cell of a cell table, with the columns of docs/exports.md."""
    trajectories, spacing = _Trajectories(cells), get_spacing(metadata)
    frame_interval = metadata.calibration.frame_interval
    durations = trajectories.times[trajectories.last_points]
    path_lengths, displacements = trajectories.measure_paths(1.0)
    with np.errstate(invalid="ignore"):
        table = {
            "cell": trajectories.cell_ids,
            "duration": durations,
            "path_length": path_lengths,
            "net_displacement": displacements,
            "straightness": displacements / path_lengths,
            "mean_speed": path_lengths / durations,
        }
        if frame_interval:
            table["duration_min"] = durations * frame_interval
        if spacing is not None:
            path_lengths, displacements = trajectories.measure_paths(spacing)
            table["straightness"] = displacements / path_lengths
            table |= {"path_length_um": path_lengths, "net_displacement_um": displacements}
            if frame_interval:
                table["mean_speed_um_per_min"] = path_lengths / table["duration_min"]
    return table


def build_msd_table(cells: Table, metadata: RunMetadata) -> Table:
    """Return the time-averaged MSD per cell and lag, with the columns of docs/exports.md."""
    trajectories, spacing = _Trajectories(cells), get_spacing(metadata)
    durations = trajectories.times[trajectories.last_points]
    # Cells of similar duration share one FFT, padded so that its correlation is not circular.
    fft_sizes = 2 ** np.ceil(np.log2(2 * durations + 1)).astype(int)
    tables = []
    for fft_size in np.union1d(fft_sizes, [1]).tolist():
        is_selected = fft_sizes == fft_size
        points = is_selected[trajectories.cell_indices]
        rows = (is_selected.cumsum() - 1)[trajectories.cell_indices[points]]
        weights = np.zeros((is_selected.sum(), fft_size))
        positions = np.zeros((len(metadata.shape), *weights.shape))
        weights[rows, trajectories.times[points]] = 1
        positions[:, rows, trajectories.times[points]] = trajectories.positions[points].T
        pair_counts, squared_sums = _sum_squared_displacements(weights, positions)
        rows, lags = np.nonzero(pair_counts)
        axis_means = (squared_sums[:, rows, lags] / pair_counts[rows, lags]).T
        table = {
            "cell": trajectories.cell_ids[is_selected][rows],
            "lag": lags,
            "msd": axis_means.sum(axis=1),
            "pair_count": pair_counts[rows, lags],
        }
        if frame_interval := metadata.calibration.frame_interval:
            table["lag_min"] = lags * frame_interval
        if spacing is not None:
            table["msd_um2"] = (axis_means * spacing**2).sum(axis=1)
        tables.append(select_rows(table, lags > 0))
    table = concatenate_tables(tables)
    return select_rows(table, np.argsort(table["cell"], kind="stable"))


def _sum_squared_displacements(
    weights: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, per lag, the number of pairs of points and the sum of their squared differences.

    The sum of (x[t + lag] - x[t])² expands into three correlations, which take O(n log n).

    Args:
        weights: (cells, n) 1 where a cell has a point, else 0. The second half is 0.
        positions: (axes, cells, n) coordinates; 0 where `weights` is 0.

    Returns:
        (cells, n // 2) counts, and (axes, cells, n // 2) sums.
    """
    size = weights.shape[-1]
    weight_spectra = np.fft.rfft(weights)
    spectra = (np.fft.rfft(positions**2) * weight_spectra.conj()).real
    spectra -= np.abs(np.fft.rfft(positions)) ** 2
    pair_counts = np.fft.irfft(np.abs(weight_spectra) ** 2, size)[..., : size // 2]
    squared_sums = 2 * np.fft.irfft(spectra, size)[..., : size // 2]
    return pair_counts.round().astype(np.int64), np.maximum(squared_sums, 0)
