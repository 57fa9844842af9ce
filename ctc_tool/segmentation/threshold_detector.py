"""The threshold detector: the estimation of a movie's scale, and the masks of each frame."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ctc_tool.config.settings import Settings
from ctc_tool.core.mask import Mask, equivalent_diameter
from ctc_tool.segmentation.splitting import extract_components, split_component
from ctc_tool.segmentation.thresholding import are_objects_dark, find_foreground
from ctc_tool.segmentation.watershed import BORDER_AREA_FRACTION, passes_mask_filter
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)

SAMPLE_FRAME_COUNT = 3
MAX_SAMPLE_SIDE = 1280
# In pixels. The estimate is refined until it changes by less than `DIAMETER_TOLERANCE`.
INITIAL_DIAMETER = 24.0
MIN_DIAMETER = 3.0
DIAMETER_TOLERANCE = 0.1
MAX_ITERATIONS = 4
# A larger estimate of the anisotropy, in pixels, is more likely to come from flat cells.
MAX_ESTIMATED_ANISOTROPY = 10


@dataclass(frozen=True)
class ThresholdDetector:
    """Segments frames by a threshold. Thread-safe.

    Attributes:
        is_dark: Whether objects are darker than the background.
        diameter: The cell diameter in pixels along x.
        anisotropy: The distance between slices, in pixels along x.
    """

    settings: Settings
    is_dark: bool
    diameter: float
    anisotropy: float = 1

    def segment_frame(self, frame: np.ndarray) -> tuple[list[Mask], float]:
        """Return the disjoint masks of a (y, x) or (z, y, x) frame, and the threshold."""
        settings, diameter, anisotropy = self.settings.threshold, self.diameter, self.anisotropy
        foreground, level = find_foreground(frame, settings, self.is_dark, diameter, anisotropy)
        masks = extract_components(foreground, settings.fill_holes)
        if settings.split:
            masks = [
                part
                for mask in masks
                for part in split_component(mask, settings.split_depth, diameter, anisotropy)
            ]
        return [mask for mask in masks if self._passes_filter(mask, frame.shape)], level

    def _passes_filter(self, mask: Mask, shape: tuple[int, ...]) -> bool:
        """Apply the full `min_area` at the border too: a threshold finds most specks there."""
        settings = self.settings.segmentation
        if mask.touches_border(shape):
            min_area = settings.min_area / BORDER_AREA_FRACTION
            settings = settings.model_copy(update={"min_area": min_area})
        return passes_mask_filter(mask, shape, settings, self.diameter)


def create_threshold_detector(
    frames: Sequence[np.ndarray], settings: Settings, anisotropy: float | None = None
) -> ThresholdDetector:
    """Return a detector. Unset `settings` and `anisotropy` are estimated from a few frames."""
    indices = (np.arange(SAMPLE_FRAME_COUNT) + 0.5) * len(frames) / SAMPLE_FRAME_COUNT
    sample = [_select_crop(frames[t]) for t in np.unique(indices.astype(int)).tolist()]
    objects, diameter = settings.threshold.objects, settings.dataset.diameter
    is_dark = objects == "dark" or (
        objects == "auto" and are_objects_dark(sample, settings.threshold.level)
    )
    detector = ThresholdDetector(settings, is_dark, diameter or INITIAL_DIAMETER, anisotropy or 1)
    for _ in range(MAX_ITERATIONS):
        mask_lists, levels = zip(*map(detector.segment_frame, sample), strict=True)
        masks = [mask for masks in mask_lists for mask in masks]
        if not masks:
            break
        previous = detector
        weights = np.concatenate(list(map(_compute_signals, mask_lists, sample)))
        if anisotropy is None and sample[0].ndim == 3:
            detector = replace(detector, anisotropy=_estimate_anisotropy(masks, weights))
        if diameter is None:
            estimate = _estimate_diameter(masks, weights, detector.anisotropy)
            detector = replace(detector, diameter=estimate)
        ratios = detector.diameter / previous.diameter, detector.anisotropy / previous.anisotropy
        if np.abs(np.log(ratios)).max() < DIAMETER_TOLERANCE:
            break
    logger.info(
        f"Threshold: {'dark objects below' if is_dark else 'bright objects above'} an intensity of "
        f"{'about ' * (settings.threshold.level is None)}{np.median(levels):.5g}."
    )
    if not masks:
        logger.warning(
            "The threshold finds no object in the sampled frames. If cells cover most of the "
            "image, set threshold.min_snr to 0; otherwise check threshold.objects and level."
        )
    elif diameter is None:
        logger.info(
            f"Estimated cell diameter: {detector.diameter:g} px. To override it, set "
            f"{format_argument('diameter')}."
        )
    return detector


def _select_crop(frame: np.ndarray) -> np.ndarray:
    """Return the crop of at most `MAX_SAMPLE_SIDE` pixels in y and x that has the most contrast."""
    side = MAX_SAMPLE_SIDE
    starts = (
        np.linspace(0, max(0, size - side), math.ceil(size / side), dtype=int)
        for size in frame.shape[-2:]
    )
    crops = (frame[..., y : y + side, x : x + side] for y, x in product(*starts))
    return np.ascontiguousarray(max(crops, key=lambda crop: crop[..., ::8, ::8].std()))


def _compute_signals(masks: list[Mask], frame: np.ndarray) -> np.ndarray:
    """Return each mask's integrated contrast: weights under which specks and granules are minor."""
    background = float(np.median(frame[..., ::4, ::4]))
    sums = np.array([frame[mask.box][mask.pixels].sum(dtype=float) for mask in masks])
    return np.abs(sums - background * np.array([mask.area for mask in masks])) + 1e-12


def _compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _estimate_diameter(masks: list[Mask], weights: np.ndarray, anisotropy: float) -> float:
    volumes = anisotropy * np.array([mask.area for mask in masks])
    diameters = equivalent_diameter(volumes, len(masks[0].shape))
    return max(MIN_DIAMETER, round(_compute_weighted_median(diameters, weights), 1))


def _estimate_anisotropy(masks: list[Mask], weights: np.ndarray) -> float:
    """Return the anisotropy at which the typical 3D mask is as deep as it is wide."""
    depth, height, width = np.transpose([mask.shape for mask in masks])
    anisotropy = _compute_weighted_median(np.sqrt(height * width) / depth, weights)
    return min(max(anisotropy, 1), MAX_ESTIMATED_ANISOTROPY)
