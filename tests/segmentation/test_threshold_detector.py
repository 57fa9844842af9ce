"""The `threshold` method."""

import numpy as np
import pytest
from scipy import ndimage

import ctc_tool
from ctc_tool.core.mask import extract_masks
from ctc_tool.pipeline.resolve_config import RunConfig
from ctc_tool.segmentation.splitting import extract_components, split_component
from tests.support.discs import create_trajectory, render_discs

CENTERS = [(30, 30), (30, 120), (64, 75), (100, 40), (100, 130)]
TRUTH = render_discs([create_trajectory([0], center, radius=10) for center in CENTERS], 1)[0]
NOISE = np.random.default_rng(0).normal(0, 4, TRUTH.shape)
IMAGE = 100 + 100 * (TRUTH > 0) + NOISE
RAMP = np.linspace(0, 150, TRUTH.shape[1])


@pytest.fixture(autouse=True)
def forbid_network(monkeypatch):
    monkeypatch.setattr(RunConfig, "predictor", property(lambda _: pytest.fail("Network loaded")))


def segment_image(image, *assignments, **options):
    assignments = [f"threshold.{assignment}" for assignment in assignments]
    return ctc_tool.segment(image, method="threshold", set=assignments, **options)[0]


def assert_same_objects(labels, truth, min_jaccard=0.9):
    assert labels.max() == len(extract_masks(truth))
    for mask in extract_masks(truth):
        center = tuple(np.rint(mask.position).astype(int))
        found, expected = labels == labels[center], truth == truth[center]
        assert (found & expected).sum() > min_jaccard * (found | expected).sum()


@pytest.mark.parametrize(
    "image",
    {
        "bright": IMAGE,
        "dark": 300 - IMAGE,
        "uint16 with offset": np.uint16(16 * IMAGE + 32768),
        "unit range": np.float32(IMAGE / 255),
        "binary": TRUTH > 0,
        "shading": IMAGE + RAMP,
        "dark with shading": 300 - IMAGE + RAMP,
        "hot pixel": IMAGE + 60000 * (NOISE.max() == NOISE),
        "unequal brightness": 100 + np.array([0, 60, 100, 100, 200, 100])[TRUTH] + NOISE,
    }.values(),
)
def test_automatic_threshold_finds_all_discs(image):
    assert_same_objects(segment_image(image), TRUTH)


@pytest.mark.parametrize("algorithm", ["otsu", "triangle"])
def test_other_algorithms_find_all_discs(algorithm):
    assert_same_objects(segment_image(IMAGE, f"algorithm={algorithm}"), TRUTH, 0.55)


def test_constant_padding_is_no_object():
    assert_same_objects(segment_image(np.pad(300 - IMAGE, (25, 0))), np.pad(TRUTH, (25, 0)))


@pytest.mark.parametrize(
    "image", [100 + NOISE, 100 + NOISE + RAMP, np.full((40, 40), 7.3), NOISE[:1, :1]]
)
def test_image_without_objects_gives_no_mask(image, caplog):
    assert not segment_image(image).any()
    assert "finds no object" in caplog.text


@pytest.mark.parametrize(("sign", "level"), [(1, 220), (-1, -220)])
def test_level_is_in_image_intensities(sign, level):
    image = sign * (IMAGE + 100 * (TRUTH == 3))
    assert_same_objects(segment_image(image, f"level={level}"), TRUTH * (TRUTH == 3), 0.6)


def test_level_without_preprocessing_is_a_plain_comparison():
    image = IMAGE + RAMP * (TRUTH > 0)
    labels = segment_image(image, "level=150", "smoothing=0")
    np.testing.assert_array_equal(labels > 0, image > 150)


def test_level_can_apply_to_a_flattened_background():
    assert_same_objects(segment_image(IMAGE + RAMP, "level=225", "background=4"), TRUTH)


def test_polarity_can_be_given():
    image = IMAGE - 160 * (TRUTH == 3)
    labels = segment_image(image, "objects=dark", "level=70")
    assert_same_objects(labels, TRUTH * (TRUTH == 3))


def test_touching_discs_are_split_and_a_rod_is_not():
    truth = render_discs([create_trajectory([0], (40, x), radius=10) for x in (40, 57, 74)], 1)[0]
    y, x = np.indices(truth.shape)
    truth[np.hypot((y - 90 - (x - 80) / 3) / 7, (x - 80) / 30) < 1] = 4
    image = 100 * (truth > 0) + NOISE
    assert_same_objects(segment_image(image), truth)
    assert segment_image(image, "split=false").max() == 2


def test_holes_are_filled():
    image = IMAGE - 100 * ndimage.binary_erosion(TRUTH, iterations=5)
    assert_same_objects(segment_image(image), TRUTH)
    assert not segment_image(image, "fill_holes=false")[CENTERS[0]]


@pytest.mark.parametrize("calibration", [{}, {"z_spacing": 3, "pixel_size": 1}])
def test_anisotropic_volumes_are_segmented_and_tracked(calibration):
    z, y, x = np.indices((20, 48, 64))
    centers = [(6, 14, 14), (12, 14, 14), (9, 32, 30), (9, 32, 48)]
    distances = np.array(
        [np.linalg.norm([3 * (z - c), y - b, x - a], axis=0) for c, b, a in centers]
    )
    truth = (distances.argmin(0) + 1) * (distances.min(0) < 10.5)
    images = 100 * (truth > 0) + np.random.default_rng(0).normal(20, 4, (2, *truth.shape))
    result = ctc_tool.track(images, method="threshold", **calibration)
    assert [(track.begin, track.end) for track in result.tracks] == [(0, 1)] * 4
    assert_same_objects(result.labels[0], truth, 0.65)
    assert result.metadata.settings["dataset"]["diameter"] == pytest.approx(21, 0.2)


def test_nuclei_on_granular_background_are_tracked():
    generator, shape = np.random.default_rng(1), (8, 160, 240)
    starts = [(40, 50), (110, 100), (60, 180)]
    nuclei = render_discs(
        [create_trajectory(range(8), s, (0, 1), 17) for s in starts], 8, shape[1:]
    )
    texture = ndimage.gaussian_filter(generator.normal(size=shape), (1, 2.5, 2.5))
    images = 160 * (nuclei > 0) + 25 * np.exp(0.5 * texture / texture.std())
    result = ctc_tool.track(generator.poisson(images), method="threshold")
    assert [(track.begin, track.end) for track in result.tracks] == [(0, 7)] * 3
    assert result.metadata.device == "cpu"


def test_scale_of_a_large_frame_is_estimated_where_its_cells_are():
    truth = np.pad(TRUTH, ((0, 0), (2600, 0)))
    image = 100 * (truth > 0) + np.random.default_rng(0).normal(100, 4, truth.shape)
    result = ctc_tool.track(image, method="threshold")
    assert result.metadata.settings["dataset"]["diameter"] == pytest.approx(20, 0.1)
    assert_same_objects(result.labels[0], truth)


@pytest.mark.parametrize("shape", [(40, 50), (1, 30), (6, 14, 15)])
@pytest.mark.parametrize("fill_holes", [False, True])
def test_splitting_partitions_any_foreground(shape, fill_holes):
    for seed in range(10):
        foreground = np.random.default_rng(seed).random(shape) < 0.3 + seed / 15
        counts = np.zeros(shape, int)
        for component in extract_components(foreground, fill_holes):
            for part in split_component(component, 0.1, 4, 1):
                counts[part.box] += part.pixels
        assert counts.max() == 1
        assert counts[foreground].all() and (fill_holes or not counts[~foreground].any())
