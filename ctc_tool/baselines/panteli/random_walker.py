"""Grady's random walker, which Panteli et al. use in place of the watershed."""

import warnings

import numpy as np
from scipy import ndimage
from skimage.segmentation import random_walker, watershed


def run_random_walker(
    foreground: np.ndarray, seeds: np.ndarray, region: np.ndarray, step: int
) -> np.ndarray:
    """Label each pixel of `region` with the seed that a random walk most probably reaches first.

    Each connected component is solved separately on a subsampled grid.

    Args:
        foreground: (y, x) uint8 foreground probabilities, which define the edge weights.
        seeds: (y, x) marker labels.
        region: (y, x) boolean foreground.
        step: The subsampling step in pixels, which matches the network's resolution.
    """
    labels = seeds.copy()
    subsample = np.s_[::step, ::step]
    components, _ = ndimage.label(region[subsample])
    for component, box in enumerate(ndimage.find_objects(components), 1):
        in_component, box_labels = components[box] == component, labels[subsample][box]
        unique_labels = np.union1d(box_labels[in_component], [0])
        if len(unique_labels) > 2 and not box_labels[in_component].all():
            seed_indices = np.where(in_component, np.searchsorted(unique_labels, box_labels), -1)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                label_indices = random_walker(
                    foreground[subsample][box] / 255, seed_indices, beta=10, mode="bf"
                )
            box_labels[in_component] = unique_labels[label_indices[in_component]]
    return watershed(np.zeros(region.shape, np.uint8), labels, mask=region)
