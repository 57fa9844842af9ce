"""Segmentation hypotheses: a hierarchy of merged superpixels, for tracking to select from.

Superpixels merge in the order of their saddles: permanently if the lower peak has little
prominence, never if the saddle is low, and otherwise both the parts and their union are hypotheses.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, compress

import cv2
import numpy as np
from scipy.special import logit

from ctc_tool.config.settings import SegmentationSettings
from ctc_tool.core.detection_features import measure_masks
from ctc_tool.core.detections import FIRST_SUPERPIXEL_FEATURE
from ctc_tool.core.mask import Mask
from ctc_tool.core.moments import MaskPixels
from ctc_tool.core.pixels import split_into_chunks
from ctc_tool.core.run_length import LabelRuns
from ctc_tool.core.table import Table
from ctc_tool.segmentation.probability_maps import MAP_NAMES, ProbabilityMaps
from ctc_tool.segmentation.superpixels import (
    Superpixels,
    compute_superpixels,
    iterate_labelled_pixels,
)
from ctc_tool.segmentation.volume_maps import get_relative_spacing
from ctc_tool.segmentation.watershed import passes_mask_filter

# On the maps' scale of 0 to 255.
MIN_PROMINENCE = 6
# A ripple along a ridge: a boundary below this contact needs this greater prominence instead.
MAX_RIPPLE_CONTACT, MIN_RIPPLE_PROMINENCE = 18, 26
MIN_SADDLE_HEIGHT = 50
# A boundary with less contact than this can be inside a cell, however low its saddle is.
MAX_INNER_CONTACT = 128
MAX_SUPERPIXELS = 6
# The features that are the marker-weighted mean of a map, as log odds.
MARKER_WEIGHTED_FEATURES = {
    "core_contact": "contact",
    "mother_output": "mother",
    "daughter_output": "daughter",
}
# These features cost a distance transform per mask, so they are computed only on request.
DEPTH_FEATURES = ("marker_depth_error", "relative_depth")
# The features for a new hypothesis classifier, as far as the network's outputs provide them.
HYPOTHESIS_FEATURES = (
    "peak_height", "outer_saddle_height", "outer_boundary_length", "inner_saddle_height",
    "inner_prominence", "inner_boundary_length", "superpixel_count", "mean_marker",
    "mean_foreground", "log_relative_area", "touches_border", "compactness", "outer_contact",
    "inner_contact", "mean_contact", "core_contact", "mother_output", "daughter_output",
)  # fmt: skip


@dataclass(frozen=True)
class Hypotheses:
    """Masks that may overlap, and one row of features for each."""

    masks: list[Mask]
    features: Table


@dataclass(slots=True)
class _Node:
    """A node of the merge tree. Heights and contacts are on the maps' scale of 0 to 255.

    Attributes:
        regions: The superpixels that it covers, as region indices of `LabelRuns`.
        leaf_count: The number of leaves below it. A leaf holds permanently merged superpixels.
        inner: Saddle height, prominence, contact and length of the boundary between its children.
        outer_saddle_height: Of the highest boundary to another node.
        outer_contact: Of the weakest boundary to another node.
    """

    regions: list[int]
    peak_height: int
    children: tuple["_Node", ...] = ()
    leaf_count: int = 1
    inner: tuple[float, ...] = (0, 0, 0, 0)
    outer_saddle_height: int = 0
    outer_contact: float = 255
    outer_length: float = 0


def propose_hypotheses(
    maps: ProbabilityMaps,
    settings: SegmentationSettings,
    diameter: float,
    feature_names: Collection[str] = (),
) -> Hypotheses:
    """Return the hypotheses of one frame.

    Args:
        diameter: The typical cell diameter in x pixels.
        feature_names: The features that will be read; it decides on `DEPTH_FEATURES`.
    """
    superpixels, shape = compute_superpixels(maps, settings.t_c, diameter), maps.marker.shape
    runs = LabelRuns(superpixels.labels)
    nodes, first_leaves, leaf_count = [], [], 0
    stack = _build_merge_trees(superpixels, runs.labels, maps.contact is not None)[::-1]
    while stack:
        nodes.append(node := stack.pop())
        first_leaves.append(leaf_count)
        stack += node.children
        leaf_count += not node.children
    masks = [Mask(*fields) for fields in runs.encode_unions([node.regions for node in nodes])]
    is_kept = [passes_mask_filter(mask, shape, settings, diameter) for mask in masks]
    masks, nodes = list(compress(masks, is_kept)), list(compress(nodes, is_kept))
    features = _compute_features(nodes, masks, superpixels.labels, runs.labels, maps, diameter)
    features[FIRST_SUPERPIXEL_FEATURE] = np.array(list(compress(first_leaves, is_kept)))
    if len(shape) == 3:
        projections = [Mask.from_pixels(mask.pixels.max(0), mask.origin[1:]) for mask in masks]
        features["compactness"] = measure_masks(projections, None, shape[1:])["compactness"]
    if any(name in feature_names for name in DEPTH_FEATURES):
        features |= _compute_depth_features(masks, maps.marker)
    return Hypotheses(masks, {name: column.astype(np.float32) for name, column in features.items()})


def _build_merge_trees(
    superpixels: Superpixels, region_labels: np.ndarray, has_contact: bool
) -> list[_Node]:
    """Return the roots of the merge trees, in the order of `region_labels`."""
    boundaries, peak_heights = superpixels.boundaries, superpixels.peak_heights[region_labels]
    region_indices = np.zeros(len(superpixels.peak_heights), int)
    region_indices[region_labels] = np.arange(len(region_labels))
    pairs = region_indices[boundaries.labels]
    nodes = [_Node([region], height) for region, height in enumerate(peak_heights.tolist())]
    roots = list(range(len(nodes)))

    def merge_nodes(high_root: int, low_root: int) -> _Node:
        high, low = nodes[high_root], nodes[low_root]
        for region in low.regions:
            roots[region] = high_root
        nodes[high_root] = _Node(high.regions + low.regions, high.peak_height)
        return nodes[high_root]

    def find_roots(first: int, second: int) -> tuple[int, int]:
        """Return the roots of two regions; first that with the higher peak."""
        a, b = roots[first], roots[second]
        return (a, b) if nodes[a].peak_height >= nodes[b].peak_height else (b, a)

    # Permanent merges come first, so that a slight peak never stands between two real ones.
    # Merges only raise peaks, so other boundaries than these keep their prominence.
    is_ripple = has_contact & (boundaries.contact < MAX_RIPPLE_CONTACT)
    min_prominences = np.where(is_ripple, MIN_RIPPLE_PROMINENCE, MIN_PROMINENCE)
    is_slight = peak_heights[pairs].min(1) - boundaries.saddle_height < min_prominences
    rows = list(zip(*(column.tolist() for column in (*pairs.T, *boundaries[1:])), strict=True))
    slight_rows = compress(zip(rows, min_prominences.tolist(), strict=True), is_slight.tolist())
    for (first, second, height, _, _), min_prominence in slight_rows:
        a, b = find_roots(first, second)
        if a != b and nodes[b].peak_height - height < min_prominence:
            merge_nodes(a, b)
    for first, second, height, contact, length in rows:
        if roots[first] == roots[second]:
            continue
        a, b = find_roots(first, second)
        high, low = nodes[a], nodes[b]
        for node in (high, low):
            node.outer_saddle_height = max(node.outer_saddle_height, height)
            node.outer_contact = min(node.outer_contact, contact)
            node.outer_length += length
        is_connected = height >= MIN_SADDLE_HEIGHT or (has_contact and contact < MAX_INNER_CONTACT)
        leaf_count = high.leaf_count + low.leaf_count
        if is_connected and leaf_count <= MAX_SUPERPIXELS:
            union = merge_nodes(a, b)
            union.children, union.leaf_count = (low, high), leaf_count
            union.inner = height, low.peak_height - height, contact, length
    return [node for region, node in enumerate(nodes) if roots[region] == region]


def _compute_features(
    nodes: list[_Node],
    masks: list[Mask],
    labels: np.ndarray,
    region_labels: np.ndarray,
    maps: ProbabilityMaps,
    diameter: float,
) -> Table:
    area = np.array([mask.area for mask in masks], float)
    groups = [node.regions for node in nodes]
    members = region_labels[np.fromiter(chain.from_iterable(groups), int)]
    owners = np.arange(len(nodes)).repeat(np.fromiter(map(len, groups), int))
    sums = {
        name: np.bincount(owners, values[members], len(nodes)) / 255
        for name, values in _sum_maps(labels, region_labels.max(initial=0) + 1, maps).items()
    }
    rows = (
        (n.peak_height, n.outer_saddle_height, n.outer_contact, n.outer_length, *n.inner)
        for n in nodes
    )
    columns = np.fromiter(chain.from_iterable(rows), float).reshape(-1, 8).T
    peak, outer_height, outer_contact, outer_length, *inner = columns
    lengths = np.array([outer_length, inner[3]])
    if labels.ndim == 2:
        cross_section, lengths = area, lengths / np.sqrt(area)
    else:
        spacing = get_relative_spacing(maps)
        cross_section = area * spacing[1] / _estimate_mean_thickness(masks, diameter / spacing[0])
        lengths = np.sqrt(lengths) / np.cbrt(area * math.prod(spacing))
    features = {
        "peak_height": peak / 255,
        "outer_saddle_height": outer_height / 255,
        "outer_boundary_length": lengths[0],
        "inner_saddle_height": inner[0] / 255,
        "inner_prominence": inner[1] / 255,
        "inner_boundary_length": lengths[1],
        "superpixel_count": np.array([node.leaf_count for node in nodes]),
        "mean_marker": sums["marker"] / area,
        "mean_foreground": sums["foreground"] / area,
        "log_relative_area": np.log(cross_section / diameter**2),
        "touches_border": np.array([mask.touches_border(labels.shape) for mask in masks]),
    }
    if maps.contact is not None:
        features["outer_contact"] = _to_logit(outer_contact / 255)
        features["inner_contact"] = _to_logit(inner[2] / 255)
        features["mean_contact"] = sums["contact"] / area
    for name in MARKER_WEIGHTED_FEATURES:
        if name in sums:
            features[name] = _to_logit(sums[name] / sums["marker"])
    return features


def _sum_maps(labels: np.ndarray, label_count: int, maps: ProbabilityMaps) -> Table:
    """Return the per-label sums of three maps, and those for `MARKER_WEIGHTED_FEATURES`."""
    sums: Table = defaultdict(lambda: np.zeros(label_count))
    for inside in iterate_labelled_pixels(labels):
        columns = {
            name: image.ravel()[inside]
            for name in MAP_NAMES
            if (image := getattr(maps, name)) is not None
        }
        for feature, name in MARKER_WEIGHTED_FEATURES.items():
            if name in columns:
                columns[feature] = columns[name] * (columns["marker"] / 255)
        pixel_labels = labels.ravel()[inside].astype(int)
        for name in columns.keys() - {"mother", "daughter"}:
            sums[name] += np.bincount(pixel_labels, columns[name], label_count)
    return sums


def _estimate_mean_thickness(masks: list[Mask], diameter: float) -> float:
    """Return the typical ratio of a cell's volume to its largest cross-section, in slices.

    It is two thirds of `diameter`, given in slices, unless the cells are flat or cut by the stack.
    """
    ratios = [mask.area / mask.pixels.sum((1, 2)).max() for mask in masks]
    areas = [mask.area for mask in masks]
    median = np.quantile(ratios, 0.5, weights=areas, method="inverted_cdf") if masks else 1
    return max(1, min(float(median), 2 / 3 * diameter))


def _to_logit(probability: np.ndarray) -> np.ndarray:
    return logit(probability.clip(0.003, 0.997))


def _compute_depth_features(masks: list[Mask], marker: np.ndarray) -> Table:
    """The marker map predicts relative depth, so a true cell's own depth agrees with it."""
    if marker.ndim == 3:
        masks = [_extract_largest_section(mask, marker.shape[1]) for mask in masks]
        marker = marker.reshape(-1, marker.shape[-1])
    blocks = [np.empty((2, 0))]
    for chunk in split_into_chunks([mask.area for mask in masks]):
        pixels = MaskPixels(masks[chunk], marker.shape)
        depths = list(map(_compute_depth, masks[chunk]))
        depth = np.concatenate(depths)
        max_depth = np.maximum.reduceat(depth, pixels.areas.cumsum() - pixels.areas)
        error = marker.ravel()[pixels.indices] / 255 - depth / max_depth.repeat(pixels.areas)
        blocks.append(
            np.array([pixels.compute_means(np.abs(error)), max_depth / np.sqrt(pixels.areas)])
        )
    return dict(zip(DEPTH_FEATURES, np.hstack(blocks), strict=True))


def _compute_depth(mask: Mask) -> np.ndarray:
    """Return the distance of each of the mask's pixels to its outline."""
    padded = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), bool)
    padded[1:-1, 1:-1] = mask.pixels
    return cv2.distanceTransform(padded.view(np.uint8), cv2.DIST_L2, 3)[padded]


def _extract_largest_section(mask: Mask, frame_height: int) -> Mask:
    """Return a 3D mask's largest xy section, in the image of all slices stacked along y."""
    pixels, (z, y, x) = mask.pixels, mask.origin
    index = int(pixels.sum((1, 2)).argmax())
    return Mask.from_pixels(pixels[index], ((z + index) * frame_height + y, x))
