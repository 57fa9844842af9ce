import numpy as np
import pytest

from ctc_tool.baselines.panteli.siamese import SiameseTracker
from ctc_tool.core.mask import extract_masks
from ctc_tool.models.registry import find_model
from ctc_tool.models.runtime.loading import load_siamese_predictor
from ctc_tool.simulate import simulate


@pytest.mark.slow
def test_siamese_tracker_recovers_translation_forward_and_backward():
    image, labels = simulate(1, 128, 6, seed=5, diameter=24).frame(0)
    shift = np.array([9, -12])
    frames = [image, np.roll(image, shift, (0, 1))]
    positions = np.array([mask.position for mask in extract_masks(labels)])
    positions = positions[((positions > 30) & (positions < 100)).all(1)]
    assert len(positions) >= 2
    tracker = SiameseTracker(frames, load_siamese_predictor(find_model("general")), 24)
    # One embedding pixel is 3 frame pixels.
    assert np.abs(tracker.estimate_displacements(positions, 0, 1) - shift).max() < 4
    assert np.abs(tracker.estimate_displacements(positions + shift, 1, 0) + shift).max() < 4
