"""The decision between a movie and unrelated stills."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from ctc_tool.config.options import InputOptions
from ctc_tool.errors import InputError
from ctc_tool.io.images.movie import Movie
from ctc_tool.io.images.segmentation_input import open_segmentation_input

GENERATOR = np.random.default_rng(0)
TEXTURES = ndimage.gaussian_filter(GENERATOR.normal(0, 150, (7, 96, 128)), (0, 3, 3))
UNRELATED = np.uint8(128 + TEXTURES[:6])
MOVIE = np.array([np.roll(UNRELATED[0], 2 * t, 1) for t in range(6)])


def classify_source(source, stills=None, **options):
    """Return "movie", or the names of the stills."""
    opened = open_segmentation_input(source, InputOptions(**options), stills)
    return "movie" if isinstance(opened, Movie) else [still.name for still in opened]


@pytest.mark.parametrize("has_masks", [False, True])
@pytest.mark.parametrize(
    ("images", "is_movie"),
    {
        "unrelated": (UNRELATED, False),
        "two unrelated": (UNRELATED[:2], False),
        "unrelated with shared dirt": (np.uint8(128 + TEXTURES[:6] + 2 * TEXTURES[6]), False),
        "two short series": ([*MOVIE[:2], *MOVIE[:2, ::-1]], False),
        "unequal sizes": ([*MOVIE[:5], MOVIE[5, :50]], False),
        "moving": (MOVIE, True),
        "static": (MOVIE[[0, 0, 0]], True),
        "one blank frame": (MOVIE * np.uint8([1, 1, 1, 0, 1, 1])[:, None, None], True),
    }.values(),
)
def test_numbered_files_are_a_movie_only_with_continuity(write_frames, images, is_movie, has_masks):
    directory = write_frames(images, "{:04}.tif", start=1)
    if has_masks:
        write_frames([image // 150 for image in images], "{:04}_masks.tif", start=1)
    names = [f"{number + 1:04}" for number in range(len(images))]
    assert classify_source(directory) == ("movie" if is_movie else names)


@pytest.mark.parametrize("name", ["t{:03}.tif", "frame_{}.png", "img_{:09}_Default_000.tif"])
def test_time_tag_declares_a_movie(write_frames, caplog, name):
    directory = write_frames(UNRELATED, name)
    assert classify_source(directory) == "movie"
    assert "set `stills=True`" in caplog.text
    assert len(classify_source(directory, stills=True)) == 6


def test_movie_with_missing_frame_is_rejected(write_frames):
    directory = write_frames(MOVIE)
    (directory / "t002.tif").unlink()
    with pytest.raises(InputError, match=r"missing frame 2.*`stills=True`"):
        classify_source(directory)


def test_wells_at_one_time_point_are_stills(write_frames):
    assert classify_source(write_frames(MOVIE[:2], "well{}_t0.tif")) == ["well0_t0", "well1_t0"]


@pytest.mark.parametrize(
    ("suffixes", "channel"), [(("ch00", "ch01"), 1), (("DAPI", "GFP"), "gfp"), (("w1A", "w2B"), 2)]
)
def test_channel_selects_among_the_files_of_stills(write_frames, suffixes, channel):
    for suffix in suffixes:
        directory = write_frames([UNRELATED[0], UNRELATED[1, :50]], f"img{{}}_{suffix}.tif")
    assert classify_source(directory, channel=channel) == [f"img{n}_{suffix}" for n in (0, 1)]
    with pytest.raises(InputError, match="No file name has the channel 7"):
        classify_source(directory, channel=7)


def test_decision_can_be_overridden(write_frames, caplog):
    assert classify_source(write_frames(UNRELATED, "{}.tif"), stills=False) == "movie"
    assert classify_source(MOVIE[:2], stills=True) == ["image_000", "image_001"]
    assert not caplog.messages


def test_frames_select_stills_in_natural_order(write_frames, caplog):
    directory = write_frames(UNRELATED, "{}.tif", start=7)
    write_frames(UNRELATED[:1], "control.tif")
    assert classify_source(directory, frames="2:") == ["9", "10", "11", "12", "control"]
    assert not caplog.messages
    with pytest.raises(InputError, match="none of the 7 stills"):
        classify_source(directory, frames="7:")


def test_single_image_is_a_still_and_a_stack_is_a_movie(tmp_path, caplog):
    tifffile.imwrite(tmp_path / "a.ome.tif", MOVIE[0])
    tifffile.imwrite(tmp_path / "b.tif", MOVIE)
    assert classify_source(tmp_path / "a.ome.tif") == ["a"]
    assert classify_source(tmp_path / "b.tif") == "movie"
    assert classify_source(tmp_path / "b.tif", frames="0:1") == "movie"
    assert not caplog.messages
