"""Interpolation of the masks in frames that a link skips.

TRA charges 13 for a missed cell in mid-track, and 1 for a spurious one.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from ctc_tool.core.lineage import Link, create_node_attributes
from ctc_tool.core.mask import Mask, render_label_image
from ctc_tool.core.mask_editing import move_mask, split_mask

# The fraction of an interpolated mask that must be free, and of an occluder that must remain.
MIN_AREA_FRACTION = 0.3
# A border mask below this fraction of the median area, before and after a gap, was out of view.
BORDER_AREA_FRACTION = 0.3

Node = dict[str, Any]


def fill_gaps(
    nodes: list[Node],
    links: list[Link],
    frame_offsets: np.ndarray,
    shape: tuple[int, ...],
    allow_mask_split: bool,
) -> list[Link]:
    """Append to `nodes` a mask for each skipped frame with room; return the links through them.

    A mother is extended up to the frame before her first daughter.

    Args:
        frame_offsets: (frames, axes) translation of each frame's content, in pixels.
        allow_mask_split: Whether a cell that another's mask covers may take part of that mask.
    """
    gap_sources = {a for a, b, _ in links if nodes[b]["t"] > nodes[a]["t"] + 1}
    if not gap_sources:
        return links
    outgoing: dict[int, list[Link]] = defaultdict(list)
    for link in links:
        if link[0] in gap_sources:
            outgoing[link[0]].append(link)
    min_area = BORDER_AREA_FRACTION * np.median([node["mask"].area for node in nodes])
    # Per frame: a source, and the links from it that share one interpolated mask there.
    gaps: dict[int, list[tuple[int, list[Link]]]] = defaultdict(list)
    for source, group in outgoing.items():
        ends = [nodes[index]["mask"] for index in (source, *(link[1] for link in group))]
        if all(mask.area < min_area and mask.touches_border(shape) for mask in ends):
            continue
        for t in range(nodes[source]["t"] + 1, max(nodes[link[1]]["t"] for link in group)):
            gaps[t].append((source, [link for link in group if nodes[link[1]]["t"] > t]))
    frames: dict[int, list[int]] = defaultdict(list)
    for index, node in enumerate(nodes):
        frames[node["t"]].append(index)
    filled = [link for link in links if link[0] not in gap_sources]
    latest = {link[1]: source for source, group in outgoing.items() for link in group}
    for t in sorted(gaps):
        label_image = render_label_image(((n + 1, nodes[n]["mask"]) for n in frames[t]), shape)
        for source, group in gaps[t]:
            targets = [nodes[link[1]] for link in group]
            is_late_daughter = len(group) < len(outgoing[source])
            expected = _interpolate_mask(nodes[source], targets, t, frame_offsets, is_late_daughter)
            mask = _allocate_pixels(expected, label_image, nodes, allow_mask_split)
            if mask is not None:
                filled.append((latest[group[0][1]], len(nodes), group[0][2]))
                latest.update((link[1], len(nodes)) for link in group)
                nodes.append(create_node_attributes(t, mask, interpolated=True))
                label_image[mask.box][mask.pixels] = len(nodes)
    return filled + [(latest[b], b, value) for group in outgoing.values() for _, b, value in group]


def _interpolate_mask(
    source: Node, targets: list[Node], t: int, frame_offsets: np.ndarray, is_late_daughter: bool
) -> Mask:
    """Return the mask expected in frame `t`, on the way from `source` to the targets' center."""
    start, *ends = (node["position"] - frame_offsets[node["t"]] for node in (source, *targets))
    fraction = (t - source["t"]) / (min(node["t"] for node in targets) - source["t"])
    # Daughters are already apart in their first frame.
    fraction = (1 + fraction) / 2 if is_late_daughter else fraction
    position = (1 - fraction) * start + fraction * np.mean(ends, 0) + frame_offsets[t]
    template = targets[0] if fraction > 0.5 and len(targets) == 1 else source
    return move_mask(template["mask"], position)


def _allocate_pixels(
    expected: Mask, label_image: np.ndarray, nodes: list[Node], allow_mask_split: bool
) -> Mask | None:
    """Return the free part of `expected`, or its part of the occluding mask, which then shrinks."""
    box = tuple(
        slice(*np.clip([side.start, side.stop], 0, size).tolist())
        for side, size in zip(expected.box, label_image.shape, strict=True)
    )
    pixels = expected.crop_to_box(box)
    is_free = pixels & (label_image[box] == 0)
    covering_labels = label_image[box][pixels & ~is_free]
    if allow_mask_split and len(covering_labels) > is_free.sum():
        labels, counts = np.unique(covering_labels, return_counts=True)
        occluder = nodes[labels[counts.argmax()] - 1]
        mask = occluder["mask"]
        remainder = mask.pixels & ~expected.crop_to_box(mask.box)
        if remainder.sum() >= MIN_AREA_FRACTION * mask.area:
            center = Mask.from_pixels(remainder, mask.origin).position
            kept, *allocated = split_mask(mask, np.array([center, expected.position]))
            if allocated:
                occluder.update(mask=kept, position=kept.position)
                return allocated[0]
    if is_free.sum() < MIN_AREA_FRACTION * expected.area:
        return None
    return Mask.from_pixels(is_free, (side.start for side in box))
