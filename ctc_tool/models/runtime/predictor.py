"""The interface between networks and their callers."""

from typing import Protocol

import numpy as np


class Predictor(Protocol):
    """A network, ready for inference."""

    def predict(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        """Run the network. Several threads may call this at once.

        Args:
            batch: (batch, y, x, channels) float32 images.

        Returns:
            One (batch, y, x, channels) float32 array per output name. It may be read-only.
        """
        ...

    def get_batch_size(self, image_shape: tuple[int, ...]) -> int:
        """Return the most efficient batch size for (y, x) images: a constant power of two."""
        ...
