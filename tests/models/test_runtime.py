import subprocess
import sys

import numpy as np
import pytest

from ctc_tool.models.registry import find_model
from ctc_tool.models.runtime.loading import load_segmentation_predictor, load_siamese_predictor


@pytest.mark.slow
def test_cpu_inference_never_imports_tensorflow():
    program = (
        "import sys, ctc_tool; from ctc_tool.simulate import simulate;"
        "ctc_tool.track(simulate(3, 96, 4).images, device='cpu');"
        "print({'tensorflow', 'jax', 'keras', 'sklearn'} & set(sys.modules))"
    )
    process = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert process.stdout == "set()\n"


@pytest.mark.slow
def test_predictors_return_one_array_per_named_output_for_a_batch():
    model = find_model("general")
    network = model.settings.network
    shape = (2, 32, 48, network.input_channel_count)
    batch = np.random.default_rng(0).standard_normal(shape, np.float32)
    predictor = load_segmentation_predictor(model, "cpu")
    outputs = predictor.predict(batch)
    assert {name: array.shape for name, array in outputs.items()} == dict.fromkeys(
        network.outputs, (2, 32, 48, 1)
    )
    assert np.array_equal(outputs["marker"][1:], predictor.predict(batch[1:])["marker"])
    embedding = load_siamese_predictor(model).predict(batch[..., :1])["embedding"]
    assert embedding.shape == (2, 16, 24, 16)
