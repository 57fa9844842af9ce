"""The simulated clips and colonies that the shipped models are trained on."""

import numpy as np
import pytest
from skimage.measure import label as label_components

from ctc_tool.simulate.clips import simulate_clip
from ctc_tool.simulate.colonies import COLONY_KINDS, simulate_colony


@pytest.mark.parametrize("seed", range(6))
def test_clip_has_connected_cells_that_contain_their_nuclei(seed):
    clip = simulate_clip(seed)
    assert all(np.isfinite(frame).all() and frame.std() > 0 for frame in clip.frames)
    assert label_components(clip.cells, connectivity=1).max() == len(np.unique(clip.cells)) - 1
    if clip.nuclei is not None:
        assert np.array_equal(clip.cells[clip.nuclei > 0], clip.nuclei[clip.nuclei > 0])


def test_clip_depends_on_its_seed_alone():
    assert np.array_equal(simulate_clip(3).frames, simulate_clip(3).frames)
    assert not np.array_equal(simulate_clip(3).frames, simulate_clip(4).frames)


@pytest.mark.parametrize("kind", COLONY_KINDS)
def test_colony_daughters_follow_their_mother(kind, monkeypatch):
    monkeypatch.setattr("ctc_tool.simulate.colonies.MAX_FRAME_COUNT", 10)
    labels, mothers = simulate_colony(kind, 1)
    frames = {label: np.flatnonzero((labels == label).any((1, 2))) for label in np.unique(labels)}
    pairs = [(d, m) for d, m in mothers.items() if d in frames and m in frames]
    assert len(pairs) >= 2
    assert all(frames[daughter][0] > frames[mother][-1] for daughter, mother in pairs)
