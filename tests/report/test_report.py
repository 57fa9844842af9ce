import base64
import gzip
import json
import re
from itertools import pairwise

import cv2
import imageio_ffmpeg
import networkx as nx
import numpy as np
import pytest

from ctc_tool.core.lineage import build_lineage, create_node_attributes
from ctc_tool.core.mask import Mask, extract_masks
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.core.tracks import Track
from ctc_tool.core.tree_layout import compute_tree_rows
from ctc_tool.errors import InputError
from ctc_tool.io.results import load_result
from ctc_tool.pipeline.save import save_result
from ctc_tool.report import document, write_report
from ctc_tool.report.display_frames import create_display_frames
from ctc_tool.report.style import get_lineage_color
from ctc_tool.report.units import format_frame_times
from ctc_tool.simulate import simulate, write_simulation

MOVIE = np.zeros((5, 33, 47), np.uint8)


def create_result(z_shape=(), **metadata_fields):
    """Return a lineage that moves 3 pixels per frame and divides twice, and one with a gap.

    0 - 1 < 2 - 4 < 6, 7
            3 - 5
    8 . . . 9
    """
    origins = [(0, 4, 4), (1, 4, 7), (2, 1, 7), (2, 7, 7), (3, 1, 10), (3, 7, 10), (4, 1, 7)]
    origins += [(4, 1, 13), (0, 24, 30), (2, 24, 36)]
    pixels = np.ones((*z_shape, 5, 5), bool)
    nodes = [
        create_node_attributes(t, Mask.from_pixels(pixels, [0] * len(z_shape) + yx))
        for t, *yx in origins
    ]
    links = [(0, 1, 0.9), (1, 2, 0.8), (1, 3, 0.7), (2, 4, 1), (3, 5, 0.6), (8, 9, 0.2)]
    links += [(4, 6, 0.5), (4, 7, 0.95)]
    metadata = RunMetadata(shape=(*z_shape, 33, 47), frame_count=5, **metadata_fields)
    return Result(build_lineage(enumerate(nodes), links), metadata)


def read_script_element(path, name):
    return re.search(f'<script id="{name}"[^>]*>([^<]*)', path.read_text("utf-8"))[1]


def read_json_element(path, name):
    return json.loads(gzip.decompress(base64.b64decode(read_script_element(path, name))))


def write_and_read_page_data(result, tmp_path, movie=MOVIE, **options):
    """Return the report's data, with its `contours` and with each list's items under its name."""
    path = tmp_path / "report.html"
    write_report(result, movie, path, **options)
    data = read_json_element(path, "data") | {"contours": read_json_element(path, "contours")}
    return data | {
        review_list["name"]: review_list["items"] for review_list in data["review_lists"]
    }


def read_first_frame(path):
    jpeg = base64.b64decode(read_script_element(path, "frames").split()[0])
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)


def test_links_and_divisions_are_sorted_by_ascending_confidence(tmp_path):
    data = write_and_read_page_data(create_result(), tmp_path)
    assert [link["value"] for link in data["links"]] == ["0.20", "0.60", "0.90", "1.00"]
    assert data["links"][0]["title"] == "Track 2 → 5, over a gap"
    assert [(item["t"], item["value"]) for item in data["divisions"]] == [(4, "0.50"), (2, "0.70")]


def test_page_data_has_one_color_per_lineage(tmp_path):
    data = write_and_read_page_data(create_result(), tmp_path)
    root_colors = {(track["root"], track["color"]) for track in data["tracks"]}
    assert len(root_colors) == len({color for _, color in root_colors}) == 2


def test_median_cycle_length_accounts_for_censored_cells(tmp_path):
    # Of four cells born in frame 1, one divides after 1 frame, one after 3, and two never.
    # The four daughters of those two divisions are censored at age 0.
    paths = [[0, 10, 20], [10, 21], [0, 11, 22, 32, 40], [32, 41]]
    paths += [[1, 12, 23, 33, 42], [1, 13, 24, 34, 43]]
    pixels = np.ones((2, 2), bool)
    nodes = {
        node: create_node_attributes(node // 10, Mask.from_pixels(pixels, (9, 5 * (node % 10))))
        for path in paths
        for node in path
    }
    links = [(*link, 1.0) for path in paths for link in pairwise(path)]
    metadata = RunMetadata(shape=(33, 47), frame_count=5, frame_interval=10)
    result = Result(build_lineage(nodes.items(), links), metadata)
    # The median of the two complete cycles would be 20 minutes.
    assert write_and_read_page_data(result, tmp_path)["cycles"] == {
        "survival": [[0, 1], [10, 0.75], [30, 0.5]],
        "median": 30,
        "complete_count": 2,
        "censored_count": 6,
    }


@pytest.mark.parametrize(
    ("z_shape", "calibration", "speed_unit", "speed", "area_unit", "pixel_area"),
    [
        ((), {}, "px/frame", 3, "px²", 1),
        ((), {"pixel_size": 0.5}, "µm/frame", 1.5, "µm²", 0.25),
        ((), {"frame_interval": 2}, "px/min", 1.5, "px²", 1),
        ((), {"pixel_size": 0.5, "frame_interval": 120}, "µm/h", 0.75, "µm²", 0.25),
        ((), {"spacing": (None, 1, 2)}, "µm/frame", 6, "µm²", 2),
        ((3,), {"pixel_size": 0.5}, "voxels/frame", 3, "voxels", 1),
        ((3,), {"spacing": (2, 0.5, 0.5), "frame_interval": 2}, "µm/min", 0.75, "µm³", 0.5),
    ],
)
def test_speeds_and_areas_use_known_calibration(
    tmp_path, z_shape, calibration, speed_unit, speed, area_unit, pixel_area
):
    result = create_result(z_shape, **calibration)
    data = write_and_read_page_data(result, tmp_path, np.zeros((5, *z_shape, 33, 47)))
    units = [data["units"][name] for name in ("speed_unit", "area_unit", "pixel_area")]
    assert units == [speed_unit, area_unit, pixel_area]
    # Frame 2 has one gap link and one division, and frame 4 has only a division.
    assert data["speed_quartiles"] == [[t, speed, speed, speed] for t in (1, 2, 3)]


@pytest.mark.parametrize(
    ("frame_interval", "last_time"),
    [
        (3, "4 h 57 min"),
        (0.5, "49 min 30 s"),
        (1.01, "1 h 39 min 59 s"),
        (29.3, "48 h 21 min"),
        (0.05 / 60, "0 min 04.95 s"),
    ],
)
def test_each_frame_has_distinct_timestamp(frame_interval, last_time):
    metadata = RunMetadata(shape=(1, 1), frame_count=100, frame_interval=frame_interval)
    frame_times = format_frame_times(metadata)
    assert (len(set(frame_times)), frame_times[-1]) == (100, last_time)


def test_3d_result_is_projected_along_z(tmp_path):
    data_2d = write_and_read_page_data(create_result(), tmp_path)
    data_3d = write_and_read_page_data(create_result((3,)), tmp_path, np.zeros((5, 3, 33, 47)))
    assert data_3d["shape"] == [33, 47]
    assert data_3d["contours"] == data_2d["contours"]
    assert data_3d["detections"]["x"] == data_2d["detections"]["x"]
    assert data_3d["diameter"] == data_2d["diameter"]


@pytest.mark.parametrize(
    ("z", "bright_columns", "contour_widths", "heading"),
    [
        ("max", [0, 1, 2], {"1": 4, "2": 1}, "maximum projection"),
        (0, [0], {"1": 4}, "slice 0"),
        ("1", [1], {"1": 2}, "slice 1"),
        (2, [2], {"2": 1}, "slice 2"),
    ],
)
def test_z_selects_slice_of_images_and_masks(tmp_path, z, bright_columns, contour_widths, heading):
    labels, movie = np.zeros((3, 16, 48), int), np.zeros((1, 3, 16, 48))
    labels[0, :5, :5] = labels[1, :5, :3] = 1
    labels[2, 8:, 8:10] = 2
    for index in range(3):
        movie[0, index, 4:, 16 * index : 16 * index + 16] = 1
    nodes = [create_node_attributes(0, mask) for mask in extract_masks(labels)]
    metadata = RunMetadata(shape=labels.shape, frame_count=1)
    result = Result(build_lineage(enumerate(nodes), []), metadata)
    [contours] = write_and_read_page_data(result, tmp_path, movie, z=z)["contours"]
    widths = {label: np.ptp(np.cumsum(contour[::2])) for label, [contour] in contours.items()}
    assert widths == contour_widths
    frame = read_first_frame(tmp_path / "report.html")
    assert np.flatnonzero(frame[8, 8::16] > 128).tolist() == bright_columns
    assert f"voxels · {heading}" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("z_shape", "z", "message"),
    [((), 0, "is 2D"), ((3,), 3, "from 0 to 2"), ((3,), -1, "got -1"), ((3,), "top", "got top")],
)
def test_invalid_z_raises_error(tmp_path, z_shape, z, message):
    with pytest.raises(InputError, match=message):
        write_report(create_result(z_shape), MOVIE, tmp_path / "report.html", z=z)


def test_recorded_movie_is_used_with_its_frame_numbers(tmp_path, run_cli):
    simulation = simulate(6, 64, 2)
    write_simulation(simulation, tmp_path)
    arguments = ("--masks", "01_ERR_SEG", "--frames", "2:5", "--frame-interval", "10")
    assert run_cli("track", "01", *arguments, "--out", "result")[0] == 0
    data = write_and_read_page_data(tmp_path / "result", tmp_path, None)
    assert data["frame_numbers"] == [2, 3, 4]
    assert data["frame_times"] == ["20 min", "30 min", "40 min"]
    assert data["time_axis"]["origin"] == 20
    assert {item["detail"] for item in data["links"]} == {"Frame 2 → 3", "Frame 3 → 4"}
    x, y = (round(data["detections"][axis][0]) for axis in "xy")
    image, labels = simulation.images[2], simulation.labels[2]
    expected_intensity = image[labels == labels[y, x]].mean()
    assert data["channels"][0]["mean_intensity"][0] == pytest.approx(expected_intensity)


def test_result_without_recorded_movie_requires_images(tmp_path):
    with pytest.raises(InputError, match="Set `images`"):
        write_report(create_result(), out=tmp_path / "report.html")


@pytest.mark.parametrize(
    ("parent_name", "title"),
    [("alice", "01_RES"), ("Fluo-N2DH-SIM+", "Fluo-N2DH-SIM+ / 01_RES")],
)
def test_report_contains_no_path(tmp_path, parent_name, title):
    directory = tmp_path / "alice" / parent_name
    write_simulation(simulate(3, 64, 2), directory)
    result = load_result(directory / "01_GT")
    metadata = result.metadata.model_copy(update={"frames_seen_in_training": 3})
    save_result(Result(result.lineage, metadata), directory / "01_RES")
    (directory / "01_GT/TRA/man_track.txt").unlink()
    data = write_and_read_page_data(
        directory / "01_RES", tmp_path, directory / "01", truth=directory / "01_GT"
    )
    text = (tmp_path / "report.html").read_text("utf-8")
    assert f"<h1>{title}</h1>" in text
    assert "the result was trained" in text and "no track file in the ground truth" in text
    readable_text = re.sub(r"[\w+/]{200,}", "", text) + json.dumps(data)
    for private_text in ("alice", tmp_path.name, str(document.TEMPLATE_DIRECTORY)):
        assert private_text not in readable_text


def test_report_permits_no_network_request(tmp_path):
    write_report(create_result(), MOVIE, tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    policy = re.search(r'Content-Security-Policy"\s+content="(default-src [^"]+)', text)[1]
    sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
    assert sources == {"'none'", "'unsafe-inline'", "data:"}


def test_tree_layout_centres_parents_and_sorts_lineages_by_size():
    isolated_track, mother = Track(1, 0, 0, [0]), Track(2, 0, 0, [1])
    rows = compute_tree_rows([isolated_track, mother, Track(3, 1, 2, [2]), Track(4, 1, 2, [3])])
    assert rows[3] < rows[2] < rows[4] < rows[1]


def test_tree_layout_handles_depth_above_recursion_limit():
    chain = [Track(index + 1, 2 * index, index, [index]) for index in range(5000)]
    assert set(compute_tree_rows(chain).values()) == {0}


def test_display_range_ignores_hot_pixel():
    movie = np.full((2, 100, 100), 40_000, np.uint16)
    movie[:, :20] += 100
    movie[0, 50, 50] = 65535
    display_frame = create_display_frames(movie)(1)
    assert (display_frame[0, 0], display_frame[-1, -1]) == (255, 0)


def test_frames_are_downscaled_to_fit_max_file_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(document, "MAX_FILE_BYTES", 100_000)
    noise = np.random.default_rng(0).random((5, 400, 400))
    empty_result = Result(nx.DiGraph(), RunMetadata(shape=(400, 400), frame_count=5))
    write_report(empty_result, noise, tmp_path / "report.html")
    frames = read_script_element(tmp_path / "report.html", "frames")
    assert 70_000 < len(frames) <= 100_000
    for frame in frames.split():
        assert cv2.imdecode(np.frombuffer(base64.b64decode(frame), np.uint8), 0) is not None


@pytest.mark.slow
@pytest.mark.parametrize(("z_shape", "z"), [((), "max"), ((3,), "max"), ((3,), 2)])
def test_video_contains_all_frames_with_aligned_contours(tmp_path, z_shape, z):
    movie = np.zeros((5, *z_shape, 33, 47))
    write_report(create_result(z_shape), movie, tmp_path / "movie.mp4", z=z)
    video_metadata, *frames = imageio_ffmpeg.read_frames(str(tmp_path / "movie.mp4"))
    assert len(frames) == 5
    width, height = video_metadata["size"]
    first_frame = np.frombuffer(frames[0], np.uint8).reshape(height, width, 3)
    contour_pixel = first_frame[round(24.5 * width / 47 - 0.5), round(32 * width / 47)]
    assert contour_pixel.tolist() == pytest.approx(get_lineage_color(2), abs=60)


@pytest.mark.parametrize("name", ["report.html", pytest.param("movie.mp4", marks=pytest.mark.slow)])
def test_only_previous_report_is_overwritten(tmp_path, name):
    output_path = tmp_path / name
    write_report(create_result(), MOVIE, output_path)
    first_content = output_path.read_bytes()
    write_report(create_result(), MOVIE + np.arange(47, dtype=np.uint8), output_path)
    assert output_path.read_bytes() != first_content
    output_path.write_text("user data")
    with pytest.raises(InputError, match="exists"):
        write_report(create_result(), MOVIE, output_path)
    assert output_path.read_text() == "user data"
    assert list(tmp_path.iterdir()) == [output_path]


@pytest.mark.parametrize(
    ("movie", "name", "truth", "message"),
    [
        (MOVIE, "report.pdf", None, "neither .html nor .mp4"),
        (MOVIE, "movie.mp4", "01_GT", "Omit `truth`"),
        (MOVIE, "report.html", "no-such-truth", "no-such-truth"),
        (MOVIE[:3], "report.html", None, "3 frames"),
    ],
)
def test_invalid_input_raises_error_without_writing_files(tmp_path, movie, name, truth, message):
    with pytest.raises(InputError, match=message):
        write_report(create_result(), movie, tmp_path / name, truth)
    assert not list(tmp_path.iterdir())
