"""The LiteRT files that `save_litert` writes, against the Keras networks."""

import numpy as np
import pytest

from ctc_tool.config.settings import NetworkSettings
from ctc_tool.models.outputs import NetworkOutput
from ctc_tool.models.runtime.litert import LiteRTPredictor

pytestmark = pytest.mark.slow


def assert_export_matches(network, path):
    from ctc_tool.training.export import save_litert

    rng = np.random.default_rng(0)
    # The initial biases and batch statistics would hide errors in their folding.
    network.set_weights(
        [w + (w.ndim == 1) * rng.uniform(0, 0.5, w.shape) for w in network.get_weights()]
    )
    save_litert(network, path)
    output = NetworkOutput(name="output", channel_count=network.output.shape[-1])
    predictor = LiteRTPredictor(path, [output])
    for shape in ((32, 48), (16, 8)):
        image = rng.standard_normal((1, *shape, network.input.shape[-1]), np.float32)
        expected = np.array(network(image))
        tolerance = 3e-3 * np.abs(expected).max()
        np.testing.assert_allclose(predictor.predict(image)["output"], expected, atol=tolerance)


@pytest.mark.parametrize("architecture", ["lean", "unet"])
@pytest.mark.parametrize("separate", [False, True])
def test_segmentation_network_matches_keras(architecture, separate, tmp_path):
    from ctc_tool.models.networks import build_network

    settings = NetworkSettings(
        architecture=architecture,
        separate=separate,
        widths=(4, 6, 8),
        log_input=True,
        outputs=("foreground", "marker", "contact"),
    )
    assert_export_matches(build_network(settings), tmp_path / "network.tflite")


def test_siamese_network_matches_keras(tmp_path):
    from ctc_tool.training.siamese import build_embedding_network

    assert_export_matches(build_embedding_network(), tmp_path / "siamese.tflite")
