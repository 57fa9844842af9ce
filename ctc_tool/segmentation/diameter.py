"""Estimation of the cell diameter: the scale at which the network finds cells of its own size."""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from ctc_tool.core.table import Table
from ctc_tool.segmentation.diameter_trials import SampleFrame, TrialSegmenter
from ctc_tool.utils.parallel import map_in_order

# The assumed diameters of the trials, in pixels.
TRIAL_DIAMETERS = tuple(7 * 1.6**index for index in range(9))
MIN_DIAMETER = 3.0
# The standard deviation of the log ratio of a cell's diameter to the assumed one.
SIZE_SIGMA = 0.4
# The weights of an object that does not change between frames, and of one that the crop cuts.
STATIC_WEIGHT, BORDER_WEIGHT = 0.3, 0.5
# Below this support, objects are weighted by their squared contrast: a granular background yields
# far more objects than there are cells, but fainter ones.
CLEAR_SUPPORT = 0.19
# Below this support, the network found only noise and shading.
MIN_SUPPORT = 0.08
# A stored diameter with this support, and within this factor of its cells, needs no search.
CONFIRMING_SUPPORT, CONFIRMING_RATIO = 0.3, 1.15
# An estimate replaces a stored diameter if their ratio and that of their supports exceed these.
MISMATCH_RATIO, MISMATCH_SUPPORT_RATIO = 1.3, 1.1
# An image has content if this fraction of it deviates locally by this multiple of the pixel noise.
MIN_CONTENT_FRACTION, MIN_CONTENT_CONTRAST = 0.02, 2


class Estimate(NamedTuple):
    """`support`, from 0 to 1, is how confidently a trial found cells of about `diameter` pixels."""

    support: float
    diameter: float


def estimate_diameter(segmenter: TrialSegmenter, workers: int = 1) -> Estimate | None:
    """Return the median cell diameter, or None if no trial reaches `MIN_SUPPORT`."""
    max_diameter = max(min(sample.image.shape) for sample in segmenter.samples) / 1.3
    diameters = [d for d in TRIAL_DIAMETERS if d <= max(max_diameter, TRIAL_DIAMETERS[0])]
    trials = list(map_in_order(segmenter.find_objects, diameters, workers))
    evaluate_trial = partial(_evaluate_trial, contrast_exponent=0)
    if (best := max(map(evaluate_trial, trials, diameters))).support < CLEAR_SUPPORT:
        evaluate_trial = partial(_evaluate_trial, contrast_exponent=2)
        best = max(map(evaluate_trial, trials, diameters))
    if best.support < MIN_SUPPORT:
        return None
    # The first estimate is biased toward its trial's diameter, so the trial is repeated there.
    refined = evaluate_trial(segmenter.find_objects(best.diameter), best.diameter)
    diameter = max(MIN_DIAMETER, round(refined.diameter, 1))
    return Estimate(max(best.support, refined.support), diameter)


def find_diameter_mismatch(
    segmenter: TrialSegmenter, stored_diameter: float, workers: int = 1
) -> float | None:
    """Return the cells' diameter in pixels if it clearly differs from `stored_diameter`."""

    def compute_ratio(estimate: Estimate) -> float:
        return max(estimate.diameter / stored_diameter, stored_diameter / estimate.diameter)

    stored = _evaluate_trial(segmenter.find_objects(stored_diameter), stored_diameter)
    if stored.support >= CONFIRMING_SUPPORT and compute_ratio(stored) <= CONFIRMING_RATIO:
        return None
    estimate = estimate_diameter(segmenter, workers)
    if estimate is None or estimate.support <= MISMATCH_SUPPORT_RATIO * stored.support:
        return None
    return estimate.diameter if compute_ratio(estimate) > MISMATCH_RATIO else None


def _evaluate_trial(objects: Table, diameter: float, contrast_exponent: float = 0) -> Estimate:
    """Return the support of the `objects` that a trial for cells of `diameter` pixels found."""
    if not objects:
        return Estimate(0, diameter)
    log_ratio, probability = np.log(objects["diameter"] / diameter), objects["probability"]
    agreement = np.exp(-0.5 * (log_ratio / SIZE_SIGMA) ** 2) * objects["size_match"]
    quality = probability * agreement + 1e-9
    weight = STATIC_WEIGHT + (1 - STATIC_WEIGHT) * objects["change"]
    weight = weight * np.where(objects["touches_border"], BORDER_WEIGHT, 1)
    salience = objects["contrast"] ** contrast_exponent + 1e-9
    weight = weight * salience / np.average(salience, weights=probability + 1e-9)
    # The added 1 discounts a trial with few objects.
    support = weight @ quality**2 / (weight @ probability + 1)
    mean_log_ratio = np.average(log_ratio, weights=weight * quality * probability + 1e-18)
    return Estimate(float(support), float(diameter * np.exp(mean_log_ratio)))


def has_content(sample: SampleFrame) -> bool:
    """Return whether a frame shows more than noise, shading and a few specks."""
    image = sample.image
    noise = np.abs(np.diff(image.ravel())).mean()
    contrast = cv2.GaussianBlur(image, (0, 0), 2) - cv2.GaussianBlur(image, (0, 0), 12)
    is_structure = np.abs(contrast) > MIN_CONTENT_CONTRAST * noise + 1e-5 * np.abs(image).max()
    return bool(is_structure.mean() > MIN_CONTENT_FRACTION)
