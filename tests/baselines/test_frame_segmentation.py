import numpy as np
import pytest

from ctc_tool.baselines.frame_segmentation import segment_maps
from ctc_tool.baselines.lux import find_h_dome_markers
from ctc_tool.baselines.panteli.markers import find_distance_markers
from ctc_tool.config.settings import SegmentationSettings
from ctc_tool.segmentation.probability_maps import ProbabilityMaps

Y, X = np.indices((60, 100))


def create_cone(x, height=240, radius=20):
    return np.uint8(height * np.clip(1 - np.hypot(Y - 30, X - x) / radius, 0, 1))


def count_markers(markers):
    return len(np.unique(markers[markers > 0]))


def count_h_dome_markers(marker_map, opening_diameter=0, t_m=0.6, h=5):
    return count_markers(find_h_dome_markers(marker_map, opening_diameter, t_m, h))


def test_h_dome_separates_only_peaks_with_contrast_above_h():
    unequal_peaks = np.maximum(create_cone(44), create_cone(52, 230))
    assert count_h_dome_markers(unequal_peaks, h=20) == 2
    assert count_h_dome_markers(unequal_peaks, h=60) == 1
    equal_peaks = np.maximum(create_cone(48), create_cone(52))
    assert count_h_dome_markers(equal_peaks, h=60) == 1


def test_opening_removes_small_markers():
    marker_map = np.maximum(create_cone(25), create_cone(75, 255, radius=3))
    assert count_h_dome_markers(marker_map, opening_diameter=0) == 2
    assert count_h_dome_markers(marker_map, opening_diameter=5) == 1


def test_marker_threshold_removes_low_peaks():
    marker_map = np.maximum(create_cone(25), create_cone(75, 140))
    assert count_h_dome_markers(marker_map, t_m=0.5) == 2
    assert count_h_dome_markers(marker_map, t_m=0.6) == 1


@pytest.mark.parametrize(("isolated_radius", "expected_count"), [(6, 2), (9, 3)])
def test_distance_markers_split_touching_cells_and_omit_small_outliers(
    isolated_radius, expected_count
):
    discs = [(20, 14), (46, 14), (85, isolated_radius)]
    region = np.any([create_cone(x, radius=radius) for x, radius in discs], axis=0)
    assert count_markers(find_distance_markers(region)) == expected_count


@pytest.mark.parametrize(
    ("flood", "expected_boundary_x"),
    [("foreground", 40), ("random-walker", 40), ("distance", 50), ("markers", 50)],
)
def test_flood_setting_determines_boundary_between_cells(flood, expected_boundary_x):
    foreground = np.uint8(255) * ((abs(Y - 30) < 12) & (abs(X - 50) < 40))
    foreground[19:42, 40] = 140
    maps = ProbabilityMaps(
        foreground, np.maximum(create_cone(25, radius=30), create_cone(75, radius=30))
    )
    left, right = segment_maps(maps, SegmentationSettings(flood=flood, t_m=0.8), 30, 1)
    assert left.area + right.area == np.count_nonzero(foreground)
    assert abs(right.origin[1] - expected_boundary_x) <= 2


def test_border_cells_are_removed_only_with_drop_border_cells():
    marker = np.maximum(create_cone(5), create_cone(60))
    maps = ProbabilityMaps(np.uint8(255) * (marker > 0), marker)
    assert len(segment_maps(maps, SegmentationSettings(), 30, 1)) == 2
    (interior_mask,) = segment_maps(maps, SegmentationSettings(drop_border_cells=True), 30, 1)
    assert interior_mask.position == (30, 60)
