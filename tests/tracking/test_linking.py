"""Linking of given masks with the shipped `general` model, through the public interface."""

import networkx as nx
import numpy as np
import pytest

import ctc_tool
from ctc_tool.core.lineage import count_divisions
from ctc_tool.metrics import Source, validate
from ctc_tool.simulate import simulate
from tests.support.discs import (
    BACKGROUND_TRACK_COUNT,
    create_background_tracks,
    create_trajectory,
    find_track,
    get_label_at,
    get_labels_along,
    render_discs,
)

parametrize_linkers = pytest.mark.parametrize("method", ["default", "lux"])


def render_with_background(trajectories, frame_count):
    return render_discs([*trajectories, *create_background_tracks(frame_count)], frame_count)


def link_trajectories(trajectories, frame_count, **options):
    return ctc_tool.link(render_with_background(trajectories, frame_count), **options)


def get_frame_ranges(result):
    return [(track.begin, track.end) for track in result.tracks]


def assert_valid_ctc_output(result, directory):
    ctc_tool.save(result, directory)
    assert validate(directory) == []


@pytest.mark.parametrize(("speed", "separation"), [(10, 9), (14, 12)])
def test_passing_cells_are_not_swapped(speed, separation):
    """From frame 4 to 5, each of two identical cells moves nearest to the other's last position."""
    rightward = create_trajectory(range(10), (42, 80 - 4.5 * speed), (0, speed), 7)
    leftward = create_trajectory(range(10), (42 + separation, 80 + 4.5 * speed), (0, -speed), 7)
    result = link_trajectories([rightward, leftward], 10)
    assert get_frame_ranges(result) == [(0, 9)] * (2 + BACKGROUND_TRACK_COUNT)
    assert len(get_labels_along(result, rightward)) == 1
    assert len(get_labels_along(result, leftward)) == 1
    # Control: the overlap linker, which has no motion model, swaps them.
    baseline = link_trajectories([rightward, leftward], 10, method="lux")
    assert get_label_at(baseline, 4, rightward) == get_label_at(baseline, 5, leftward)


def test_separation_after_merged_masks_is_not_a_division():
    upper = {t: (43 - 2 * max(0, abs(t - 8) - 1), 70, 8) for t in range(17)}
    lower = {t: (100 - y, x, radius) for t, (y, x, radius) in upper.items()}
    masks = render_with_background([upper, lower], 17)
    masks[7:10][masks[7:10] == 2] = 1
    result = ctc_tool.link(masks)
    assert count_divisions(result.lineage) == 0
    frames_by_component = [
        [result.lineage.nodes[node]["t"] for node in component]
        for component in nx.weakly_connected_components(result.lineage)
    ]
    frame_ranges = [(min(frames), max(frames)) for frames in frames_by_component]
    assert frame_ranges == [(0, 16)] * (2 + BACKGROUND_TRACK_COUNT)
    # Given masks are never split.
    assert np.array_equal(np.asarray(result.labels) > 0, masks > 0)
    assert len(np.unique(result.labels[8][masks[8] == 1])) == 1


@parametrize_linkers
def test_division_links_daughters_to_mother_and_not_to_neighbor(method):
    mother = create_trajectory(range(7), (50, 60), radius=9)
    neighbor = create_trajectory(range(14), (50, 78))
    daughters = [
        create_trajectory(range(7, 14), (50 + sign * 6, 60), (sign * 1.5, 0), 6.4)
        for sign in (-1, 1)
    ]
    result = link_trajectories([mother, neighbor, *daughters], 14, method=method)
    assert count_divisions(result.lineage) == 1
    assert len(get_labels_along(result, neighbor)) == 1
    for daughter in daughters:
        (label,) = get_labels_along(result, daughter)
        assert find_track(result, label).parent == get_label_at(result, 6, mother)


@pytest.mark.parametrize(
    "method", ["default", "lux", pytest.param("s-tas", marks=pytest.mark.slow)]
)
def test_divisions_parameter_disables_divisions(method, tmp_path):
    mother = create_trajectory(range(6), (50, 60), radius=10)
    daughters = [
        create_trajectory(range(6, 12), (50 + sign * 4, 60), (sign, 0), 7) for sign in (-1, 1)
    ]
    masks = render_with_background([mother, *daughters], 12)
    images, parameter_file = np.uint8(200) * (masks > 0), tmp_path / "parameters.toml"
    for value, expected_count in (("true", 1), ("false", 0)):
        parameter_file.write_text(f"[tracking]\ndivisions = {value}")
        result = ctc_tool.track(images, masks, method=method, parameters=parameter_file)
        assert count_divisions(result.lineage) == expected_count


@parametrize_linkers
def test_cell_death_ends_track(method):
    dying_cell = create_trajectory(range(6), (50, 60))
    neighbor = create_trajectory(range(12), (50, 80), (0, 0.5))
    result = link_trajectories([dying_cell, neighbor], 12, method=method)
    assert find_track(result, get_label_at(result, 0, dying_cell)).end == 5
    assert len(result.tracks) == 2 + BACKGROUND_TRACK_COUNT
    assert not any(track.parent for track in result.tracks)


@parametrize_linkers
def test_cell_outside_frame_is_not_interpolated(method, tmp_path):
    exiting_cell = {t: (50, 3 * abs(t - 11) - 16, 8) for t in range(23)}
    masks = render_with_background([exiting_cell], 23)
    assert not masks[10, :80].any()
    result = ctc_tool.link(masks, method=method)
    assert np.array_equal(np.asarray(result.labels) > 0, masks > 0)
    assert get_label_at(result, 0, exiting_cell) != get_label_at(result, 22, exiting_cell)
    assert_valid_ctc_output(result, tmp_path)


def test_missed_detections_are_interpolated_and_flagged_as_restored():
    trajectory = create_trajectory(range(12), (50, 40), (0, 3))
    detected = {t: disc for t, disc in trajectory.items() if t not in (5, 6)}
    result = link_trajectories([detected], 12)
    assert len(get_labels_along(result, trajectory)) == 1
    restored = [node for node in result.lineage.nodes.values() if node["restored"]]
    assert [node["t"] for node in restored] == [5, 6]
    assert np.allclose([node["position"] for node in restored], [(50, 55), (50, 58)])


@pytest.mark.parametrize(
    ("method", "expected_tracks"),
    [("default", [(0, 8, False)] * 4), ("lux", [(0, 3, False)] * 4 + [(5, 8, True)] * 4)],
)
def test_tracks_are_linked_across_blank_frame(method, expected_tracks):
    masks = render_with_background([], 9)
    masks[4] = 0
    tracks = ctc_tool.link(masks, method=method).tracks
    assert [(track.begin, track.end, track.parent > 0) for track in tracks] == expected_tracks


@parametrize_linkers
@pytest.mark.parametrize("nonempty_frames", [[], [0], [2], [0, 1], [1, 2]])
def test_leading_and_trailing_empty_frames_give_valid_result(method, nonempty_frames, tmp_path):
    masks = render_with_background([], 3) * np.isin(np.arange(3), nonempty_frames)[:, None, None]
    result = ctc_tool.link(masks, method=method)
    expected_ranges = [(nonempty_frames[0], nonempty_frames[-1])] * 4 if nonempty_frames else []
    assert get_frame_ranges(result) == expected_ranges
    assert_valid_ctc_output(result, tmp_path)


@pytest.mark.parametrize(
    ("method", "min_lnk", "min_bc"),
    [
        ("default", 0.98, 1),
        ("lux", 0.98, 1),
        # This baseline's rule misses daughters whose centroids leave the mother's bounding box.
        pytest.param("s-tas", 0.9, 0.3, marks=pytest.mark.slow),
    ],
)
def test_linking_of_true_masks_is_accurate_and_independent_of_label_values(method, min_lnk, min_bc):
    movie, rng = simulate(10, 128, 8, seed=3, diameter=18, cycle=12), np.random.default_rng(0)
    images, labels = np.asarray(movie.images), np.asarray(movie.labels)
    permuted_labels = np.array([np.r_[0, rng.permutation(500) + 70_000][frame] for frame in labels])
    result, permuted_result = (
        ctc_tool.track(images, masks, method=method) for masks in (labels, permuted_labels)
    )
    assert np.array_equal(result.labels, permuted_result.labels)
    assert list(result.lineage.edges) == list(permuted_result.lineage.edges)
    scores = ctc_tool.score(result, Source.from_arrays(labels, movie.tracks)).scores
    assert scores["SEG"] == 1
    assert scores["LNK"] >= min_lnk
    assert scores["BC(0)"] >= min_bc


def test_anisotropic_3d_masks_are_linked_within_their_z_range():
    planes = render_with_background([create_trajectory(range(8), (50, 40), (0, 3))], 8)[:, None]
    masks = np.zeros((8, 9, *planes.shape[2:]), np.uint16)
    masks[:, 0:3], masks[:, 5:8] = planes, np.where(planes > 0, planes + 10, 0)
    result = ctc_tool.link(masks)
    assert get_frame_ranges(result) == [(0, 7)] * 10
    labels = np.asarray(result.labels)
    assert all(len(np.unique(labels[masks == label])) == 1 for label in np.unique(masks))


def test_dense_lattice_with_ambiguous_links_gives_valid_lineage(tmp_path):
    """Each cell is equidistant from four cells of the next frame."""
    side, frame_count = 50, 4
    lattice = np.kron(np.arange(1, side**2 + 1).reshape(side, side), np.ones((4, 4), int))
    masks = np.array([np.pad(lattice, (2 * (t % 2), 2 - 2 * (t % 2))) for t in range(frame_count)])
    result = ctc_tool.link(masks)
    input_node_count = sum(not node["restored"] for node in result.lineage.nodes.values())
    assert input_node_count == frame_count * side**2
    assert_valid_ctc_output(result, tmp_path)


def test_sliver_of_entering_cell_is_linked():
    entering_cell = create_trajectory(range(8), (50, -15.95), (0, 3), radius=16)
    background = [create_trajectory(range(8), (100, x), radius=16) for x in (40, 80, 120)]
    masks = render_discs([entering_cell, *background], 8)
    assert 0 < (masks[0] == 1).sum() < 5
    assert get_frame_ranges(ctc_tool.link(masks)) == [(0, 7)] * 4
