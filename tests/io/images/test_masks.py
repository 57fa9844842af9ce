"""Reading of user-supplied masks, and their pairing with frames."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from ctc_tool.errors import InputError
from ctc_tool.io.images.labels import read_labels, write_labels
from ctc_tool.io.images.masks import open_masks
from ctc_tool.io.images.movie import open_movie


@pytest.fixture
def labels():
    """Return 11 label images; frames 0, 5 and 10 are empty.

    Label 1 has two connected components. Label 2 appears in frame 7.
    """
    labels = np.zeros((11, 33, 47), np.uint16)
    for t in (1, 2, 3, 4, 6, 7, 8, 9):
        labels[t, 2:5, t : t + 3] = labels[t, 8:10, :3] = 1
        labels[t, 20:25, t : t + 4] = 2 * (t > 6)
    return labels


def assert_labels_equal(masks, expected):
    actual = np.array(list(masks))
    assert actual.dtype.kind in "iu"
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("dtype", "factor"), [("u1", 100), ("i4", 70_000), ("u4", 2 * 10**9), ("f4", 70_000), ("f8", 1)]
)
def test_sparse_labels_are_preserved_for_every_dtype(labels, write_frames, dtype, factor):
    labels = labels.astype(dtype) * factor
    directory = write_frames(labels, "mask{:03}.tif")
    assert_labels_equal(open_masks(directory), labels)
    assert_labels_equal([read_labels(directory / "mask007.tif")], labels[7:8])


@pytest.mark.parametrize("value", [-1, 0.5, np.nan])
def test_negative_fractional_and_nan_labels_are_rejected(labels, write_frames, value):
    labels = labels.astype(np.float32)
    labels[9, 0, 0] = value
    with pytest.raises(InputError, match=r"t009\.tif .*NaN"):
        list(open_masks(write_frames(labels)))


def test_directory_glob_stack_and_array_give_equal_masks(frames, labels, write_frames, tmp_path):
    directory = write_frames(frames, start=1)
    write_frames(labels, "t{:03}_cp_masks.png", start=1)
    tifffile.imwrite(tmp_path / "masks.tif", labels)
    for source in (directory, f"{directory}/*_cp_masks.png", tmp_path / "masks.tif", labels):
        for movie in (open_movie(directory), open_movie(frames), None):
            assert_labels_equal(open_masks(source, movie), labels)


@pytest.mark.parametrize("depth", [2, 3, 4, 5])
@pytest.mark.parametrize("frame_count", [1, 2])
def test_3d_masks_keep_their_depth_axis(labels, tmp_path, depth, frame_count):
    volumes = np.stack([labels[7 : 7 + frame_count]] * depth, 1)
    for t, volume in enumerate(volumes):
        write_labels(tmp_path / f"mask{t:03}.tif", volume)
    assert_labels_equal(open_masks(tmp_path, open_movie(volumes)), volumes)


def test_palette_png_indices_are_labels(labels, tmp_path):
    image = Image.fromarray(labels[7].astype(np.uint8))
    image.putpalette([0, 0, 0, 255, 0, 0, 0, 200, 90])
    image.save(tmp_path / "t0.png")
    assert_labels_equal(open_masks(tmp_path), labels[7:8])


@pytest.mark.parametrize("value", [True, np.uint8(1), np.uint8(255), 1.0])
def test_binary_masks_become_connected_components(labels, write_frames, value):
    binary = (labels > 0) * value
    for source in (binary, write_frames(binary)):
        assert [mask.max() for mask in open_masks(source)] == [0, 2, 2, 2, 2, 0, 2, 3, 3, 3, 0]


def test_binary_detection_considers_all_frames(labels):
    assert open_masks(labels)[1].max() == 1


@pytest.mark.parametrize(
    ("frame_slice", "start", "expected_message"),
    [
        (slice(0, 8), 0, "no mask for frame 8-10 of"),
        (slice(2, None), 2, "no mask for frame 0-1 of"),
        (slice(None), 1, "no mask for frame 0 and a mask but no image for frame 11"),
    ],
)
def test_masks_are_paired_by_frame_number(
    frames, labels, write_frames, frame_slice, start, expected_message
):
    movie = open_movie(write_frames(frames))
    with pytest.raises(InputError, match=expected_message):
        open_masks(write_frames(labels[frame_slice], "mask{:03}.tif", start, "masks"), movie)


def test_gap_in_mask_numbers_is_rejected(labels, write_frames):
    directory = write_frames(labels, "mask{:03}.tif")
    (directory / "mask004.tif").unlink()
    with pytest.raises(InputError, match="missing frame 4"):
        open_masks(directory)


def test_mask_stack_with_mismatched_length_or_shape_is_rejected(frames, labels):
    with pytest.raises(InputError, match="no mask for frame 10"):
        open_masks(labels[:-1], open_movie(frames))
    with pytest.raises(InputError, match=r"is 30x47.* are 33x47"):
        open_masks(labels[:, :30], open_movie(frames))


def test_masks_use_position_and_channel_of_movie(frames, labels, write_frames):
    for factor, stem in enumerate(
        ["pos1_t{}_ch0", "pos1_t{}_ch1", "pos2_t{}_ch0", "pos2_t{}_ch1"], 1
    ):
        write_frames(frames, f"{stem}.tif")
        directory = write_frames(labels * factor, f"{stem}_cp_masks.tif")
    assert_labels_equal(open_masks(directory, open_movie(directory, 1, "2")), labels * 4)


def test_rgb_masks_are_rejected(labels):
    with pytest.raises(InputError, match="several channels or colours"):
        open_masks(np.stack([labels, labels * 2, labels * 3], -1)[1:4])


def test_cellpose_pickles_are_rejected_without_fallback_to_images(frames, write_frames):
    directory = write_frames(frames)
    (directory / "t000_seg.npy").write_bytes(b"a pickle")
    for source in (directory, f"{directory}/*_seg.npy"):
        with pytest.raises(InputError, match=r"t000_seg\.npy .*pickle.*--save_tif"):
            open_masks(source)
