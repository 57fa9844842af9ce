"""Results of disc trajectories, edits on them, and checks of the edited lineage."""

import numpy as np

from ctc_tool.io.ctc.track_rules import find_track_breaches
from ctc_tool.metrics import Source
from tests.support.discs import create_background_tracks, create_trajectory, render_discs
from tests.support.labelled_results import create_result

FRAME_COUNT = 12
FRAMES = range(FRAME_COUNT)
UPPER = create_trajectory(FRAMES, (30, 30), (0, 2))
LOWER = create_trajectory(FRAMES, (50, 30), (0, 2))
DISTANT = create_trajectory(FRAMES, (20, 140), (1, 0))


def select_frames(trajectory, frames):
    return {t: trajectory[t] for t in frames}


def render_scene(*trajectories):
    """Return labels in which trajectory n has label n + 1, followed by the background tracks."""
    return render_discs([*trajectories, *create_background_tracks(FRAME_COUNT)], FRAME_COUNT)


def create_scene(*trajectories, parents=None):
    return create_result(render_scene(*trajectories), parents)


def create_swapped_labels():
    """Return the scene of `UPPER`, `LOWER` and `DISTANT`, with the first two swapped in frame 6."""
    head, tail = range(6), range(6, FRAME_COUNT)
    return render_scene(
        select_frames(UPPER, head) | select_frames(LOWER, tail),
        select_frames(LOWER, head) | select_frames(UPPER, tail),
        DISTANT,
    )


def create_division(first_daughter_frame):
    """Return a mother, label 1, and two touching daughters that then move apart."""
    frames = range(first_daughter_frame, FRAME_COUNT)
    mother = create_trajectory(range(first_daughter_frame), (45, 80), radius=10)
    return [mother, *(create_trajectory(frames, (45, 80 + 6 * s), (0, s), 7) for s in (-1, 1))]


def get_point(trajectory, t):
    return [t, *map(float, trajectory[t][:2])]


def create_link(source, target, action="link", **options):
    return {"action": action, "source": source, "target": target, **options}


def get_label(result, point):
    return int(result.labels[point[0]][tuple(np.rint(point[1:]).astype(int))])


def get_parents(result):
    return {track.label: track.parent for track in result.tracks if track.parent}


def list_track_lines(result):
    return sorted(Source.from_result(result).tracks)


def describe_result(result):
    """Return the labels and track lines, for comparison."""
    return np.asarray(result.labels).tobytes(), list_track_lines(result)


def assert_is_valid(result):
    labels = {t: np.unique(frame[frame > 0]).tolist() for t, frame in enumerate(result.labels)}
    assert find_track_breaches(list_track_lines(result), labels) == []
