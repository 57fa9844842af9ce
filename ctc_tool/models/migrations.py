"""Migration of models in formats 1 to 3 to the current format, in memory.

Those formats differ from each other only by added settings, which have defaults. They store
neither feature names nor output names, so this module records the order that they imply. The
names here describe released files: change them only together with the features that they name.
"""

from typing import Any

import numpy as np

from ctc_tool.models.linker_model import serialize_linker
from ctc_tool.models.mlp import Classifier

FIRST_FORMAT_WITH_NAMES = 4
# Those formats scored gaps after the links were fixed, so gaps must not outweigh links.
GAP_SCORE_SCALE, GAP_SCORE_BIAS = 0.5, -1
# Their division classifiers never saw a gap. The score per log frame distance of a daughter:
DIVISION_GAP_SCORE = -6

_NETWORK_OUTPUTS = {
    "network.tflite": [{"name": "foreground"}, {"name": "marker"}],
    "siamese.tflite": [{"name": "embedding", "channel_count": 16}],
}
_PAIR_FEATURES = """
    distance relative_distance log_typical_step jaccard source_overlap target_overlap
    source_alignment target_alignment elongation_vector_distance
    absolute_change_size absolute_change_brightness absolute_change_contrast
    absolute_change_elongation absolute_change_compactness
    change_size change_brightness change_contrast change_elongation
    source_size source_brightness source_contrast source_elongation
    source_border_distance target_border_distance
"""
_FEATURES = {
    "pair.features": _PAIR_FEATURES,
    "link.features": f"""{_PAIR_FEATURES}
        pair_logit marginal_logit source_competition target_competition
        incoming_residual outgoing_residual flow_residual incoming_speed outgoing_speed
        past_change_size past_change_brightness past_change_contrast
        future_change_size future_change_brightness future_change_contrast
        source_disappearance target_appearance source_competitor_logit target_competitor_logit
        past_track_length future_track_length source_neighbor_distance target_neighbor_distance
        merge_score
    """,
    "division.features": """
        area_ratio past_area_ratio future_area_ratio centroid_distance daughter_distance
        future_daughter_distance small_distance daughter_cosine axis_alignment
        asymmetry_size asymmetry_brightness asymmetry_contrast asymmetry_elongation
        future_asymmetry_size future_asymmetry_brightness
        mother_size mother_brightness mother_contrast mother_elongation mother_compactness
        mother_change_size mother_change_brightness mother_change_contrast mother_change_elongation
        daughter_size daughter_brightness daughter_contrast daughter_elongation
        large_pair_logit small_pair_logit large_marginal_logit small_marginal_logit
        large_appearance small_appearance large_competition small_competition
        source_competitor_logit past_track_length future_track_length merge_score
        daughter_border_distance large_log_frame_distance small_log_frame_distance
    """,
    "gap.features": f"""{_PAIR_FEATURES}
        pair_logit log_frame_distance source_margin target_margin diffusion_distance
        incoming_residual track_change_size track_change_brightness track_change_contrast
        source_occluder_distance target_occluder_distance detection_count_ratio
        past_track_length future_track_length source_disappearance target_appearance
    """,
    "cell.features": """
        peak_height outer_saddle_height inner_saddle_height inner_prominence superpixel_count
        mean_marker mean_foreground marker_depth_error log_relative_area relative_depth
        touches_border
    """,
}
# Those formats have no classifiers of these kinds.
_ADDED_CLASSIFIERS = {
    "detection": Classifier.from_linear({"existence_logit": 1.5, "hypothesis_logit": 3}, 10),
    "appearance": Classifier.from_linear({"best_incoming_overlap": -3}, -0.5),
    "disappearance": Classifier.from_linear({"best_outgoing_overlap": -6}, -0.5),
    "confidence": Classifier.from_linear({"event_score": 0.5, "marginal_logit": 0.5}, 0),
}


def migrate_manifest(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a `model.json` with the keys of the current format."""
    if content["format_version"] >= FIRST_FORMAT_WITH_NAMES:
        return content
    return content | {"network_outputs": _NETWORK_OUTPUTS}


def migrate_linker_arrays(
    arrays: dict[str, np.ndarray], format_version: int
) -> dict[str, np.ndarray]:
    """Return the arrays of a `linker.npz` of `format_version` with those of the current format."""
    if format_version >= FIRST_FORMAT_WITH_NAMES:
        return arrays
    names = {key: np.array(text.split()) for key, text in _FEATURES.items()}
    gap_output = GAP_SCORE_SCALE * arrays["gap.output"]
    gap_output[-1] += GAP_SCORE_BIAS
    changed = {"gap.output": gap_output, **_add_division_gap_unit(arrays)}
    return arrays | names | changed | serialize_linker(_ADDED_CLASSIFIERS)


def _add_division_gap_unit(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the division classifier's arrays with two more features, and a unit that sums them."""
    hidden = np.pad(np.insert(arrays["division.hidden"], [-1, -1], 0, axis=0), [(0, 0), (0, 1)])
    hidden[-3:-1, -1] = 1
    return {
        "division.limits": np.hstack([arrays["division.limits"], [[0, 0], [np.inf, np.inf]]]),
        "division.hidden": hidden,
        "division.output": np.insert(arrays["division.output"], -1, DIVISION_GAP_SCORE),
    }
