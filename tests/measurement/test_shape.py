"""Shape columns against scikit-image and closed forms."""

import numpy as np
import pytest
from skimage.measure import regionprops

from tests.support.labelled_results import create_random_labels, create_result


def measure_labels(labels, spacing=None):
    return create_result([labels], spacing=spacing).to_dataframe().set_index("track")


def create_ellipsoid(radii, spacing, rotation=None):
    """Return a solid with semi-axes `radii` along the columns of `rotation`."""
    extents = [int(max(radii) / step) + 2 for step in spacing]
    grid = np.moveaxis(np.mgrid[tuple(slice(-n, n + 1) for n in extents)], 0, -1) * spacing
    coordinates = (grid + 0.13) @ (np.eye(len(radii)) if rotation is None else rotation)
    return (((coordinates / radii) ** 2).sum(-1) <= 1).astype(np.uint8)


@pytest.mark.parametrize("seed", range(3))
def test_2d_shape_equals_regionprops(seed):
    labels = create_random_labels((90, 110), seed)
    labels[40, 50], labels[0, :9], labels[20:30, -1] = 1000, 1001, 1002
    table = measure_labels(labels)
    assert len(table) > 30
    for region in regionprops(labels):
        row = table.loc[region.label]
        assert [row.area, row.y, row.x] == pytest.approx([region.area, *region.centroid])
        assert [row.perimeter, row.solidity] == pytest.approx([region.perimeter, region.solidity])
        # A pixel is a unit square, which adds 16 / 12 to the squared axis lengths.
        expected_axes = np.hypot([region.axis_major_length, region.axis_minor_length], 2 / 3**0.5)
        assert [row.major_axis, row.minor_axis] == pytest.approx(expected_axes)
        if region.eccentricity > 0.01:
            assert np.sin(row.orientation - region.orientation) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("shape", [(3, 9), (9, 3)])
def test_axis_aligned_orientation_has_the_sign_of_regionprops(shape):
    labels = np.ones(shape, np.uint8)
    assert measure_labels(labels).orientation[1] == regionprops(labels)[0].orientation


@pytest.mark.filterwarnings("ignore:Failed to get convex hull", "ignore:divide by zero")
def test_3d_solidity_equals_regionprops():
    labels = create_random_labels((12, 30, 34))
    table = measure_labels(labels)
    # scikit-image has no solidity for coplanar voxels.
    regions = [region for region in regionprops(labels) if np.isfinite(region.solidity)]
    assert len(regions) > 10
    for region in regions:
        assert table.solidity[region.label] == pytest.approx(region.solidity)
    assert measure_labels(np.ones((1, 4, 5), np.uint8)).solidity[1] == 1


def test_unequal_pixel_sides_give_the_physical_ellipse():
    spacing, angle = (0.5, 0.25), 0.6
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    row = measure_labels(create_ellipsoid((20, 10), spacing, rotation), spacing).loc[1]
    assert row[["area_um2", "major_axis_um", "minor_axis_um"]].tolist() == pytest.approx(
        [np.pi * 200, 40, 20], rel=0.005
    )
    assert [row.orientation, row.eccentricity] == pytest.approx([angle, 0.75**0.5], abs=0.005)
    assert row.perimeter_um == pytest.approx(96.88, rel=0.08)  # Steps overestimate a curve.
    rectangle = measure_labels(np.ones((21, 41), np.uint8), spacing).loc[1]
    assert rectangle.perimeter_um == pytest.approx(2 * (20 * 0.5 + 40 * 0.25))


@pytest.mark.parametrize("spacing", [(0.5, 0.5, 0.5), (1.5, 0.4, 0.5)])
def test_sphere_has_closed_form_size_at_any_spacing(spacing):
    row = measure_labels(create_ellipsoid((10, 10, 10), spacing), spacing).loc[1]
    columns = ["volume_um3", "surface_area_um2", "major_axis_um", "minor_axis_um"]
    expected = [4 / 3 * np.pi * 1000, 4 * np.pi * 100, 20, 20]
    assert row[columns].tolist() == pytest.approx(expected, rel=0.015)


def test_3d_orientation_and_elevation_follow_the_major_axis():
    from scipy.linalg import null_space

    orientation, elevation, spacing = -0.7, 0.4, (1.0, 0.5, 0.5)
    axis = [np.sin(elevation), *np.cos(elevation) * np.r_[np.cos(orientation), np.sin(orientation)]]
    rotation = np.column_stack([axis, null_space([axis])])
    row = measure_labels(create_ellipsoid((14, 6, 6), spacing, rotation), spacing).loc[1]
    assert [row.orientation, row.elevation] == pytest.approx([orientation, elevation], abs=0.01)
    assert [row.major_axis_um, row.minor_axis_um] == pytest.approx([28, 12], rel=0.01)
