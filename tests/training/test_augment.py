import numpy as np
import pytest

from ctc_tool.config.settings import TrainingSettings
from ctc_tool.segmentation.normalization import NOISE_KNEE, normalize_by_noise
from ctc_tool.training.augment import augment_intensity, create_sampling_grid, warp_image
from ctc_tool.training.fluorescence import mix_fluorescence_crops

Y, X = np.indices((80, 80))
DISC = np.hypot(Y - 40, X - 20) <= 10


@pytest.mark.parametrize("elastic", [False, True])
def test_sampling_grid_scales_about_crop_center(elastic):
    settings = TrainingSettings(crop=48, scale=(1.5, 1.5), elastic=elastic)
    grid = create_sampling_grid(np.array([40.0, 20.0]), settings, np.random.default_rng(0))
    crop = warp_image(DISC.astype(np.float32), grid)
    assert np.argwhere(crop > 0.5).mean(0) == pytest.approx((24, 24), abs=2 if elastic else 0.1)
    assert crop.sum() == pytest.approx(1.5**2 * DISC.sum(), rel=0.3 if elastic else 0.02)


def test_panteli_augmentation_applies_noise_offset_or_clipping():
    frames, rng = np.linspace(-3, 3, 64).reshape(8, 8, 1), np.random.default_rng(0)
    operations = set()
    for _ in range(20):
        difference = augment_intensity(frames, "panteli", rng) - frames
        if np.ptp(difference) < 1e-9:
            operations.add("offset")
        else:
            operations.add("clipping" if (difference == 0).any() else "noise")
    assert operations == {"noise", "offset", "clipping"}


def test_fluorescence_mixing_preserves_noise_level_and_cell_signal():
    rng = np.random.default_rng(0)

    def sample_crop():
        frame = normalize_by_noise(100 + 60.0 * DISC + rng.normal(0, 3, DISC.shape))
        return frame[..., None], np.uint8(255) * np.dstack([DISC, *[np.ones_like(DISC)] * 3])

    cell_counts = set()
    for _ in range(20):
        frames, targets = mix_fluorescence_crops(sample_crop, 20, rng)
        foreground = targets[..., 0] > 0
        assert NOISE_KNEE * np.sinh(frames[~foreground]).std() == pytest.approx(1, abs=0.1)
        assert frames[foreground].mean() > 0.15
        cell_counts.add(foreground.sum() / DISC.sum())
    assert cell_counts == {1, 2}
