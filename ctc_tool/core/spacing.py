"""The physical spacing of a result's pixels."""

import numpy as np

from ctc_tool.core.run_metadata import RunMetadata


def get_spacing(metadata: RunMetadata) -> np.ndarray | None:
    """Return the micrometres per pixel along each axis of a frame; None unless all are known."""
    spacing = metadata.calibration.spacing[-len(metadata.shape) :]
    return np.array(spacing, float) if all(spacing) else None


def get_relative_spacing(metadata: RunMetadata) -> np.ndarray:
    """Return `get_spacing` in units of the x spacing; if it is unknown, the estimate or ones."""
    if (spacing := get_spacing(metadata)) is not None:
        return spacing / spacing[-1]
    return np.array([metadata.estimated_anisotropy or 1.0, 1.0, 1.0])[-len(metadata.shape) :]
