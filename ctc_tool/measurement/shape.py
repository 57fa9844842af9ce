"""The shape of each cell, from the ellipse or ellipsoid with the same second moments."""

import numpy as np

from ctc_tool.core.moments import PIXEL_VARIANCE
from ctc_tool.core.table import Table

# Covariances are rounded, so that rounding errors do not orient a symmetric mask.
_COVARIANCE_DECIMALS = 9


def measure_ellipsoids(covariances: np.ndarray, spacing: np.ndarray | None) -> Table:
    """Return the axis lengths, the eccentricity and the direction of the major axis.

    Args:
        covariances: (masks, axes, axes) covariances of the pixel centres, in squared pixels.
        spacing: (axes,) micrometres per pixel, or None. If given, the `_um` columns are added,
            and eccentricity and angles describe the physical shape.
    """
    dimensions = covariances.shape[1]
    # Adding 0 turns -0.0 into 0.0, which `arctan2` distinguishes.
    covariances = covariances.round(_COVARIANCE_DECIMALS) + 0.0
    covariances += PIXEL_VARIANCE * np.eye(dimensions)
    major, minor = _compute_axis_lengths(covariances)
    columns = {"major_axis": major, "minor_axis": minor}
    if spacing is not None:
        covariances *= np.outer(spacing, spacing)
        major, minor = _compute_axis_lengths(covariances)
        columns |= {"major_axis_um": major, "minor_axis_um": minor}
    columns["eccentricity"] = np.sqrt(1 - (minor / major) ** 2)
    if dimensions == 3:
        direction = np.linalg.eigh(covariances).eigenvectors[:, :, -1]
        columns["elevation"] = np.arcsin(np.minimum(np.abs(direction[:, 0]), 1))
        covariances = direction[:, :, None] * direction[:, None, :] + 0.0
    variance_difference = covariances[:, -2, -2] - covariances[:, -1, -1]
    columns["orientation"] = np.arctan2(2 * covariances[:, -2, -1], variance_difference) / 2
    return columns


def _compute_axis_lengths(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lengths of the major and minor axes."""
    variances = np.linalg.eigvalsh(covariances)
    # A solid ellipsoid in d dimensions has variance length**2 / (4 * (d + 2)) along each axis.
    lengths = np.sqrt(4 * (covariances.shape[1] + 2) * variances)
    return lengths[:, -1], lengths[:, 0]
