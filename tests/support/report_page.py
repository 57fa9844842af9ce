"""A small dataset with known geometry, and queries on its report in a `BrowserPage`.

The result's tracks, where r is an interpolated mask:

frame  0   1   2   3   4   5   6   7   8   9   10  11
       1 - 1 - 1 - 1 + 3 - 3 - 3 - 3 - 3 - 3 - 3 + 6
                     |                           + 7
                     + 4 - 4r- 4 . . . . . 5 - 5 - 5
       2 - 2 - 2 - 2 - 2 - 2 - 2 - 2 - 2 - 2 - 2 - 2
"""

import io
from base64 import b64decode
from itertools import pairwise

import numpy as np
import tifffile
from PIL import Image

from ctc_tool.core.lineage import build_lineage, create_node_attributes
from ctc_tool.core.mask import Mask
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.pipeline.save import save_result
from ctc_tool.report import write_report
from tests.support.browser import wait_until

FRAME_COUNT, FRAME_SIZE, CELL_SIZE = 12, 256, 15
# By label: first frame, last frame, parent, and the centre's y. See `get_cell_center` for x.
TRACKS = {
    1: (0, 3, 0, 120),
    2: (0, 11, 0, 10),
    3: (4, 10, 1, 100),
    4: (4, 6, 1, 140),
    5: (9, 11, 4, 190),
    6: (11, 11, 3, 90),
    7: (11, 11, 3, 110),
}
MISSED_CELL_COUNT = 20
MARKUP_DIRECTORY_NAME = "<script>alert(1)<!--"
MARKER_COLOR = [255, 200, 87]


def get_cell_center(label, t):
    return (10 if label == 2 else 100) + 4 * t, TRACKS[label][3]


def create_result():
    """Return the result above. Its least confident link is the gap, with 0.25."""
    nodes, links = [], []
    for label, (begin, end, parent, _) in TRACKS.items():
        for t in range(begin, end + 1):
            origin = np.array(get_cell_center(label, t)[::-1]) - CELL_SIZE // 2
            mask = Mask.from_pixels(np.ones((CELL_SIZE, CELL_SIZE), bool), origin)
            nodes.append((100 * label + t, create_node_attributes(t, mask, (label, t) == (4, 5))))
        chain = [100 * parent + TRACKS[parent][1]] if parent else []
        chain += range(100 * label + begin, 100 * label + end + 1)
        links += [(*link, 0.25 if link[1] == 509 else 0.9) for link in pairwise(chain)]
    metadata = RunMetadata(
        shape=(FRAME_SIZE, FRAME_SIZE), frame_count=FRAME_COUNT, pixel_size=0.5, frame_interval=33
    )
    return Result(build_lineage(nodes, links), metadata)


def write_dataset(directory):
    """Write the result, a two-channel movie, a truth with further cells, and their report."""
    result = create_result()
    save_result(result, directory / MARKUP_DIRECTORY_NAME)
    labels = np.array(result.labels)
    # The intensity is 100 in channel 0, and 1000 + 10 t in channel 1.
    ramp = 1000 + 10 * np.arange(FRAME_COUNT)[:, None, None]
    channels = np.stack([100 * (labels > 0), ramp * (labels > 0)], 1).astype(np.uint16)
    tifffile.imwrite(directory / "movie.tif", channels, imagej=True, metadata={"axes": "TCYX"})
    lines = [f"{label} {begin} {end} {parent}" for label, (begin, end, parent, _) in TRACKS.items()]
    for index in range(MISSED_CELL_COUNT):
        labels[:, 250, 10 * index] = 10 + index
        lines.append(f"{10 + index} 0 {FRAME_COUNT - 1} 0")
    (directory / "GT/TRA").mkdir(parents=True)
    (directory / "GT/TRA/man_track.txt").write_text("\n".join(lines))
    for t, frame in enumerate(labels):
        tifffile.imwrite(directory / f"GT/TRA/man_track{t:03}.tif", frame)
    names = (MARKUP_DIRECTORY_NAME, "movie.tif", "report.html", "GT")
    write_report(*(directory / name for name in names))
    return directory


def wait_for_frame(page, t, selector="#movie"):
    wait_until(lambda: page.get_property(selector, "dataset.frame"), str(t))


def get_view(page):
    """Return the movie's scale, and the image point (x, y) at its centre."""
    page.wait_for_redraw()
    values = page.evaluate("({ ...document.querySelector('#movie').dataset })")
    return tuple(float(values[name]) for name in ("scale", "x", "y"))


def locate_cell(page, label, t):
    """Return the cell's centre in viewport coordinates."""
    scale, *view_center = get_view(page)
    return page.get_center("#movie") + scale * np.subtract(get_cell_center(label, t), view_center)


def locate_tree_point(page, t, row):
    """Return the viewport coordinates of frame `t` at `row`. Tracks 6, 7 and 5 have rows 0 to 2."""
    box = page.get_box("#tree-extent")
    return box["x"] + 46 + (box["width"] - 70) * t / 11, box["y"] + 6 + 22 * (row + 0.5)


def capture_canvas(page, selector):
    page.wait_for_redraw()
    return page.get_property(selector, "toDataURL()")


def find_marker_pixels(page):
    """Return the viewport coordinates (x, y) of the movie's pixels in `MARKER_COLOR`."""
    image = Image.open(io.BytesIO(b64decode(capture_canvas(page, "#movie").split(",")[1])))
    is_marker = np.abs(np.array(image)[..., :3] - np.array(MARKER_COLOR)).max(-1) < 12
    box = page.get_box("#movie")
    return np.argwhere(is_marker)[:, ::-1] + (box["x"] + 0.5, box["y"] + 0.5)


def is_uncovered(page, selector):
    """Return whether the element's top and bottom are in the viewport and under no other."""
    return page.evaluate(
        """((element) => {
          const { x, width, top, bottom } = element.getBoundingClientRect();
          const ys = [top + 3, bottom - 3];
          return ys.every((y) => element.contains(document.elementFromPoint(x + width / 2, y)));
        })(document.querySelector(arguments[0]))""",
        selector,
    )
