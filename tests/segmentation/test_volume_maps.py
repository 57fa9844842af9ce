import numpy as np
import pytest
from scipy import ndimage

from ctc_tool.config.settings import NetworkSettings, SegmentationSettings, Settings
from ctc_tool.core.detection_features import measure_masks
from ctc_tool.segmentation.axial_blur import find_defocused_voxels
from ctc_tool.segmentation.hypotheses import DEPTH_FEATURES, propose_hypotheses
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.segmentation.volume_estimates import estimate_anisotropy, select_sample_slices
from ctc_tool.segmentation.volume_maps import VolumeMaps
from ctc_tool.segmentation.volume_normalization import normalize_volume
from ctc_tool.segmentation.volume_segmenter import VolumeSegmenter
from ctc_tool.segmentation.volume_views import select_views
from tests.support.fake_predictor import FakePredictor


def compute_depth(shape, centers, radius, spacing=(1, 1, 1)):
    """Return 1 at the centres of balls, falling to 0 at `radius`. Centres are in x pixels."""
    positions = np.moveaxis(np.indices(shape), 0, -1) * spacing
    distances = np.linalg.norm(positions[..., None, :] - centers, axis=-1)
    return (1 - distances.min(-1) / radius).clip(0)


def create_maps(depth, spacing=(1, 1, 1), **maps):
    return VolumeMaps(np.uint8(255 * (depth > 0)), np.uint8(255 * depth), **maps, spacing=spacing)


def add_noise(volume):
    return np.random.default_rng(0).normal(100 + 200 * volume, 4).astype(np.float32)


@pytest.mark.parametrize(
    ("slice_count", "anisotropy", "diameter", "view_count"),
    [(60, 1, 24, 3), (12, 6, 24, 3), (5, 5, 60, 1), (12, 1, 24, 1), (30, 12, 24, 1)],
)
def test_side_views_need_enough_slices_per_cell_and_stack(
    slice_count, anisotropy, diameter, view_count
):
    views = select_views((slice_count, 99, 99), (anisotropy, 1, 1), diameter, 1)
    assert [view.axis for view in views] == list(range(view_count))


@pytest.mark.parametrize("normalisation", ["standard", "noise", "percentile", "median"])
def test_empty_slices_stay_empty_and_do_not_change_the_scale(normalisation):
    network = NetworkSettings(normalisation=normalisation)
    volume = add_noise(compute_depth((60, 48, 48), [(10, 24, 24)], 9) > 0)
    volume[40, 5, 5] = 60000
    short, long = (normalize_volume(x, x.shape, network).voxels for x in (volume[:20], volume))
    contrast = long[10, 24, 24] - np.median(long)
    assert np.abs(long[:20] - short).max() < 0.02 * contrast
    assert long[30:].max() - np.median(long) < 0.5 * contrast


@pytest.mark.parametrize("spacing", [(1, 1, 1), (3, 1, 1), (3, 2, 1), (0.5, 1, 1)])
@pytest.mark.parametrize("diameter", [16, 36])
def test_fused_maps_recover_a_ball_at_any_spacing(spacing, diameter):
    shape = tuple(
        int(size * diameter / step) for size, step in zip((2, 3, 4), spacing, strict=True)
    )
    center = diameter * np.array([0.9, 1.2, 2.6])
    ball = compute_depth(shape, [center], diameter / 2, spacing) > 0
    segmenter = VolumeSegmenter([add_noise(ball)], FakePredictor(), Settings(), diameter, spacing)
    maps = segmenter.predict_maps(0)
    foreground = maps.foreground > 127
    assert len(segmenter.views) == 3
    assert (foreground & ball).sum() > 0.7 * (foreground | ball).sum()
    peak = np.argwhere(maps.marker == maps.marker.max()).mean(0) * spacing
    assert np.abs(peak - center).max() < diameter / 6


def test_maps_depend_on_neither_workers_nor_batch_size_nor_cache(monkeypatch):
    frames = [add_noise(compute_depth((20, 40, 50), [(10, 20, x)], 8) > 0) for x in (20, 24)]
    expected = VolumeSegmenter(frames, FakePredictor(), Settings(), 16, (1, 1, 1)).predict_maps(1)
    monkeypatch.setattr("ctc_tool.segmentation.volume_segmenter.MAX_CACHED_FRAME_VOXELS", 1)
    maps = VolumeSegmenter(frames, FakePredictor(5), Settings(), 16, (1, 1, 1), 4).predict_maps(1)
    assert expected.marker.any() and np.array_equal(maps.marker, expected.marker)


def test_constant_padding_has_no_foreground():
    volume = add_noise(compute_depth((24, 64, 64), [(6, 16, 30)], 10) > 0)
    volume[:3] = volume[:, :12] = 0
    maps = VolumeSegmenter([volume], FakePredictor(), Settings(), 20, (1, 1, 1)).predict_maps(0)
    assert not maps.foreground[volume == 0].any()
    assert maps.foreground[6, 16, 30] == 255 and not maps.foreground[:, 40:].any()


def test_contact_output_is_fused_to_full_strength_and_separates_stacked_cells():
    class ContactPredictor(FakePredictor):
        """Reports the brightest pixels as contact, unless the slice has no dimmer cell."""

        def predict(self, batch):
            image = batch[..., 1]
            is_bright = image > 1.4 * np.median(image[image > 0.3 * image.max()])
            logits = np.where(is_bright & (image > 1), 9, -9).astype(np.float32)
            return super().predict(batch) | {"contact": logits[..., None]}

    volume = (compute_depth((48, 40, 40), [(17, 20, 20), (29, 20, 20)], 12) > 0).astype(float)
    volume[22:25] *= 2
    settings = Settings(network={"outputs": ("foreground", "marker", "contact")})
    maps = VolumeSegmenter([add_noise(volume)], ContactPredictor(), settings, 24, (1, 1, 1))
    maps = maps.predict_maps(0)
    assert maps.contact[23, 20, 20] > 240 and maps.contact[15, 20, 20] == 0
    hypotheses = propose_hypotheses(maps, settings.segmentation, 24)
    assert sorted(mask.position[0] > 23 for mask in hypotheses.masks) == [False, True]


def test_hypotheses_offer_stacked_cells_and_their_union():
    depth = compute_depth((20, 40, 40), [(21, 20, 20), (36, 20, 20)], 12, (3, 1, 1))
    hypotheses = propose_hypotheses(create_maps(depth, (3, 1, 1)), SegmentationSettings(), 24)
    union, *parts = hypotheses.masks
    assert union.area == np.count_nonzero(depth) == sum(part.area for part in parts)
    assert sorted(round(part.position[0]) for part in parts) == [7, 12]


@pytest.mark.parametrize("anisotropy", [1, 4])
def test_features_of_a_ball_are_those_of_its_disc(anisotropy):
    spacing, settings = (anisotropy, 1, 1), SegmentationSettings()
    depth = compute_depth((48 // anisotropy, 48, 48), [(24, 24, 24)], 15, spacing)
    maps = create_maps(depth, spacing)
    section = ProbabilityMaps(maps.foreground[24 // anisotropy], maps.marker[24 // anisotropy])
    ball, disc = (propose_hypotheses(x, settings, 30, DEPTH_FEATURES) for x in (maps, section))
    expected = measure_masks(disc.masks, None, (48, 48)) | disc.features
    for name in ("log_relative_area", "compactness", *DEPTH_FEATURES):
        assert ball.features[name] == pytest.approx(expected[name], abs=0.03), name


def test_hypotheses_do_not_depend_on_tiles_or_chunks(monkeypatch):
    rng = np.random.default_rng(0)
    depth = compute_depth((30, 50, 50), rng.uniform(0, (30, 50, 50), (60, 3)), 8)
    maps = create_maps(depth, contact=rng.integers(0, 3, depth.shape, np.uint8))
    expected = propose_hypotheses(maps, SegmentationSettings(), 16)
    monkeypatch.setattr("ctc_tool.segmentation.superpixels.PIXELS_PER_CHUNK", 7000)
    chunked = propose_hypotheses(maps, SegmentationSettings(), 16)
    assert len(expected.masks) > 40 and chunked.masks == expected.masks
    for name, values in expected.features.items():
        assert chunked.features[name] == pytest.approx(values, abs=1e-5), name
    monkeypatch.setattr("ctc_tool.segmentation.watershed.VOLUME_TILE_SIZE", 20)
    tiled = propose_hypotheses(maps, SegmentationSettings(), 16)
    # Ties between equal heights depend on the other seeds of a tile.
    areas, expected_areas = (sorted(mask.area for mask in x.masks) for x in (tiled, expected))
    assert areas == pytest.approx(expected_areas, abs=10)


def create_column(profile):
    """Return the intensity, foreground and marker of a cylinder with this axial profile."""
    disc = compute_depth((1, 41, 41), [(0, 20, 20)], 10)
    voxels = np.array(profile)[:, None, None] * (disc > 0)
    maps = create_maps(disc.repeat(len(profile), 0))
    return voxels, maps.foreground, maps.marker


def test_blur_is_removed_at_any_distance_but_a_faint_cell_with_its_own_peak_stays():
    profile = [0.05, 0.1, 0.1, 0.2, 1, 1, 1, 0.5, 0.1, 0.05, 0.18, 0.2, 0.18]
    is_defocused = find_defocused_voxels(*create_column(profile), (3, 20, 20))
    assert np.flatnonzero(is_defocused[:, 20, 20]).tolist() == [0, 1, 2, 3, 8, 9]


def test_dark_nucleus_in_bright_cytoplasm_is_not_blur():
    voxels, foreground, marker = create_column([1.0] * 9)
    voxels[3:6, 14:27, 14:27] = 0.02
    is_defocused = find_defocused_voxels(voxels, foreground, marker, (9, 12, 12))
    assert not is_defocused[foreground > 0].any()


def test_cells_of_a_membrane_stain_are_not_blur():
    voxels, foreground, marker = create_column([1.0] * 9)
    voxels[1:-1][marker[1:-1] > 64] = 0.1
    assert find_defocused_voxels(voxels, foreground, marker, (9, 20, 20)) is None


@pytest.mark.parametrize("spacing", [(1, 1, 1), (3, 1, 1), (6, 1, 1), (3, 2, 1)])
def test_anisotropy_estimate_makes_balls_round(spacing):
    centers = np.random.default_rng(1).uniform(10, 86, (12, 3))
    shape = tuple(96 // step for step in spacing)
    volume = ndimage.gaussian_filter(
        np.float32(compute_depth(shape, centers, 12, spacing) > 0), 0.5
    )
    estimate = estimate_anisotropy([add_noise(volume)], 24, spacing[1])
    assert estimate == pytest.approx(spacing[0], rel=0.2)


def test_sample_slices_contain_cells_and_have_square_pixels():
    volume = add_noise(compute_depth((40, 20, 40), [(31, 20, 20)], 8, (1, 2, 1)) > 0)
    volume[5, 9, 9] = 60000
    for image in select_sample_slices([volume], 2):
        assert image.shape == (40, 40) and image[20, 20] > 250
