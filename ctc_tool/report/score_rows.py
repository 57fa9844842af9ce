"""The scores of a report, formatted and explained."""

import re
from dataclasses import dataclass

from ctc_tool.metrics.graph_errors import ERROR_DESCRIPTIONS
from ctc_tool.metrics.measures import Scores

HEADLINE_MEASURES = ("SEG", "DET", "TRA", "LNK", "CT", "TF", "BC(1)", "CCA")

# By measure name without its frame tolerance, which replaces `{timing}`.
SCORE_DESCRIPTIONS = {
    "SEG": "Segmentation: the mean overlap (Jaccard index) of each true mask with its match.",
    "DET": "Detection: penalises missed, merged and extra cells.",
    "TRA": "Tracking: penalises the errors of both DET and LNK.",
    "LNK": "Linking: penalises missed and wrong links.",
    "CT": "Complete tracks: the F1 score of tracks that are correct from start to end.",
    "TF": "Track fractions: the mean fraction of a true track that is followed without a break.",
    "BC": "Branching correctness: the F1 score of divisions found {timing}.",
    "CCA": "Cell cycle accuracy: the agreement of the distributions of cycle length.",
    "BIO": "Biological accuracy: the mean of CT, TF, BC({tolerance}) and CCA.",
    "OP_CSB": "Segmentation benchmark: the mean of DET and SEG.",
    "OP_CTB": "Tracking benchmark: the mean of SEG and TRA.",
    "OP_CLB": "Linking benchmark: the mean of LNK and BIO({tolerance}).",
}
# The measures that are counts or costs, not scores from 0 to 1.
COUNT_DESCRIPTIONS = {
    "AOGM": "The weighted number of edits that turn the result into the ground truth.",
    "AOGM_0": "The AOGM of an empty result.",
    **{f"AOGM_{kind}": f"The number of {text}." for kind, text in ERROR_DESCRIPTIONS.items()},
    "gt_divisions": "The number of true divisions.",
    "tp_div": "True divisions found {timing}.",
    "fp_div": "Divisions of the result without a true division {timing}.",
    "fn_div": "True divisions not found {timing}.",
}


@dataclass(frozen=True)
class ScoreRow:
    """The texts of one measure. `is_headline` is True if the page's header shows it."""

    name: str
    value: str
    description: str
    is_headline: bool


def build_score_rows(scores: Scores) -> list[ScoreRow]:
    """Return one row per measure, in the order of `scores`."""
    rows = []
    for name, value in scores.items():
        family, tolerance, *_ = [*re.split(r"[()]", name), ""]
        timing = {"0": "in the same frame", "1": "within 1 frame"}.get(
            tolerance, f"within {tolerance} frames"
        )
        template = (SCORE_DESCRIPTIONS | COUNT_DESCRIPTIONS)[family]
        value_format = ",.10g" if family in COUNT_DESCRIPTIONS else ".3f"
        rows.append(
            ScoreRow(
                name,
                "–" if value is None else format(value, value_format),
                template.format(timing=timing, tolerance=tolerance),
                name in HEADLINE_MEASURES,
            )
        )
    return rows
