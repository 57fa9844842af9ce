import json

import pytest

from ctc_tool.core.calibration import Calibration
from ctc_tool.core.run_metadata import RunMetadata


def test_fill_missing_keeps_known_values():
    known, fallback = Calibration.from_pixel_size(0.5), Calibration((3, 9, 9), 10)
    assert known.fill_missing(fallback) == Calibration((3, 0.5, 0.5), 10)


@pytest.mark.parametrize(
    ("calibration", "stores_spacing"),
    [
        (Calibration(), False),
        (Calibration.from_pixel_size(0.5, 10), False),
        (Calibration((2, 0.5, 0.5)), True),
        (Calibration((None, 0.5, 0.25), 10), True),
    ],
)
def test_run_metadata_stores_spacing_only_if_pixel_size_is_insufficient(
    calibration, stores_spacing
):
    text = RunMetadata(shape=(4, 4), frame_count=1).fill_calibration(calibration).model_dump_json()
    assert ("spacing" in json.loads(text)) == stores_spacing
    assert RunMetadata.model_validate_json(text).calibration == calibration
