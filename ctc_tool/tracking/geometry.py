"""Distances between detections, in cell diameters."""

import numpy as np

from ctc_tool.core.detections import Detections


def compute_displacement(detections: Detections, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return (n, axes) vectors from `start` to `end` without the common motion, in diameters."""
    displacement = detections.scaled_position[end] - detections.scaled_position[start]
    if detections.flow is not None:
        frame_steps = (detections.t[end] - detections.t[start])[:, None]
        displacement -= frame_steps * detections.flow[start] / detections.pixels_per_diameter
    return displacement


def compute_length(vectors: np.ndarray) -> np.ndarray:
    """Return the (n,) Euclidean norms of (n, axes) vectors."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
