from collections import Counter

import numpy as np
import pytest
import tifffile

from ctc_tool.errors import InputError
from ctc_tool.io.ctc.track_file import read_track_file
from ctc_tool.simulate import simulate, write_simulation


def list_mother_labels(simulation):
    child_counts = Counter(track.parent for track in simulation.tracks if track.parent)
    return [label for label, count in child_counts.items() if count == 2]


@pytest.mark.parametrize("seed", range(4))
def test_tracks_are_consistent_with_labels_at_high_density(seed):
    simulation = simulate(frames=60, size=48, cells=10, seed=seed, diameter=10, speed=0.3)
    for t, labels in enumerate(simulation.labels):
        declared_labels = {
            track.label for track in simulation.tracks if track.begin <= t <= track.end
        }
        assert set(np.unique(labels)) - {0} == declared_labels
    end_frames = {track.label: track.end for track in simulation.tracks}
    assert all(
        end_frames[track.parent] == track.begin - 1 for track in simulation.tracks if track.parent
    )
    assert any(track.begin > 0 and not track.parent for track in simulation.tracks)


def test_seed_determines_frames_regardless_of_render_order():
    simulation, same_seed, other_seed = (simulate(4, 64, 3, seed) for seed in (1, 1, 2))
    assert np.array_equal(same_seed.frame(3)[0], simulation.images[3])
    assert not np.array_equal(simulation.images, other_seed.images)


def test_short_movie_contains_division():
    assert all(list_mother_labels(simulate(12, 128, 6, seed)) for seed in range(10))


def test_daughter_area_is_half_of_mother_area():
    simulation = simulate(12, 256, 4, seed=0)
    mother = list_mother_labels(simulation)[0]
    daughters = [track for track in simulation.tracks if track.parent == mother]
    labels_before, labels_after = simulation.labels[daughters[0].begin - 1 :][:2]
    mother_area = (labels_before == mother).sum()
    for daughter in daughters:
        assert (labels_after == daughter.label).sum() == pytest.approx(mother_area / 2, rel=0.15)


def test_cell_count_stays_bounded_in_long_movie():
    cell_counts = [len(state) for state in simulate(300, 160, 8).states]
    assert 4 <= min(cell_counts) <= max(cell_counts) <= 3 * 8


@pytest.mark.parametrize(("look", "expected_sign"), [("fluorescence", 1), ("transmitted", -1)])
def test_cells_have_contrast_of_expected_sign(look, expected_sign):
    image, labels = simulate(1, 128, 6, look=look).frame(0)
    contrast = np.median(image[labels > 0]) - np.median(image[labels == 0])
    assert expected_sign * contrast > 200  # grey levels


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"frames": 0}, "frames is 0"),
        ({"size": 10**6}, "at most"),
        ({"size": 64, "cells": 99}, "fit"),
        ({"look": "x"}, "look"),
    ],
)
def test_invalid_arguments_raise_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**arguments)


def test_written_dataset_contains_frames_truth_and_permuted_masks(tmp_path):
    simulation = simulate(3, 128, 6)
    write_simulation(simulation, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["01", "01_ERR_SEG", "01_GT"]
    assert read_track_file(tmp_path / "01_GT/TRA/man_track.txt") == simulation.tracks
    image, labels = simulation.frame(2)
    assert np.array_equal(tifffile.imread(tmp_path / "01/t002.tif"), image)
    assert np.array_equal(tifffile.imread(tmp_path / "01_GT/TRA/man_track002.tif"), labels)
    assert np.array_equal(tifffile.imread(tmp_path / "01_GT/SEG/man_seg002.tif"), labels)
    permuted_labels = tifffile.imread(tmp_path / "01_ERR_SEG/mask002.tif")
    label_pairs = set(zip(labels.flat, permuted_labels.flat, strict=True))
    assert len(label_pairs) == len(np.unique(labels)) == len(np.unique(permuted_labels))
    assert not np.array_equal(permuted_labels, labels)


def test_existing_sequence_directory_is_not_overwritten(tmp_path):
    (tmp_path / "01_GT").mkdir()
    with pytest.raises(InputError, match="01_GT exists"):
        write_simulation(simulate(1, 64, 1), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["01_GT"]
