from dataclasses import replace

import numpy as np
import pytest
from skimage.measure import regionprops

from ctc_tool.core.calibration import Calibration
from ctc_tool.core.lineage import build_lineage, create_node_attributes
from ctc_tool.core.mask import Mask
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.measurement.cell_table import build_cell_table


@pytest.mark.parametrize("radii", [(12, 30), (20, 20), (8, 12, 20)])
def test_shape_columns_match_scikit_image(radii):
    grid = np.mgrid[tuple(slice(-radius, radius + 1) for radius in radii)]
    pixels = sum((axis / radius) ** 2 for axis, radius in zip(grid, radii, strict=True)) <= 1
    nodes = [(0, create_node_attributes(0, Mask.from_pixels(pixels, [0] * len(radii))))]
    table = build_cell_table(
        Result(build_lineage(nodes, []), RunMetadata(shape=pixels.shape, frame_count=1))
    )
    (region,) = regionprops(pixels.astype(int))
    major, minor = region.axis_major_length, region.axis_minor_length
    assert [*table["major_axis"], *table["minor_axis"]] == pytest.approx([major, minor], rel=0.005)
    assert table["eccentricity"] == pytest.approx(np.sqrt(1 - (minor / major) ** 2), abs=0.005)


def test_calibrated_positions_use_per_axis_spacing(make_family):
    result = make_family(3)
    metadata = result.metadata.fill_calibration(Calibration((2, 0.5, 0.25)))
    table = build_cell_table(replace(result, metadata=metadata))
    for axis, spacing in zip("zyx", (2, 0.5, 0.25), strict=True):
        assert np.array_equal(table[f"{axis}_um"], spacing * table[axis])
