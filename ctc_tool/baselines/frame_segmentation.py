"""Segmentation of one frame without hypotheses, as `segmentation.seeds` and `flood` specify."""

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from ctc_tool.baselines.lux import find_h_dome_markers
from ctc_tool.baselines.panteli.markers import find_distance_markers
from ctc_tool.baselines.panteli.random_walker import run_random_walker
from ctc_tool.config.settings import SegmentationSettings
from ctc_tool.core.mask import Mask, extract_masks
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.segmentation.watershed import (
    label_components,
    passes_mask_filter,
    seeded_watershed,
)


def find_threshold_markers(marker_map: np.ndarray, t_m: float) -> np.ndarray:
    """Label the components of a (y, x) uint8 marker map above the probability `t_m`."""
    return label_components(marker_map > 255 * t_m)


def segment_maps(
    maps: ProbabilityMaps, settings: SegmentationSettings, diameter: float, scale: float
) -> list[Mask]:
    """Return the instance masks of one frame.

    Args:
        diameter: The cell diameter in frame pixels.
        scale: Network pixels per frame pixel.
    """
    region = maps.foreground > settings.t_c
    seeds = _find_seeds(maps, region, settings, scale) * region
    masks = extract_masks(_grow_seeds(maps, region, seeds, settings, scale))
    return [mask for mask in masks if passes_mask_filter(mask, region.shape, settings, diameter)]


def _find_seeds(
    maps: ProbabilityMaps, region: np.ndarray, settings: SegmentationSettings, scale: float
) -> np.ndarray:
    if settings.seeds == "h-dome":
        return find_h_dome_markers(maps.marker, settings.opening / scale, settings.t_m, settings.h)
    if settings.seeds == "distance":
        return find_distance_markers(region)
    return find_threshold_markers(maps.marker, settings.t_m)


def _grow_seeds(
    maps: ProbabilityMaps,
    region: np.ndarray,
    seeds: np.ndarray,
    settings: SegmentationSettings,
    scale: float,
) -> np.ndarray:
    if settings.flood == "random-walker":
        return run_random_walker(maps.foreground, seeds, region, step=max(1, round(1 / scale)))
    if settings.flood == "distance":
        return watershed(ndimage.distance_transform_edt(seeds == 0), seeds, mask=region)
    return seeded_watershed(
        maps.foreground if settings.flood == "foreground" else maps.marker, seeds, region
    )
