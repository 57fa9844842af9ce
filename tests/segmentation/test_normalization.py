import numpy as np
import pytest

from ctc_tool.config.settings import NetworkSettings
from ctc_tool.segmentation.normalization import (
    NORMALIZATIONS,
    build_context_window,
    normalize_frame,
    resize_to_shape,
)
from ctc_tool.simulate import simulate

RAW_FRAME = simulate(1, 96, 4, seed=1).images[0]
FRAME = np.uint8(200 * (RAW_FRAME / RAW_FRAME.max()))


@pytest.mark.parametrize("name", NORMALIZATIONS)
def test_normalization_is_invariant_to_bit_depth_and_offset(name):
    network = NetworkSettings(normalisation=name)
    expected = normalize_frame(FRAME, 0.8, network)
    for variant in (FRAME * np.uint16(16), FRAME + np.uint16(32768), np.float32(FRAME)):
        assert np.array_equal(normalize_frame(variant, 0.8, network), expected)
    assert not normalize_frame(np.full((9, 9), 7), 1, network).any()


def test_hot_pixels_are_removed():
    corrupted_frame = FRAME.astype(np.uint16)
    corrupted_frame[5::40, 7::40] = 65535
    expected, actual = (
        normalize_frame(frame, 1, NetworkSettings()) for frame in (FRAME, corrupted_frame)
    )
    assert np.abs(expected - actual).mean() < 0.002
    assert actual.max() < 1.01 * expected.max()


@pytest.mark.parametrize("name", ["equalise", "clahe", "median"])
def test_lux_normalizations_have_unit_range_centered_on_zero(name):
    image = normalize_frame(FRAME, 1, NetworkSettings(normalisation=name))
    assert image.min() >= -0.5
    assert image.max() == pytest.approx(0.5, abs=0.01)
    if name != "clahe":
        assert np.median(image) == pytest.approx(0, abs=0.06)


def test_illumination_correction_removes_linear_gradient():
    frame_with_gradient = FRAME + np.linspace(0, 300, 96)

    def measure_gradient(sigma):
        image = normalize_frame(frame_with_gradient, 1, NetworkSettings(illumination=sigma))
        return abs(np.median(image[:, 60:80]) - np.median(image[:, 16:36]))

    assert measure_gradient(10) < 0.2 * measure_gradient(0)


def test_context_window_replaces_missing_and_blank_frames_with_central_frame():
    frames = [np.full((1, 1), value) for value in (1, 2, 0, 4)]
    windows = [
        np.ravel(build_context_window(frames.__getitem__, t, 4, 1)).tolist() for t in range(4)
    ]
    assert windows == [[1, 1, 2], [1, 2, 2], [0, 0, 0], [4, 4, 4]]


def test_resizing_averages_downsampled_axis_while_upsampling_the_other():
    image = np.tile(np.float32([0, 0, 0, 4]), (3, 5))
    assert np.array_equal(resize_to_shape(image, (9, 5)), np.ones((9, 5)))
    assert np.array_equal(resize_to_shape(image.T, (5, 9)), np.ones((5, 9)))
