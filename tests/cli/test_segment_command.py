"""The `segment` command."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from imageio.v3 import imread, imwrite

import ctc_tool
from ctc_tool.core.mask import Mask
from ctc_tool.io.images.stills import open_labelled_stills
from ctc_tool.report.preview import CAPTION_HEIGHT, Panel, render_panel
from tests.support.discs import create_background_tracks, create_trajectory, render_discs
from tests.support.files import snapshot_directory

LABELS = render_discs(
    [*create_background_tracks(6), create_trajectory(range(6), (30, 30), (5, 5))], 6
)
IMAGES = np.uint8(200) * (LABELS > 0)
THRESHOLD = ("--method", "threshold")


@pytest.fixture
def stills(tmp_path):
    """Return a directory with three stills that have 1, 2 and 3 discs of different sizes."""
    directory = tmp_path / "stills"
    directory.mkdir()
    for count, name in enumerate(["a [1].tif", "control.png", "µ 10.tif"], 1):
        discs = [create_trajectory([0], (30, 30 + 50 * n), radius=6 * count) for n in range(count)]
        imwrite(directory / name, np.uint8(200) * (render_discs(discs, 1, (70, 60 * count))[0] > 0))
    return directory


def list_names(directory):
    return sorted(path.name for path in Path(directory).iterdir())


@pytest.mark.parametrize("selection", [[], ["--frames", "2:5", "--crop", "10:,:150"]])
def test_movie_masks_are_valid_and_can_be_tracked(run_cli, write_frames, fake_network, selection):
    movie = write_frames(IMAGES, start=1)
    assert run_cli("segment", movie, "--out", "masks", "--diameter", 16, *selection)[0] == 0
    assert run_cli("validate", "masks", "--masks-only")[0] == 0
    assert run_cli("track", movie, "--masks", "masks", "--out", "result", *selection)[0] == 0
    result, frame_count = ctc_tool.load("result"), 3 if selection else 6
    assert [(track.begin, track.end) for track in result.tracks] == [(0, frame_count - 1)] * 5
    assert result.labels[0][(30, 40) if selection else (30, 30)]


def test_stills_are_named_after_their_images(run_cli, stills):
    code, _, stderr = run_cli("segment", stills, "--out", "masks", *THRESHOLD)
    assert (code, "as 3 unrelated stills" in stderr) == (0, True)
    pairs = open_labelled_stills(stills, "masks")
    assert [(still.name, masks[0].max()) for still, masks in pairs] == [
        ("a [1]", 1),
        ("control", 2),
        ("µ 10", 3),
    ]
    records = json.loads(Path("masks/stills.json").read_text())["images"]
    assert [record["diameter"] for record in records] == pytest.approx([12, 24, 36], 0.2)


def test_failed_stills_do_not_lose_the_others(run_cli, stills):
    (stills / "broken.tif").write_bytes(b"II*\0")
    tifffile.imwrite(stills / "nan.tif", np.full((9, 9), np.nan))
    code, _, stderr = run_cli("segment", stills, "--out", "masks", "--preview", "p.png", *THRESHOLD)
    assert code == 1
    assert all(text in stderr for text in ("broken: failed", "nan: failed", "2 of 5 stills failed"))
    assert list_names("masks") == [
        "a [1]_masks.tif",
        "control_masks.tif",
        "stills.json",
        "µ 10_masks.tif",
    ]
    assert Path("p.png").exists()


def test_nothing_is_written_if_every_still_fails(run_cli, stills):
    code, _, stderr = run_cli("segment", stills, "--out", "masks", "--z", 0, *THRESHOLD)
    assert (code, "has no z axis" in stderr, Path("masks").exists()) == (2, True, False)


def test_rerun_replaces_only_its_own_files(run_cli, stills, write_frames):
    movie = write_frames(IMAGES)
    movie_names = ["checksums.sha256", "mask000.tif", "mask001.tif", "run.json"]
    run_cli("segment", movie, "--out", "masks", *THRESHOLD)
    Path("masks/mine_masks.tif").write_text("mine")
    for source, names in [
        (movie, movie_names),
        (stills, ["a [1]_masks.tif", "control_masks.tif", "stills.json"]),
        (stills / "control.png", ["control_masks.tif", "stills.json"]),
        (movie, movie_names),
    ]:
        assert run_cli("segment", source, "--out", "masks", "--frames", ":2", *THRESHOLD)[0] == 0
        assert list_names("masks") == sorted([*names, "mine_masks.tif"])


@pytest.mark.parametrize("command", ["segment", "track"])
@pytest.mark.parametrize("is_movie", [False, True])
def test_edited_masks_are_not_replaced(run_cli, stills, write_frames, command, is_movie):
    movie = write_frames(IMAGES)
    run_cli("segment", movie if is_movie else stills, "--out", "masks", *THRESHOLD)
    path = next(Path("masks").glob("*.tif"))
    tifffile.imwrite(path, 2 * tifffile.imread(path))
    expected = snapshot_directory(Path("masks"))
    assert run_cli(command, movie, "--out", "masks", *THRESHOLD)[0] == 2
    assert snapshot_directory(Path("masks")) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        ["--out", "stills"],
        ["--out", "result"],
        ["--out", "masks", "--preview", "stills/control.png"],
        ["--out", "masks", "--preview", "preview.jpg"],
        ["--out", "masks", "--set", "filter.min_area=0.5"],
    ],
)
def test_invalid_output_changes_nothing(run_cli, stills, tmp_path, arguments):
    ctc_tool.save(ctc_tool.link(LABELS), "result")
    expected = snapshot_directory(tmp_path)
    assert run_cli("segment", stills, *arguments, *THRESHOLD)[0] == 2
    assert snapshot_directory(tmp_path) == expected


@pytest.mark.parametrize("removed_names", [[], ["control.png", "µ 10.tif"]])
def test_preview_beside_the_stills_is_replaced_and_is_no_input(run_cli, stills, removed_names):
    for name in removed_names:
        (stills / name).unlink()
    for _ in range(2):
        arguments = "--out", "masks", "--preview", stills / "preview.png"
        assert run_cli("segment", stills, *arguments, *THRESHOLD)[0] == 0
        assert len(list_names("masks")) == 4 - len(removed_names)
    assert np.ptp(imread(stills / "preview.png"), axis=2).any()


@pytest.mark.parametrize("depth", [(), (3,)])
def test_preview_outlines_the_masks(depth):
    image, mask = np.zeros((*depth, 320, 320)), np.ones((*depth, 50, 50), bool)
    panel = Panel("名\n", image, [Mask.from_pixels(mask, (0, 100, 200)[-image.ndim :])], 30)
    pixels = np.asarray(render_panel(panel))[CAPTION_HEIGHT:]
    expected = np.zeros((640, 640), bool)
    expected[200:300, 400:500], expected[201:299, 401:499] = True, False
    np.testing.assert_array_equal(np.ptp(pixels, axis=2) > 0, expected)
    assert np.ptp(np.nonzero(pixels.min(2) == 255), axis=1) == pytest.approx([60, 60], abs=1)


def test_ignored_option_is_reported(run_cli, stills):
    _, _, stderr = run_cli("segment", stills, "--out", "masks", "--target", "nuclei", *THRESHOLD)
    assert stderr.count("--target has no effect, because segmentation.detector is threshold") == 1
