"""Intensity columns against scikit-image and closed forms."""

import numpy as np
import pytest
import tifffile
from scipy.ndimage import distance_transform_edt
from skimage.measure import regionprops

from ctc_tool.errors import InputError
from ctc_tool.simulate import simulate
from tests.support.labelled_results import create_random_labels, create_result


@pytest.mark.parametrize("shape", [(50, 60), (7, 24, 26)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_statistics_equal_regionprops_in_every_channel(shape, dtype, tmp_path):
    labels = np.stack([create_random_labels(shape)] * 2)
    images = np.random.default_rng(0).uniform(0, 255, (2, 2, *shape)).astype(dtype)
    axes = "TC" + "ZYX"[-len(shape) :]
    tifffile.imwrite(tmp_path / "a.ome.tif", images, metadata={"axes": axes})
    table = create_result(labels).to_dataframe(images=tmp_path / "a.ome.tif")
    table = table.set_index(["frame", "track"])
    for t, channel in np.ndindex(2, 2):
        image = images[t, channel].astype(float)
        for region in regionprops(labels[t], image):
            values = image[labels[t] == region.label]
            expected = {
                "mean": region.intensity_mean,
                "std": region.intensity_std,
                "max": region.intensity_max,
                "median": np.median(values),
                "sum": values.sum(),
                "background": np.median(image[labels[t] == 0]),
            }
            row = table.loc[t, region.label]
            actual = {name: row[f"{name}_intensity_c{channel}"] for name in expected}
            assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shape", "spacing"), [((50, 60), (1, 1)), ((50, 60), (2, 1)), ((7, 24, 26), (3, 1, 1))]
)
def test_ring_has_the_background_pixels_that_are_nearest_to_the_cell(shape, spacing):
    labels = create_random_labels(shape)
    image = np.random.default_rng(0).random(shape)
    table = create_result([labels], spacing=spacing).to_dataframe(images=image[None], ring_width=3)
    distances = np.stack([distance_transform_edt(labels != n, spacing) for n in table.track])
    is_ring = (labels == 0) & (distances.min(0) <= 3)
    rings = [image[is_ring & (distances.argmin(0) == index)] for index in range(len(table))]
    expected = [ring.mean() if len(ring) else np.nan for ring in rings]
    np.testing.assert_allclose(table.ring_intensity_c0, expected)


def test_ring_ties_are_resolved_identically_in_every_call():
    simulation = simulate(4, 64, 2)
    result = create_result(simulation.labels)
    tables = [result.to_dataframe(images=simulation.images) for _ in range(15)]
    assert all(table.equals(tables[0]) for table in tables)


def test_default_ring_is_a_quarter_diameter_wide():
    radii = np.hypot(*np.mgrid[-50:51, -50:51])
    labels, image = (radii <= 20).astype(np.uint8), distance_transform_edt(radii > 20)
    table = create_result([labels]).to_dataframe(images=image[None])
    expected = image[(image > 0) & (image < np.sqrt(labels.sum() / np.pi) / 2)].mean()
    assert table.ring_intensity_c0[0] == pytest.approx(expected)


def test_registration_padding_is_neither_ring_nor_background():
    labels, image = np.zeros((40, 40), np.uint8), np.zeros((40, 40))
    image[15:, 15:] = 100 + np.random.default_rng(0).random((25, 25))
    labels[15:25, 15:25] = 1
    row = create_result([labels]).to_dataframe(images=image[None]).loc[0]
    assert [row.ring_intensity_c0, row.background_intensity_c0] == pytest.approx([100.5] * 2, 0.01)


def test_constant_background_is_not_padding():
    labels = np.pad(np.ones((10, 10), np.uint8), 15)
    row = create_result([labels]).to_dataframe(images=7 + 100 * labels[None]).loc[0]
    assert [row.ring_intensity_c0, row.background_intensity_c0] == [7, 7]


def test_frame_without_background_has_unknown_ring_and_background():
    labels = np.ones((1, 40, 40), np.uint8)
    row = create_result(labels).to_dataframe(images=labels).loc[0]
    assert row[["ring_intensity_c0", "background_intensity_c0"]].isna().all()


@pytest.mark.parametrize("dimensions", [2, 3])
def test_interpolated_mask_has_a_position_but_no_measurements(make_family, dimensions):
    result = make_family(dimensions, spacing=(2, 0.5, 0.5))
    images = np.random.default_rng(0).random((7, *result.metadata.shape))
    table = result.to_dataframe(images=images)
    measurements = table.filter(regex="intensity|area|volume|axis|ity$|perimeter|ation")
    assert measurements.shape[1] >= 18
    assert measurements[table.restored].isna().all(axis=None)
    assert measurements[~table.restored].notna().all(axis=None)
    assert table[["x", "y_um"]].notna().all(axis=None)


@pytest.mark.parametrize("width", [0, -1, float("nan"), float("inf")])
def test_invalid_ring_width_is_rejected(family, width):
    with pytest.raises(InputError, match="`ring_width` is"):
        family.to_dataframe(ring_width=width)
