"""SiamFC: cell displacements by cross-correlation of learned embeddings.

Each frame is embedded once. Templates and search areas are cropped from the embeddings.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ctc_tool.config.settings import NetworkSettings
from ctc_tool.models.outputs import EMBEDDING_OUTPUT
from ctc_tool.models.runtime.predictor import Predictor
from ctc_tool.segmentation.normalization import normalize_frame

# Frames are resized to cells of this diameter, and the embedding has half that resolution.
SIAMESE_DIAMETER = 16
EMBEDDING_STRIDE = 2
# In embedding pixels: the side of a template, and the maximum displacement per axis.
TEMPLATE_SIZE = 9
SEARCH_RADIUS = 10
SEARCH_SIZE = TEMPLATE_SIZE + 2 * SEARCH_RADIUS
# The penalty at `SEARCH_RADIUS`, in mean cosine similarity. Like SiamFC's cosine window, it
# suppresses matches with similar cells nearby.
DISPLACEMENT_PENALTY = 0.3
CORRELATION_BATCH_SIZE = 128


def preprocess_frame(frame: np.ndarray, diameter: float) -> np.ndarray:
    """Normalize a (y, x) frame, and resize cells of `diameter` pixels to `SIAMESE_DIAMETER`."""
    return normalize_frame(frame, SIAMESE_DIAMETER / diameter, NetworkSettings())


class SiameseTracker:
    """Estimates displacements between (y, x) `frames` with cells of `diameter` pixels."""

    def __init__(self, frames: Sequence[np.ndarray], predictor: Predictor, diameter: float) -> None:
        self._scale = SIAMESE_DIAMETER / diameter / EMBEDDING_STRIDE

        @lru_cache(2)
        def embed_frame(t: int) -> np.ndarray:
            batch = preprocess_frame(frames[t], diameter)[None, ..., None]
            embedding = predictor.predict(batch)[EMBEDDING_OUTPUT][0]
            return np.pad(
                embedding, [(SEARCH_SIZE // 2, SEARCH_SIZE // 2 + 1)] * 2 + [(0, 0)], "symmetric"
            )

        self._embed_frame = embed_frame

    def estimate_displacements(
        self, positions: np.ndarray, source_t: int, target_t: int
    ) -> np.ndarray:
        """Return the (n, 2) displacements from frame `source_t` to `target_t`, in frame pixels.

        Args:
            positions: (n, 2) cell centroids, (y, x), in frame `source_t`.
        """
        source_embedding = self._embed_frame(source_t)
        target_embedding = self._embed_frame(target_t)
        # The embeddings are padded by half a search area, so a centroid is that area's origin.
        origins = np.rint(positions * self._scale).astype(int)
        offsets = np.indices((2 * SEARCH_RADIUS + 1,) * 2).reshape(2, -1).T - SEARCH_RADIUS
        penalties = DISPLACEMENT_PENALTY * np.linalg.norm(offsets, axis=1) / SEARCH_RADIUS
        peak_indices = []
        for start in range(0, len(origins), CORRELATION_BATCH_SIZE):
            batch_origins = origins[start : start + CORRELATION_BATCH_SIZE]
            responses = _correlate_templates(
                _extract_patches(source_embedding, batch_origins + SEARCH_RADIUS, TEMPLATE_SIZE),
                _extract_patches(target_embedding, batch_origins, SEARCH_SIZE),
            )
            peak_indices += (responses.reshape(len(responses), -1) - penalties).argmax(1).tolist()
        return offsets[peak_indices] / self._scale


def _extract_patches(embedding: np.ndarray, origins: np.ndarray, size: int) -> np.ndarray:
    """Return the (n, size, size, channels) patches at the (n, 2) `origins`."""
    return np.array([embedding[y : y + size, x : x + size] for y, x in origins.tolist()])


def _correlate_templates(templates: np.ndarray, search_areas: np.ndarray) -> np.ndarray:
    """Return each template's mean cosine similarity at every shift within its search area.

    One matrix product correlates all template rows with all search-area rows.

    Args:
        templates: (n, `TEMPLATE_SIZE`, `TEMPLATE_SIZE`, channels) unit vectors.
        search_areas: (n, `SEARCH_SIZE`, `SEARCH_SIZE`, channels) unit vectors.

    Returns:
        (n, y shifts, x shifts) similarities.
    """
    count, _, _, channel_count = templates.shape
    row_length, shift_count = TEMPLATE_SIZE * channel_count, 2 * SEARCH_RADIUS + 1
    search_rows = search_areas.reshape(count, SEARCH_SIZE, -1)
    windows = sliding_window_view(search_rows, row_length, 2)[:, :, ::channel_count]
    template_rows = templates.reshape(count, TEMPLATE_SIZE, row_length).transpose(0, 2, 1)
    products = (windows.reshape(count, -1, row_length) @ template_rows).reshape(
        count, SEARCH_SIZE, shift_count, TEMPLATE_SIZE
    )
    row_responses = [products[:, row : row + shift_count, :, row] for row in range(TEMPLATE_SIZE)]
    return np.mean(row_responses, 0) / TEMPLATE_SIZE
