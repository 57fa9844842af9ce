"""Predictors for the networks of a model."""

from ctc_tool.models.manifest import NETWORK_LITERT_FILE, NETWORK_WEIGHTS_FILE, SIAMESE_FILE
from ctc_tool.models.model import Model
from ctc_tool.models.outputs import EMBEDDING_OUTPUT
from ctc_tool.models.runtime.litert import LiteRTPredictor
from ctc_tool.models.runtime.predictor import Predictor

# The last Keras predictor by model checksum, so that a series of movies shares its compilations.
_keras_predictors: dict[str, Predictor] = {}


def load_segmentation_predictor(model: Model, device: str) -> Predictor:
    """Return the segmentation network: with Keras if `device` is "gpu", else with LiteRT."""
    outputs = model.get_network_outputs(NETWORK_LITERT_FILE, model.settings.network.outputs)
    if device != "gpu":
        return LiteRTPredictor(model.get_file_path(NETWORK_LITERT_FILE), outputs)
    if predictor := _keras_predictors.get(model.checksum):
        return predictor
    from ctc_tool.models.networks import build_network
    from ctc_tool.models.runtime.keras import KerasPredictor, build_with_weights

    arrays = model.load_arrays(NETWORK_WEIGHTS_FILE)
    weights = [arrays[f"arr_{index}"] for index in range(len(arrays))]
    network = build_with_weights(lambda: build_network(model.settings.network), weights)
    _keras_predictors.clear()
    return _keras_predictors.setdefault(model.checksum, KerasPredictor(network, outputs))


def load_siamese_predictor(model: Model) -> Predictor:
    """Return the Siamese tracker's embedding network, which always runs on the CPU."""
    path = model.get_file_path(SIAMESE_FILE)
    return LiteRTPredictor(path, model.get_network_outputs(SIAMESE_FILE, (EMBEDDING_OUTPUT,)))
