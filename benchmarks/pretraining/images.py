"""Labelled images as resolution pyramids, from which crops of any scale are sampled."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from ctc_tool.config.settings import NetworkSettings
from ctc_tool.core.mask import equivalent_diameter
from ctc_tool.segmentation.normalization import normalize_frame, resize_to_shape
from ctc_tool.training.annotation import Annotation
from ctc_tool.training.cell_maps import compute_cell_maps

# "either" marks objects that are the expected result for both values of `segmentation.target`.
Target = Literal["cells", "nuclei", "either"]
PYRAMID_SCALES = (1, 1 / 2, 1 / 4, 1 / 8)
MIN_LEVEL_SIDE = 48
# In cell diameters: the distance from a cell within which background pixels get more weight.
PROXIMITY_RADIUS = 0.25
# The loss weight that is stored as 255.
MAX_WEIGHT = 8


@dataclass(frozen=True)
class Level:
    """One resolution of an image.

    Attributes:
        frames: The normalized (y, x) float32 context window, or the only frame of a still.
        targets: (y, x, 4) uint8: foreground, marker, contact and loss weight.
    """

    scale: float
    frames: list[np.ndarray]
    targets: np.ndarray


@dataclass(frozen=True)
class TrainingImage:
    """A labelled image. `diameter` and the (n, 2) `centroids` are in full-resolution pixels."""

    levels: list[Level]
    diameter: float
    centroids: np.ndarray
    target: Target


def measure_diameter(labels: np.ndarray) -> float | None:
    """Return the median equivalent diameter in pixels, of the uncut masks if there are any."""
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    uncut_areas = areas.copy()
    uncut_areas[np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]]] = 0
    areas = uncut_areas if uncut_areas.any() else areas
    return float(equivalent_diameter(np.median(areas[areas > 0]))) if areas.any() else None


def build_training_image(
    frames: list[np.ndarray],
    labels: np.ndarray,
    target: Target,
    default_diameter: float,
    annotation: Annotation | None = None,
) -> TrainingImage:
    """Build the pyramid of raw `frames`, whose central frame has the instance masks `labels`.

    Args:
        default_diameter: The diameter in pixels if `labels` is empty.
        annotation: If given, its unknown regions are excluded from the loss.
    """
    diameter = measure_diameter(labels) or default_diameter
    maps = compute_cell_maps(labels, diameter, PROXIMITY_RADIUS * diameter)
    weight = (1 + 2 * maps.proximity) * (1 if annotation is None else annotation.is_known)
    planes = np.dstack([maps.foreground, maps.marker, maps.contact, weight / MAX_WEIGHT])
    targets = np.rint(255 * planes.clip(0, 1)).astype(np.uint8)
    levels = []
    for scale in PYRAMID_SCALES:
        if scale == 1 or scale * min(labels.shape) >= MIN_LEVEL_SIDE:
            window = [normalize_frame(frame, scale, NetworkSettings()) for frame in frames]
            levels.append(Level(scale, window, resize_to_shape(targets, window[0].shape)))
    boxes = [box for box in ndimage.find_objects(labels) if box is not None]
    centroids = [[(span.start + span.stop) / 2 for span in box] for box in boxes]
    return TrainingImage(
        levels, diameter, np.array(centroids or [np.divide(labels.shape, 2)]), target
    )
