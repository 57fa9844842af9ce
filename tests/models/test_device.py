import ctypes
import sys
from unittest.mock import Mock

import pytest

import ctc_tool
from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.models.runtime import cuda_driver, device
from ctc_tool.models.runtime.device import resolve_device
from ctc_tool.simulate import simulate

DRIVER_FUNCTIONS = [
    *("cuInit", "cuDeviceGetCount", "cuDeviceGet", "cuDevicePrimaryCtxRetain"),
    *("cuCtxPushCurrent_v2", "cuMemGetInfo_v2", "cuCtxPopCurrent_v2"),
    "cuDevicePrimaryCtxRelease_v2",
]


def create_output_writer(*values):
    """Return a driver function that writes `values` to its pointer arguments."""

    def write_values(*pointers):
        for pointer, value in zip(pointers, values, strict=True):
            pointer._obj.value = value
        return 0

    return write_values


@pytest.fixture
def driver(monkeypatch):
    """A mock CUDA driver with one GPU, of which 5 of 8 GB are free."""
    driver = Mock(DRIVER_FUNCTIONS, **{f"{name}.return_value": 0 for name in DRIVER_FUNCTIONS})
    driver.cuDeviceGetCount.side_effect = create_output_writer(1)
    driver.cuMemGetInfo_v2.side_effect = create_output_writer(5 * 10**9, 8 * 10**9)
    monkeypatch.setattr(cuda_driver, "ctypes", Mock(wraps=ctypes, CDLL=lambda _: driver))
    device._find_backend_problem.cache_clear()
    yield driver
    device._find_backend_problem.cache_clear()


def test_unknown_device_is_rejected():
    with pytest.raises(InputError, match="Unknown device 'tpu'"):
        resolve_device("tpu")


def test_requesting_missing_gpu_raises_error_with_reason(monkeypatch, caplog):
    monkeypatch.setattr(cuda_driver, "DRIVER_LIBRARY", "libmissing.so")
    assert resolve_device("auto") == "cpu"
    assert not caplog.text
    with pytest.raises(CtcToolError, match="no NVIDIA driver"):
        resolve_device("gpu")


def test_visible_gpu_without_keras_is_reported_with_reason(driver, monkeypatch, caplog):
    monkeypatch.delitem(sys.modules, "ctc_tool.models.backend", raising=False)
    monkeypatch.setitem(sys.modules, "keras", None)
    monkeypatch.setattr("os.environ", {})
    assert resolve_device("auto") == "cpu"
    assert "the CPU is used: the package keras is not installed" in caplog.text
    with pytest.raises(CtcToolError, match="keras is not installed"):
        resolve_device("gpu")


def test_free_memory_is_read_in_context_that_is_then_released(driver):
    assert cuda_driver.get_free_memory() == 5 * 10**9
    assert [name for name, *_ in driver.mock_calls] == DRIVER_FUNCTIONS


def test_free_memory_is_unknown_if_context_creation_fails(driver):
    driver.cuDevicePrimaryCtxRetain.return_value = 2
    assert cuda_driver.get_free_memory() is None
    driver.cuDevicePrimaryCtxRelease_v2.assert_not_called()


def test_linking_given_masks_does_not_initialize_cuda(driver, run_cli, write_frames):
    simulation = simulate(3, 64, 3)
    assert ctc_tool.link(simulation.labels).metadata.device == "cpu"
    images = write_frames(simulation.images)
    masks = write_frames(simulation.labels, directory="masks")
    assert run_cli("track", images, "--masks", masks, "--out", "result")[0] == 0
    assert not driver.mock_calls


def test_cpu_request_does_not_initialize_cuda(driver):
    assert resolve_device("cpu") == "cpu"
    assert not driver.mock_calls
