import numpy as np
import pytest

from ctc_tool.core.mask import Mask
from ctc_tool.core.run_length import LabelRuns


@pytest.mark.parametrize("shape", [(9, 13), (4, 5, 7), (6, 1)])
@pytest.mark.parametrize("pixels_per_step", [16, 2**22])
def test_unions_equal_masks_built_from_pixels(shape, pixels_per_step, monkeypatch):
    monkeypatch.setattr("ctc_tool.core.run_length.PIXELS_PER_STEP", pixels_per_step)
    image = np.random.default_rng(0).choice([0, 3, 70000, 8], shape)
    runs = LabelRuns(image)
    assert runs.labels.tolist() == list(dict.fromkeys(image[image > 0].tolist()))
    groups = [[1], [1, 0], list(range(len(runs.labels))), [0]]
    for group, fields in zip(groups, runs.encode_unions(groups), strict=True):
        expected = Mask.from_pixels(np.isin(image, runs.labels[group]), [0] * len(shape))
        assert fields[:4] == (expected.origin, expected.shape, expected.packed_bits, expected.area)
        assert fields[4] == pytest.approx(expected.position)


def test_empty_image_has_no_regions():
    runs = LabelRuns(np.zeros((3, 4), np.uint16))
    assert len(runs.labels) == 0 and runs.encode_unions([]) == []
