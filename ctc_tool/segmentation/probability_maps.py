"""The segmentation network's outputs for one frame."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial

import cv2
import numpy as np


@dataclass(frozen=True)
class ProbabilityMaps:
    """uint8 images of the frame's shape, in which 255 is probability 1. Names are output names.

    Attributes:
        marker: The distance to the cell's outline, over its maximum in that cell.
        contact: High where two cells touch. None if the network lacks this output.
        mother: High on a cell in the last frame before its division, or None.
        daughter: High on a cell in the first frame after a division, or None.
    """

    foreground: np.ndarray
    marker: np.ndarray
    contact: np.ndarray | None = None
    mother: np.ndarray | None = None
    daughter: np.ndarray | None = None

    def transform(self, function: Callable[[np.ndarray], np.ndarray]) -> "ProbabilityMaps":
        """Return the maps with `function` applied to each image."""
        images = vars(self).items()
        return ProbabilityMaps(**{name: function(x) for name, x in images if x is not None})

    def translate(self, offset: tuple[float, float]) -> "ProbabilityMaps":
        """Return the maps translated by `offset`, (y, x) in pixels, with replicated borders."""
        if not any(offset):
            return self
        matrix = np.array([[1, 0, offset[1]], [0, 1, offset[0]]], float)
        size = self.marker.shape[::-1]
        return self.transform(
            partial(cv2.warpAffine, M=matrix, dsize=size, borderMode=cv2.BORDER_REPLICATE)
        )


MAP_NAMES = tuple(field.name for field in fields(ProbabilityMaps))
