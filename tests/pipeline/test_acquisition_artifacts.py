"""Stage motion, registration padding and stray labels do not change a movie's lineage."""

import numpy as np
import pytest
from scipy import ndimage

import ctc_tool
from ctc_tool.simulate import simulate

FRAME_COUNT, MARGIN = 16, 64
MOVIE = simulate(FRAME_COUNT, 192, 12, seed=7, cycle=24)
# The (y, x) offset of each frame, in pixels. Cells are about 24 pixels wide.
STAGE_OFFSETS = {
    "jitter": np.random.default_rng(0).integers(0, 24, (FRAME_COUNT, 2)),
    "drift": np.arange(FRAME_COUNT)[:, None] * [4, 2],
    "jump": np.repeat([[0, 0], [60, 35]], FRAME_COUNT // 2, axis=0),
}


def pad_frames(frames, offsets):
    """Return the frames at `offsets` within a zero canvas that is larger by `MARGIN`."""
    return np.array(
        [
            np.pad(frame, [(y, MARGIN - y), (x, MARGIN - x)])
            for frame, (y, x) in zip(frames, offsets, strict=True)
        ]
    )


def list_links(result, labels):
    """Return the links as pairs of (t, value in `labels`). Interpolated masks are omitted."""
    keys = {
        node: (node_data["t"], int(labels[node_data["t"]][mask.box][mask.pixels].max()))
        for node, node_data in result.lineage.nodes(data=True)
        if (mask := node_data["mask"]) and not node_data["restored"]
    }
    edges = result.lineage.edges
    return {(keys[source], keys[target]) for source, target in edges if {source, target} <= {*keys}}


@pytest.mark.parametrize("motion", STAGE_OFFSETS)
def test_stage_motion_does_not_change_links(motion):
    # A further margin keeps every mask away from the image border in both movies.
    # It also hides the edge at which cells enter, so they would look like buds and are removed.
    entering = [track.label for track in MOVIE.tracks if track.begin and not track.parent]
    labels = np.where(np.isin(MOVIE.labels, entering), 0, MOVIE.labels)
    still_labels = pad_frames(labels, np.zeros((FRAME_COUNT, 2), int))
    moving_labels = pad_frames(labels, STAGE_OFFSETS[motion])
    still_labels, moving_labels = (
        np.pad(labels, [(0, 0), (48, 48), (48, 48)]) for labels in (still_labels, moving_labels)
    )
    expected = list_links(ctc_tool.link(still_labels), still_labels)
    assert any(source[1] != target[1] for source, target in expected)
    assert list_links(ctc_tool.link(moving_labels), moving_labels) == expected


def test_single_pixel_labels_do_not_change_links():
    labels, generator = MOVIE.labels.astype(np.int32), np.random.default_rng(0)
    for frame in labels:
        outline = np.flatnonzero(ndimage.binary_dilation(frame > 0) & (frame == 0))
        frame.flat[generator.choice(outline, 20, replace=False)] = np.arange(1000, 1020)
    links = list_links(ctc_tool.link(labels), labels)
    cell_links = {link for link in links if min(label for _, label in link) < 1000}
    assert cell_links == list_links(ctc_tool.link(MOVIE.labels), MOVIE.labels)


@pytest.mark.parametrize("motion", ["jitter", "jump"])
def test_changing_padding_gives_masks_of_cropped_frames(motion, fake_network):
    frames = slice(FRAME_COUNT // 2 - 2, FRAME_COUNT // 2 + 2)
    images, offsets = MOVIE.images[frames], STAGE_OFFSETS[motion][frames]
    options = {"diameter": 24, "fast": True, "set": "tracking.repair=false"}
    expected = pad_frames(ctc_tool.segment(images, **options), offsets)
    assert expected.any()
    assert np.array_equal(ctc_tool.segment(pad_frames(images, offsets), **options), expected)
