"""The cell diameter of a run: estimated, or stored in the model and checked against the movie."""

import logging

from ctc_tool.errors import InputError
from ctc_tool.segmentation.diameter import estimate_diameter, find_diameter_mismatch, has_content
from ctc_tool.segmentation.diameter_trials import TrialSegmenter
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)


def resolve_unknown_diameter(segmenter: TrialSegmenter, workers: int) -> float:
    """Return the estimated diameter in pixels; for empty frames, that of the network.

    Raises:
        InputError: The frames have content, but the network finds no cells at any scale.
    """
    argument = format_argument("diameter")
    if estimate := estimate_diameter(segmenter, workers):
        logger.info(
            f"Estimated cell diameter: {estimate.diameter:g} px. To override it, set {argument}."
        )
        return estimate.diameter
    if any(map(has_content, segmenter.samples)):
        raise InputError(
            "The cell diameter cannot be estimated: the images are not empty, but the network "
            f"finds no cells at any scale. Measure a typical cell in pixels, and set {argument}."
        )
    diameter = segmenter.settings.network.diameter
    logger.warning(
        f"The sampled frames show no cells, so the cell diameter is set to {diameter:g} px. If "
        f"there are cells, set {argument}."
    )
    return diameter


def check_stored_diameter(segmenter: TrialSegmenter, stored_diameter: float, workers: int) -> float:
    """Return the model's `stored_diameter` or, if the cells clearly differ, their own diameter."""
    diameter = find_diameter_mismatch(segmenter, stored_diameter, workers)
    if diameter is None:
        return stored_diameter
    logger.warning(
        f"The model was trained on cells of {stored_diameter:g} px, but these measure about "
        f"{diameter:g} px, which is used. To override it, set {format_argument('diameter')}."
    )
    return diameter
