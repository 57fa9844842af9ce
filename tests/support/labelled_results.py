"""Results built from label images or positions, without running the linker."""

import math

import numpy as np

from ctc_tool.core.calibration import Calibration
from ctc_tool.core.lineage import build_lineage, create_node_attributes
from ctc_tool.core.mask import extract_masks_by_label
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata


def create_result(labels, parents=None, spacing=None, frame_interval=None):
    """Return the result of (t, ...) label images. `parents` maps labels to parent labels."""
    nodes, links, stored_labels, last_nodes = [], [], {}, {}
    for t, frame in enumerate(labels):
        for label, mask in extract_masks_by_label(frame).items():
            node = len(nodes)
            source = last_nodes.get(label, last_nodes.get((parents or {}).get(label)))
            links += [] if source is None else [(source, node, math.nan)]
            nodes.append((node, create_node_attributes(t, mask)))
            stored_labels[node], last_nodes[label] = label, node
    calibration = Calibration((None, None, None, *(spacing or ()))[-3:], frame_interval)
    metadata = RunMetadata(shape=labels[0].shape, frame_count=len(labels))
    return Result(
        build_lineage(nodes, links), metadata.fill_calibration(calibration), stored_labels
    )


def render_points(positions, shape):
    """Return one-pixel labels from (t, cells, axes) integer positions; negative ones are absent."""
    labels = np.zeros((len(positions), *shape), np.uint16)
    for t, frame_positions in enumerate(positions):
        for label, position in enumerate(frame_positions, 1):
            if min(position) >= 0:
                labels[t, *position] = label
    return labels


def create_random_labels(shape, seed=0):
    """Return touching, concave and fragmented masks, some with holes or at the border."""
    from scipy import ndimage

    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(9, *shape)), (0, *[2.5] * len(shape)))
    labels = np.zeros(shape, np.uint16)
    for index in range(len(noise)):
        components, _ = ndimage.label((noise.argmax(0) == index) & (noise[index] > noise.std()))
        labels += np.where(components, labels.max() + (components + 1) // 2, 0).astype(np.uint16)
    labels[rng.random(shape) < 0.02] = 0
    return labels
