"""Segmentation errors applied to true masks: misses, merges, splits and false positives."""

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ctc_tool.core.mask import Mask, compute_overlap_area, merge_masks
from ctc_tool.core.mask_editing import move_mask
from ctc_tool.training.tracked_movie import FALSE_POSITIVE_IDENTITY, IdentifiedMasks, TrackedMovie

# The probability that an error begins, per frame and per cell (per close pair for merges).
MISS_RATE = 0.012
TRUNCATION_RATE = 0.005
NEWBORN_TRUNCATION_RATE = 0.2
MERGE_RATE = 0.04
SPLIT_RATE = 0.004
FALSE_POSITIVE_RATE = 0.006
# The mean duration of an error in frames.
MEAN_DURATION = 2.6
# The probabilities that a mother's last masks, or a daughter's first ones, are missing.
MOTHER_MISS_RATE = 0.25
DAUGHTER_MISS_RATE = 0.08


def simulate_segmentation_errors(movie: TrackedMovie, rng: np.random.Generator) -> TrackedMovie:
    """Return `movie` with errors, and with one empty frame."""
    child_counts = Counter(movie.parents.values())
    last_t = {identity: t for t, frame in enumerate(movie.frames) for identity, _ in frame}
    # A nuclear marker disperses in mitosis.
    missing_from = {
        mother: last_t[mother] + 1 - min(6, rng.geometric(1 / MEAN_DURATION))
        for mother, count in child_counts.items()
        if count > 1 and mother in last_t and rng.random() < MOTHER_MISS_RATE
    }
    # The frame at which each cell's, or each pair's, current error ends.
    missing_until: dict[int, int] = {}
    truncated_until: dict[int, int] = {}
    merged_until: dict[tuple[int, int], int] = {}
    diameter, frames = movie.diameter, []
    empty_t = rng.integers(len(movie.frames))
    for t, frame in enumerate(movie.frames):
        for identity, _ in frame:
            is_newborn = identity in movie.parents and identity not in truncated_until
            # A cell that was missed recently is likely to be missed again.
            if rng.random() < MISS_RATE * (8 if missing_until.get(identity, -9) > t - 4 else 1):
                missing_until[identity] = t + rng.geometric(1 / MEAN_DURATION)
            elif is_newborn and rng.random() < DAUGHTER_MISS_RATE:
                missing_until[identity] = t + int(rng.integers(1, 3))
            truncated_until.setdefault(identity, 0)
            if rng.random() < (NEWBORN_TRUNCATION_RATE if is_newborn else TRUNCATION_RATE):
                truncated_until[identity] = t + rng.geometric(1 / MEAN_DURATION)
        frame = [
            (identity, mask)
            for identity, mask in frame
            if missing_until.get(identity, 0) <= t < missing_from.get(identity, t + 1)
            and t != empty_t
        ]
        frame = _merge_neighbors(frame, t, merged_until, movie.parents, diameter, rng)
        frame = _cut_masks(frame, t, truncated_until, rng)
        frames.append(frame + draw_false_positives(frame, movie.shape, diameter, rng))
    return replace(movie, frames=frames)


def find_close_pairs(frame: IdentifiedMasks, diameter: float) -> list[tuple[int, int]]:
    """Return the index pairs of masks that are close enough to touch."""
    if len(frame) < 2:
        return []
    return sorted(KDTree([mask.position for _, mask in frame]).query_pairs(1.1 * diameter))


def cut_mask(mask: Mask, fraction: float, rng: np.random.Generator) -> list[Mask]:
    """Return the remainder of `mask` and its end of about `fraction`, unless one is empty."""
    coordinate = rng.choice([-1, 1]) * np.indices(mask.shape)[np.argmax(mask.shape)]
    is_end = coordinate < np.quantile(coordinate[mask.pixels], fraction)
    parts = [mask.pixels & ~is_end, mask.pixels & is_end]
    return [Mask.from_pixels(part, mask.origin) for part in parts if part.any()]


def draw_false_positives(
    frame: IdentifiedMasks,
    shape: tuple[int, ...],
    diameter: float,
    rng: np.random.Generator,
    rate: float = FALSE_POSITIVE_RATE,
) -> IdentifiedMasks:
    """Return half-size copies of the fraction `rate` of the cells, on free pixels near them."""
    false_positives = []
    for index in np.flatnonzero(rng.random(len(frame)) < rate):
        mask = frame[index][1]
        if (pixels := mask.pixels[::2, ::2]).any():
            position = mask.position + rng.normal(0, 1.5 * diameter, len(shape))
            copy = move_mask(Mask.from_pixels(pixels, mask.origin), position)
            is_inside = all(
                s.start >= 0 and s.stop <= n for s, n in zip(copy.box, shape, strict=True)
            )
            if is_inside and not any(compute_overlap_area(copy, other) for _, other in frame):
                false_positives.append((FALSE_POSITIVE_IDENTITY, copy))
    return false_positives


def _merge_neighbors(
    frame: IdentifiedMasks,
    t: int,
    merged_until: dict[tuple[int, int], int],
    parents: dict[int, int],
    diameter: float,
    rng: np.random.Generator,
) -> IdentifiedMasks:
    """A merged mask continues the larger cell. Merged sisters would be a late division instead."""
    cells = dict(enumerate(frame))
    for a, b in find_close_pairs(frame, diameter):
        first, second = sorted((frame[a][0], frame[b][0]))
        are_sisters = first in parents and parents[first] == parents.get(second)
        if not are_sisters and rng.random() < MERGE_RATE:
            merged_until[first, second] = t + rng.geometric(1 / MEAN_DURATION)
        if merged_until.get((first, second), 0) > t and a in cells and b in cells:
            parts = [cells.pop(a), cells.pop(b)]
            identity, _ = max(parts, key=lambda cell: cell[1].area)
            cells[-1 - a] = identity, merge_masks(*(mask for _, mask in parts))
    return list(cells.values())


def _cut_masks(
    frame: IdentifiedMasks, t: int, truncated_until: dict[int, int], rng: np.random.Generator
) -> IdentifiedMasks:
    """A truncated cell loses the end of its mask; a split one's end is a false positive."""
    cells: IdentifiedMasks = []
    for identity, mask in frame:
        if mask.area >= 20 and truncated_until.get(identity, 0) > t:
            cells.append((identity, cut_mask(mask, rng.uniform(0.2, 0.85), rng)[0]))
        elif mask.area >= 20 and rng.random() < SPLIT_RATE:
            parts = cut_mask(mask, rng.uniform(0.2, 0.5), rng)
            cells += zip((identity, FALSE_POSITIVE_IDENTITY), parts, strict=False)
        else:
            cells.append((identity, mask))
    return cells
