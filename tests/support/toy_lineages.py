"""Small lineages in a text notation, and writers for the challenge's directory layout."""

import numpy as np

from ctc_tool.io.ctc.track_file import TrackLine, format_track_file
from ctc_tool.io.images.labels import write_labels
from ctc_tool.metrics import Source


def parse_lineage(text):
    """Return (t, 8, 6) uint16 label images and track lines for text such as "1122 ..33 2<1 3<1".

    Token i describes image row i: its character t is the label of the row's first four pixels in
    frame t, and "." is background. The token "2<1" declares 1 as the parent of 2.
    """
    rows = [token.replace(".", "0") for token in text.split() if "<" not in token]
    parents = dict(map(int, token.split("<")) for token in text.split() if "<" in token)
    row_labels = np.array([list(map(int, row)) for row in rows]).T
    labels = np.zeros((len(row_labels), 8, 6), np.uint16)
    labels[:, : len(rows), :4] = row_labels[:, :, None]
    frames_by_label = {label: np.nonzero(row_labels == label)[0].tolist() for label in range(1, 10)}
    return labels, [
        TrackLine(label, frames[0], frames[-1], parents.get(label, 0))
        for label, frames in frames_by_label.items()
        if frames
    ]


def parse_source(text):
    return Source.from_arrays(*parse_lineage(text))


def write_images(directory, prefix, images, digit_count=3):
    directory.mkdir(parents=True, exist_ok=True)
    for t, image in enumerate(images):
        write_labels(directory / f"{prefix}{t:0{digit_count}}.tif", image)


def write_result(directory, labels, tracks, digit_count=3):
    write_images(directory, "mask", labels, digit_count)
    (directory / "res_track.txt").write_text(format_track_file(tracks))
    return directory


def write_truth(directory, labels, tracks, digit_count=3):
    write_images(directory / "SEG", "man_seg", labels, digit_count)
    write_images(directory / "TRA", "man_track", labels, digit_count)
    (directory / "TRA" / "man_track.txt").write_text(format_track_file(tracks))
    return directory
