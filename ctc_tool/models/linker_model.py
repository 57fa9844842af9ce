"""The linker's classifiers, and their arrays in `linker.npz`."""

import numpy as np

from ctc_tool.models.mlp import Classifier

# The classifiers by kind, one for each key of `STORED_PREFIXES`:
#   hypothesis                  a hypothesis is a cell, from its own frame
#   pair                        two detections are one cell or mother and daughter, without context
#   detection, appearance, disappearance, link, gap, division
#                               that variable of the candidate graph is in the true lineage
#   confidence                  a selected link is correct
LinkerModel = dict[str, Classifier]

# An array's stored key is `<prefix>.<suffix>`.
STORED_PREFIXES = {
    "pair": "pair",
    "link": "link",
    "division": "division",
    "gap": "gap",
    "hypothesis": "cell",
    "detection": "detection",
    "appearance": "appearance",
    "disappearance": "disappearance",
    "confidence": "confidence",
}
FEATURE_NAMES_SUFFIX = "features"
STORED_SUFFIXES = {
    "feature_range": "limits",
    "hidden_weights": "hidden",
    "output_weights": "output",
}


def serialize_linker(linker_model: LinkerModel) -> dict[str, np.ndarray]:
    """Return the arrays to store in `linker.npz`."""
    arrays = {}
    for kind, classifier in linker_model.items():
        prefix = STORED_PREFIXES[kind]
        arrays[f"{prefix}.{FEATURE_NAMES_SUFFIX}"] = np.array(classifier.feature_names)
        for attribute, suffix in STORED_SUFFIXES.items():
            arrays[f"{prefix}.{suffix}"] = getattr(classifier, attribute)
    return arrays


def deserialize_linker(arrays: dict[str, np.ndarray]) -> LinkerModel:
    """Invert `serialize_linker`.

    Raises:
        KeyError: An array is missing.
        ValueError: A classifier's feature names do not match its weights.
    """
    return {
        kind: Classifier(
            feature_names=tuple(map(str, arrays[f"{prefix}.{FEATURE_NAMES_SUFFIX}"].flat)),
            **{name: arrays[f"{prefix}.{suffix}"] for name, suffix in STORED_SUFFIXES.items()},
        )
        for kind, prefix in STORED_PREFIXES.items()
    }
