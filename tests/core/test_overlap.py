import numpy as np
import pytest

from ctc_tool.core.detection_features import measure_masks
from ctc_tool.core.mask import Mask, extract_masks
from ctc_tool.core.overlap import PackedMasks


@pytest.mark.parametrize("max_size", [(9, 9), (6, 150), (4, 5, 70)])
def test_overlap_areas_equal_those_of_shifted_pixel_sets(max_size, monkeypatch):
    monkeypatch.setattr("ctc_tool.core.overlap.WORDS_PER_CHUNK", 50)
    rng = np.random.default_rng(0)
    masks = [
        Mask.from_pixels(
            rng.random(rng.integers(3, max_size)) < 0.6, rng.integers(4, size=len(max_size))
        )
        for _ in range(8)
    ]
    pairs = np.argwhere(np.ones((8, 8)))
    shifts = rng.integers(-3, 4, (len(pairs), len(max_size)))

    def list_pixels(mask, shift):
        return set(map(tuple, np.argwhere(mask.pixels) + mask.origin + shift))

    expected = [
        len(list_pixels(masks[first], shift) & list_pixels(masks[second], 0))
        for (first, second), shift in zip(pairs, shifts, strict=True)
    ]
    assert max(expected) > 0
    assert PackedMasks(masks).compute_overlap_areas(pairs, shifts).tolist() == expected


def test_brightness_is_normalized_per_frame_when_masks_span_several_chunks():
    labels = np.zeros((2200, 2048), np.uint8)
    labels[:, :1000] = 1 + np.arange(2200)[:, None] // 55
    frame = np.where(labels > 20, 400, 100).astype(np.uint16) * (labels > 0)
    assert np.count_nonzero(labels) > 2**21
    brightness = measure_masks(extract_masks(labels), frame, labels.shape)["brightness"]
    assert np.ptp(brightness[:20]) == np.ptp(brightness[20:]) == 0
    assert np.sinh(brightness[-1]) / np.sinh(brightness[0]) == pytest.approx(4)
