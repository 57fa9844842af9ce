"""The GPU code on the CPU. test_keras_backends.py runs this file in one process per backend."""

import os
import sys

import numpy as np
import pytest

import ctc_tool
from benchmarks.gpu import MIN_MEAN_JACCARD, compute_mean_jaccard, treat_cpu_as_gpu
from ctc_tool.errors import CtcToolError
from ctc_tool.models.backend import keras
from ctc_tool.models.outputs import NetworkOutput
from ctc_tool.models.registry import find_model
from ctc_tool.models.runtime import device
from ctc_tool.models.runtime import keras as keras_runtime
from ctc_tool.models.runtime.compilation import compile_forward_pass
from ctc_tool.models.runtime.loading import load_segmentation_predictor
from ctc_tool.simulate import simulate

BACKEND = os.environ["TESTED_BACKEND"]
BATCH = np.random.default_rng(0).standard_normal((8, 4, 6, 1), np.float32)


@pytest.fixture(autouse=True)
def clear_device_cache():
    device._find_backend_problem.cache_clear()


def create_doubling_network():
    def build_network():
        image = keras.Input((None, None, 1))
        return keras.Model(image, keras.layers.Conv2D(1, 1, use_bias=False)(image))

    return keras_runtime.build_with_weights(build_network, [np.full((1, 1, 1, 1), 2)])


def create_doubling_predictor():
    return keras_runtime.KerasPredictor(create_doubling_network(), [NetworkOutput(name="double")])


def get_precision_flags():
    """Return the backend's flags, which are all True for deterministic float32 convolutions."""
    if BACKEND == "jax":
        return [sys.modules["jax"].config.jax_default_matmul_precision == "highest"]
    if BACKEND == "torch":
        cudnn = sys.modules["torch"].backends.cudnn
        return [cudnn.conv.fp32_precision == "ieee", cudnn.deterministic]
    from tensorflow.python.framework import config

    return [not config.tensor_float_32_execution_enabled(), config.is_op_determinism_enabled()]


def create_out_of_memory_error():
    module = sys.modules[BACKEND]
    if BACKEND == "jax":
        return module.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Failed to allocate 2.00GiB.")
    if BACKEND == "torch":
        return module.OutOfMemoryError("Tried to allocate 2.00 GiB.")
    return module.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")


def limit_batch_size(predictor, max_size):
    """Make larger batches run out of memory. Return the list of the attempted batch sizes."""
    sizes, forward_pass = [], predictor._forward_pass

    def run_with_limit(batch):
        sizes.append(len(batch))
        if len(batch) > max_size:
            raise create_out_of_memory_error()
        return forward_pass(batch)

    predictor._forward_pass = run_with_limit
    return sizes


def test_installed_backend_is_selected():
    assert keras.backend.backend() == BACKEND


def test_masks_equal_those_of_litert_with_one_batch_shape(monkeypatch):
    images, shapes = simulate(5, 96, 6, seed=2).images, []
    run_batch = keras_runtime.KerasPredictor._run_batch

    def record_shape(predictor, batch):
        shapes.append(batch.shape)
        return run_batch(predictor, batch)

    with treat_cpu_as_gpu():
        assert device.resolve_device("auto") == "gpu"
        monkeypatch.setattr(keras_runtime.KerasPredictor, "_run_batch", record_shape)
        monkeypatch.setattr(keras_runtime, "MAX_BATCH_SIZE", 4)
        results = [
            ctc_tool.track(images, diameter=24, fast=True, device=name, workers=workers)
            for name, workers in (("cpu", 2), ("gpu", 2), ("gpu", 1))
        ]
    cpu_labels, gpu_labels, serial_labels = (np.array(result.labels) for result in results)
    assert compute_mean_jaccard(cpu_labels, gpu_labels) >= MIN_MEAN_JACCARD
    assert results[0].tracks == results[1].tracks
    assert np.array_equal(gpu_labels, serial_labels)
    assert results[1].metadata.device == "gpu"
    # Two batches per run: four frames, and one frame with padding.
    assert shapes == 4 * [(4, *shapes[0][1:])]
    model = find_model("general")
    batch = np.random.default_rng(0).standard_normal(shapes[0], np.float32)
    expected, actual = (
        load_segmentation_predictor(model, name).predict(batch) for name in ("cpu", "gpu")
    )
    for name in model.settings.network.outputs:
        np.testing.assert_allclose(actual[name], expected[name], atol=0.03)


def test_forward_pass_has_full_precision_and_restores_flags():
    flags_during_call = []

    def record_flags(batch):
        flags_during_call.extend(get_precision_flags())
        return batch

    assert not any(get_precision_flags())
    forward_pass = compile_forward_pass(record_flags, create_doubling_network())
    forward_pass(keras.ops.convert_to_tensor(BATCH))
    assert set(flags_during_call) == {True}
    assert not any(get_precision_flags())


def test_callers_keras_defaults_are_ignored_and_kept():
    keras.config.set_dtype_policy("mixed_float16")
    keras.config.set_image_data_format("channels_first")
    try:
        assert np.array_equal(create_doubling_predictor().predict(BATCH)["double"], 2 * BATCH)
        assert keras.config.dtype_policy().name == "mixed_float16"
        assert keras.config.image_data_format() == "channels_first"
    finally:
        keras.config.set_dtype_policy("float32")
        keras.config.set_image_data_format("channels_last")


def test_batch_is_halved_until_it_fits_and_stays_so():
    predictor = create_doubling_predictor()
    sizes = limit_batch_size(predictor, 3)
    for _ in range(2):
        assert np.array_equal(predictor.predict(BATCH)["double"], 2 * BATCH)
    assert sizes == [8, 4, *8 * [2]]


def test_image_that_does_not_fit_raises_error_with_remedy():
    predictor = create_doubling_predictor()
    limit_batch_size(predictor, 0)
    with pytest.raises(CtcToolError, match=r"one tile of 4 × 6 pixels.*device='cpu'"):
        predictor.predict(BATCH)


@pytest.mark.parametrize(("free_bytes", "expected"), [(80e9, 8), (1.5e9, 2), (1e6, 1)])
def test_batch_size_follows_free_memory(free_bytes, expected, monkeypatch):
    monkeypatch.setattr(keras_runtime, "get_device_type", lambda: "gpu")
    monkeypatch.setattr(keras_runtime, "get_free_memory", lambda: int(free_bytes))
    assert create_doubling_predictor().get_batch_size((592, 736)) == expected


def test_auto_uses_cpu_if_backend_does_not_see_gpu(monkeypatch, caplog):
    monkeypatch.setattr(device, "is_gpu_visible", lambda: True)
    monkeypatch.setattr("ctc_tool.models.backend.get_device_type", lambda: "cpu")
    assert device.resolve_device("auto") == "cpu"
    assert f"backend {BACKEND} cannot load the CUDA libraries" in caplog.text


def fail_convolution(_):
    raise RuntimeError("CUDNN_STATUS_NOT_SUPPORTED")


@pytest.mark.parametrize(
    ("forward_pass", "reason"),
    [
        (fail_convolution, "CUDNN_STATUS_NOT_SUPPORTED"),
        (lambda _: keras.ops.zeros((1, 8, 14, 14)), "the result is off by"),
    ],
)
def test_auto_uses_cpu_if_convolution_fails(forward_pass, reason, monkeypatch, caplog):
    monkeypatch.setattr(keras_runtime, "compile_forward_pass", lambda *_: forward_pass)
    with treat_cpu_as_gpu():
        assert device.resolve_device("auto") == "cpu"
        assert reason in caplog.text
        with pytest.raises(CtcToolError, match=reason):
            device.resolve_device("gpu")
