"""Trial segmentations of a few crops at an assumed cell diameter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from ctc_tool.config.settings import Settings
from ctc_tool.core.detection_features import measure_masks
from ctc_tool.core.mask import equivalent_diameter
from ctc_tool.core.moments import MaskPixels
from ctc_tool.core.table import Table, concatenate_tables
from ctc_tool.models.mlp import Classifier
from ctc_tool.models.runtime.predictor import Predictor
from ctc_tool.segmentation.hypotheses import propose_hypotheses
from ctc_tool.segmentation.normalization import (
    build_context_window,
    build_network_input,
    compute_scaled_shape,
    normalize_frame,
    resize_to_shape,
)
from ctc_tool.segmentation.padding import remove_padding
from ctc_tool.segmentation.prediction import convert_to_probability
from ctc_tool.segmentation.probability_maps import MAP_NAMES, ProbabilityMaps

SAMPLE_FRAME_COUNT = 3
# Of a larger frame, only the square of this side with the most texture is used.
MAX_SAMPLE_SIDE = 2048
# The side of a crop in assumed diameters, with `SAMPLE_FRAME_COUNT` frames. Fewer get larger crops.
CROP_DIAMETERS = 9
# In network diameters: the smoothing before two frames are compared, which suppresses noise.
CHANGE_SIGMA = 0.08


class SampleFrame(NamedTuple):
    """A (y, x) float32 frame, and the same region of other frames.

    Attributes:
        other_image: Of a distant frame; None for a still.
        neighbors: Of the previous and the next frame, or empty.
    """

    image: np.ndarray
    other_image: np.ndarray | None
    neighbors: tuple[np.ndarray, ...] = ()


def select_sample_frames(frames: Sequence[np.ndarray]) -> list[SampleFrame]:
    """Return a few evenly spaced frames without their padding. `frames` may differ in shape."""
    fractions = (np.arange(SAMPLE_FRAME_COUNT) + 0.5) / SAMPLE_FRAME_COUNT
    indices = np.unique((fractions * len(frames)).astype(int)).tolist()
    unpadded = [remove_padding(frames[t]) for t in indices]
    samples = []
    for index, (image, (top, bottom, left, right)) in enumerate(unpadded):
        other, inside = unpadded[index - 1][0], np.s_[top:bottom, left:right]
        has_other = len(indices) > 1 and other.shape == image.shape
        # A shorter sequence can be the sample slices of volumes, which are not adjacent in time.
        steps = (-1, 1) if len(frames) > 2 * SAMPLE_FRAME_COUNT else ()
        neighbors = [remove_padding(frames[indices[index] + step])[0] for step in steps]
        box = find_textured_box(image[inside], MAX_SAMPLE_SIDE)
        image, other, *neighbors = (
            x[inside][box].astype(np.float32)
            for x in (image, other if has_other else image, *neighbors)
        )
        samples.append(SampleFrame(image, other if has_other else None, tuple(neighbors)))
    return samples


def find_textured_box(image: np.ndarray, side: int) -> tuple[slice, ...]:
    """Return the square of `side` pixels with the most contrast at a tenth of that side."""
    if max(image.shape) <= side:
        return np.s_[:, :]
    scale = min(1, 32 / side)
    small = resize_to_shape(image.astype(np.float32), compute_scaled_shape(image.shape, scale))
    contrast = np.abs(small - cv2.blur(small, (7, 7)))
    total = cv2.GaussianBlur(contrast, (0, 0), side * scale / 4, borderType=cv2.BORDER_CONSTANT)
    center = (np.array(np.unravel_index(total.argmax(), total.shape)) + 0.5) / scale
    corner = np.clip(center - side / 2, 0, np.maximum(np.array(image.shape) - side, 0))
    return tuple(slice(start, start + side) for start in corner.astype(int).tolist())


@dataclass(frozen=True)
class TrialSegmenter:
    """Segments crops of `samples` with a network and its hypothesis classifier. Thread-safe."""

    samples: list[SampleFrame]
    predictor: Predictor
    classifier: Classifier
    settings: Settings

    def find_objects(self, diameter: float) -> Table:
        """Return the hypotheses in crops that are segmented for cells of `diameter` pixels.

        Returns:
            An empty table if there are none. Otherwise, per hypothesis: its `diameter` in pixels;
            the `probability` that it is a cell; the mean of the output `size_match`, or 1; its
            `change` to the other frame, from 0 to 1; its RMS `contrast`; and `touches_border`.
        """
        tables = [self._segment_sample(sample, diameter) for sample in self.samples]
        return concatenate_tables([table for table in tables if table] or [{}])

    def _segment_sample(self, sample: SampleFrame, diameter: float) -> Table:
        network = self.settings.network
        scale = network.diameter / diameter
        image = normalize_frame(sample.image, min(1, scale), network)
        side = CROP_DIAMETERS * (SAMPLE_FRAME_COUNT / len(self.samples)) ** 0.4
        box = find_textured_box(image, round(side * min(diameter, network.diameter)))
        shape = compute_scaled_shape(image[box].shape, max(1, scale))
        crop = resize_to_shape(image[box], shape)
        if not crop.any():
            return {}

        def extract_crop(frame: np.ndarray) -> np.ndarray:
            return resize_to_shape(normalize_frame(frame, min(1, scale), network)[box], shape)

        before, after = [*map(extract_crop, sample.neighbors)] or (crop, crop)
        logits = self._predict_logits(
            build_context_window([before, crop, after].__getitem__, 1, 3, network.context)
        )
        maps = {name: convert_to_probability(logits[name]) for name in MAP_NAMES if name in logits}
        segmentation = self.settings.segmentation.model_copy(update={"drop_border_cells": False})
        hypotheses = propose_hypotheses(
            ProbabilityMaps(**maps), segmentation, network.diameter, self.classifier.feature_names
        )
        if not hypotheses.masks:
            return {}
        pixels = MaskPixels(hypotheses.masks, shape)
        features = measure_masks(hypotheses.masks, None, shape) | hypotheses.features

        def compute_means(values: np.ndarray) -> np.ndarray:
            return pixels.compute_means(values.ravel()[pixels.indices])

        diameters = equivalent_diameter(pixels.areas) / scale
        size_match = change = np.ones(len(diameters))
        if "size_match" in logits:
            size_match = compute_means(expit(logits["size_match"]))
        if "log_size" in logits:
            diameters = np.sqrt(diameters * diameter * 2 ** compute_means(logits["log_size"]))
        detail = _extract_detail(crop, network.diameter)
        power = compute_means(detail**2)
        if sample.other_image is not None:
            other_detail = _extract_detail(extract_crop(sample.other_image), network.diameter)
            norms = np.sqrt(power * compute_means(other_detail**2))
            change = 1 - (compute_means(detail * other_detail) / (norms + 1e-9)).clip(0, 1)
        return {
            "diameter": diameters,
            "probability": expit(self.classifier.predict_logits(features)),
            "size_match": size_match,
            "change": change,
            "contrast": np.sqrt(power),
            "touches_border": features["touches_border"] > 0,
        }

    def _predict_logits(self, window: list[np.ndarray]) -> dict[str, np.ndarray]:
        """Return each (y, x) output for the context window of a crop."""
        network, (height, width) = self.settings.network, window[0].shape
        margins = [(0, -size % network.stride) for size in (height, width)]
        window = [np.pad(crop, margins, "symmetric") for crop in window]
        inputs = build_network_input(window, network, self.settings.segmentation.target)
        outputs = self.predictor.predict(inputs[None])
        return {name: logits[0, :height, :width, 0] for name, logits in outputs.items()}


def _extract_detail(image: np.ndarray, diameter: float) -> np.ndarray:
    """Return `image` without noise, and without variations that are wider than a cell."""
    smooth = cv2.GaussianBlur(image, (0, 0), CHANGE_SIGMA * diameter)
    return smooth - cv2.blur(image, (int(2 * diameter) | 1,) * 2)
