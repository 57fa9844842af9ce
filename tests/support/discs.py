"""Tiny movies of discs. A trajectory is a dictionary {frame index: (y, x, radius)}, in pixels."""

import numpy as np

FRAME_SHAPE = (128, 160)
RADIUS = 8
BACKGROUND_TRACK_COUNT = 4


def create_trajectory(frames, start, step=(0, 0), radius=RADIUS):
    """Return a trajectory from the (y, x) `start`, with a displacement of `step` per frame."""
    return {t: (*np.add(start, np.multiply(step, index)), radius) for index, t in enumerate(frames)}


def render_discs(trajectories, frame_count, shape=FRAME_SHAPE):
    """Return (t, y, x) labels, in which trajectory n has label n + 1.

    A pixel in several discs belongs to the one with the smallest distance relative to its radius.
    """
    labels = np.zeros((frame_count, *shape), np.uint16)
    y, x = np.indices(shape)
    for t in range(frame_count):
        min_distance = np.ones(shape)
        for label, trajectory in enumerate(trajectories, 1):
            if t in trajectory:
                center_y, center_x, radius = trajectory[t]
                relative_distance = np.hypot(y - center_y, x - center_x) / radius
                labels[t][relative_distance < min_distance] = label
                min_distance = np.minimum(min_distance, relative_distance)
    return labels


def create_background_tracks(frame_count):
    """Return slowly drifting trajectories, which determine the movie's median size and speed."""
    return [
        create_trajectory(range(frame_count), (108, 25 + 36 * index), (0.3, 0.7))
        for index in range(BACKGROUND_TRACK_COUNT)
    ]


def get_label_at(result, t, trajectory):
    """Return the result's label at the trajectory's centre in frame `t`."""
    y, x, _ = trajectory[t]
    return int(result.labels[t][round(y), round(x)])


def get_labels_along(result, trajectory):
    """Return the set of the result's labels at the trajectory's centres."""
    return {get_label_at(result, t, trajectory) for t in trajectory}


def find_track(result, label):
    return next(track for track in result.tracks if track.label == label)
