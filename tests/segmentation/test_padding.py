import cv2
import numpy as np
import pytest

import ctc_tool
from ctc_tool.segmentation.padding import remove_padding
from ctc_tool.simulate import simulate
from tests.support.discs import create_background_tracks, render_discs


@pytest.mark.parametrize("value", [0, 65535])
def test_fixed_padding_gives_the_masks_of_the_cropped_movie(value, fake_network):
    images = simulate(frames=3, size=96, cells=4).images
    padded = np.pad(images, ((0, 0), (13, 0), (30, 7)), constant_values=value)
    expected = np.pad(ctc_tool.segment(images, diameter=24), ((0, 0), (13, 0), (30, 7)))
    assert expected.any()
    assert np.array_equal(ctc_tool.segment(padded, diameter=24), expected)


def test_corners_left_by_rotation_are_replaced():
    frame = np.random.default_rng(0).normal(1000, 10, (80, 100)).astype(np.uint16)
    matrix = cv2.getRotationMatrix2D((50, 40), 6, 1)
    rotated = cv2.warpAffine(frame, matrix, (100, 80), flags=cv2.INTER_NEAREST)
    assert np.mean(rotated == 0) > 0.03
    assert np.mean(remove_padding(rotated)[0] == 0) < 0.003


@pytest.mark.parametrize("cell_count", [0, 1, 4])
def test_noise_free_background_is_not_padding(cell_count):
    frame = render_discs(create_background_tracks(1)[:cell_count], 1)[0]
    assert remove_padding(frame)[1] == (0, frame.shape[0], 0, frame.shape[1])
