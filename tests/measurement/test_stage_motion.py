"""Stage motion is subtracted only where a static background shows it."""

import numpy as np
import pytest
from scipy import ndimage

from ctc_tool.measurement.stage_motion import StageTracker
from tests.support.labelled_results import create_result

SIZE, FRAME_COUNT, RADIUS = 256, 6, 7
CELL_VELOCITY = np.array([3, 4])
JITTER = np.array([[0, 0], [2, -3], [2, -3], [-14, 11], [-13, 9], [-15, 10]])


def create_background(kind, rng):
    noise, x = rng.normal(size=(SIZE, SIZE)), np.arange(SIZE)
    if kind == "debris":
        return 1500 * ndimage.gaussian_filter(1.0 * (noise > 3.2), 1.5, mode="wrap")
    if kind == "stripes":
        return np.tile(20 * np.sin(2 * np.pi * x / 16), (SIZE, 1))
    sigma = {"fine": 1.5, "smooth": 6, "flat": 0}[kind]
    texture = ndimage.gaussian_filter(noise, sigma, mode="wrap")
    return texture * (10 / texture.std() if sigma else 0)


def render_movie(kind, stage_offsets, noise=2, halo=0):
    """Return images and labels of cells that all migrate with `CELL_VELOCITY`."""
    rng = np.random.default_rng(0)
    spectrum = np.fft.fft2(create_background(kind, rng))
    centres = np.mgrid[40:200:70, 40:200:70].reshape(2, -1).T + rng.integers(-10, 10, (9, 2))
    y, x = np.mgrid[:SIZE, :SIZE]
    illumination = 200 - 60 * ((x - 100) ** 2 + (y - 140) ** 2) / SIZE**2
    images, labels = [], []
    for t, offset in enumerate(stage_offsets):
        positions = centres + t * CELL_VELOCITY + offset
        distances = np.stack([np.hypot(y - row, x - column) for row, column in positions])
        labels.append((distances.argmin(0) + 1) * (distances.min(0) <= RADIUS))
        image = illumination + np.fft.ifft2(ndimage.fourier_shift(spectrum, offset)).real
        image += 300 * (labels[-1] > 0) + halo * np.exp(-((distances.min(0) / RADIUS) ** 2) / 2)
        images.append(image + rng.normal(0, noise, image.shape))
    return np.array(images), np.array(labels)


def get_stage_offsets(table):
    return table.groupby("frame")[["stage_y", "stage_x"]].first().to_numpy()


@pytest.mark.parametrize("kind", ["fine", "smooth", "debris"])
def test_stage_jitter_is_subtracted_and_collective_migration_is_kept(kind):
    images, labels = render_movie(kind, JITTER)
    result = create_result(labels)
    cells = result.to_dataframe(images=images)
    np.testing.assert_allclose(get_stage_offsets(cells), JITTER, atol=0.25)
    np.testing.assert_allclose(cells.speed[cells.frame > 0], 5, atol=0.25)
    np.testing.assert_allclose(result.to_dataframe("tracks", images).mean_speed, 5, atol=0.1)
    msd = result.to_dataframe("msd", images)
    np.testing.assert_allclose(msd.msd, (5 * msd.lag) ** 2, rtol=0.05)
    assert cells.x.tolist() == result.to_dataframe().x.tolist()
    assert result.to_dataframe("tracks").mean_speed.min() > 7


def test_subpixel_drift_accumulates():
    drift = np.arange(FRAME_COUNT)[:, None] * [0.3, -0.15]
    images, labels = render_movie("fine", drift)
    offsets = get_stage_offsets(create_result(labels).to_dataframe(images=images))
    np.testing.assert_allclose(offsets, drift, atol=0.08)


@pytest.mark.parametrize(
    ("kind", "noise", "halo"),
    [("fine", 2, 0), ("flat", 2, 0), ("flat", 0, 0), ("flat", 2, 300), ("stripes", 2, 0)],
)
def test_collective_migration_on_a_resting_stage_is_not_subtracted(kind, noise, halo):
    images, labels = render_movie(kind, np.zeros((FRAME_COUNT, 2)), noise, halo)
    tracks = create_result(labels).to_dataframe("tracks", images)
    np.testing.assert_allclose(tracks.mean_speed, 5)


def test_undetected_cell_is_not_taken_for_background():
    images, labels = render_movie("flat", np.zeros((FRAME_COUNT, 2)))
    tracks = create_result(labels * (labels != 5)).to_dataframe("tracks", images)
    np.testing.assert_allclose(tracks.mean_speed, 5)


def test_blank_frame_does_not_lose_a_shift():
    images, labels = render_movie("fine", JITTER)
    images[3], labels[3] = 0, 0
    offsets = get_stage_offsets(create_result(labels).to_dataframe(images=images))
    np.testing.assert_allclose(offsets, np.delete(JITTER, 3, axis=0), atol=0.1)


def test_lateral_stage_motion_is_subtracted_in_3d():
    images, labels = (np.stack([array] * 5, 1) for array in render_movie("fine", JITTER[:4]))
    tracks = create_result(labels, spacing=(2, 0.5, 0.5)).to_dataframe("tracks", images)
    np.testing.assert_allclose(tracks.path_length_um, 3 * 2.5, atol=0.1)


def test_large_frames_are_binned():
    images, labels = (array.repeat(4, 1).repeat(4, 2) for array in render_movie("fine", JITTER[:2]))
    offsets = get_stage_offsets(create_result(labels).to_dataframe(images=images))
    np.testing.assert_allclose(offsets, 4 * JITTER[:2], atol=0.1)


def test_isolated_estimate_is_discarded():
    tracker = StageTracker()
    tracker.shifts = dict.fromkeys(range(1, 9)) | {4: np.array([3.0, 0])}
    assert not tracker.compute_offsets(9).any()
    tracker.shifts = dict.fromkeys(range(1, 9), np.array([3.0, 0])) | {4: None}
    assert tracker.compute_offsets(9)[-1].tolist() == [21, 0]


def test_keyframes_remove_a_small_bias_but_not_a_disagreement():
    tracker = StageTracker()
    tracker.shifts = dict.fromkeys(range(1, 21), np.array([1.1, 0]))
    tracker.keyframe_shifts = [(0, 10, np.array([10.0, 0])), (10, 20, np.zeros(2))]
    assert tracker.compute_offsets(21)[[5, 10, 20], 0] == pytest.approx([5, 10, 21])
