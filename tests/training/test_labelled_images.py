"""The forms of users' training data, and the part of it that is held out."""

import numpy as np
import pytest
import tifffile
from imageio.v3 import imwrite

import ctc_tool
from ctc_tool.errors import InputError
from ctc_tool.io.labelled_images import LabelledImages, open_labelled_images
from ctc_tool.simulate import simulate
from ctc_tool.training.held_out import hold_out_block, hold_out_user_data
from ctc_tool.training.sources import TrainingSequence
from ctc_tool.training.trackers import load_tracked_movies
from ctc_tool.training.training_data import prepare_training_data
from ctc_tool.utils.hashing import fingerprint_frame

ANNOTATED = [2, 5]


@pytest.fixture(scope="module")
def movie():
    return simulate(12, 128, 6, seed=13, diameter=16)


def open_data(*arguments, **options):
    return open_labelled_images(LabelledImages(*arguments, **options))


def wrap_sequences(sequences):
    return [TrainingSequence(sequence, 16, 0, False) for sequence in sequences]


def write_stack(path, frames, axes="TYX"):
    tifffile.imwrite(path, frames, imagej=True, metadata={"axes": axes})
    return path


def write_files(directory, pattern, frames, numbers):
    directory.mkdir(exist_ok=True)
    for number in numbers:
        imwrite(directory / pattern.format(number), frames[number])
    return directory


def write_stills(directory, sizes, diameters=None):
    directory.mkdir()
    stills = [
        simulate(1, size, 5, seed=index, diameter=diameter)
        for index, (size, diameter) in enumerate(
            zip(sizes, diameters or [14] * len(sizes), strict=True)
        )
    ]
    for index, still in enumerate(stills):
        tifffile.imwrite(directory / f"{index:03}.tif", still.images[0])
        tifffile.imwrite(directory / f"{index:03}_masks.tif", still.labels[0])
    return stills


@pytest.mark.parametrize("image_form", ["array", "stack", "directory"])
@pytest.mark.parametrize(
    "mask_form", ["array", "stack with empty pages", "short stack", "selected pages", "files"]
)
def test_masks_are_paired_with_their_frames(movie, tmp_path, image_form, mask_form):
    sparse_labels = movie.labels * np.isin(np.arange(12), ANNOTATED)[:, None, None]
    images = {
        "array": lambda: movie.images,
        "stack": lambda: write_stack(tmp_path / "movie.tif", movie.images),
        "directory": lambda: write_files(
            tmp_path / "frames", "t{:03}.tif", movie.images, range(12)
        ),
    }[image_form]()
    masks, frames = {
        "array": lambda: (sparse_labels, None),
        "stack with empty pages": lambda: (write_stack(tmp_path / "a.tif", sparse_labels), None),
        "short stack": lambda: (write_stack(tmp_path / "a.tif", movie.labels[[5, 2]]), "5,2"),
        "selected pages": lambda: (write_stack(tmp_path / "a.tif", movie.labels), "2,5:6"),
        "files": lambda: (write_files(tmp_path / "a", "mask{}.png", movie.labels, ANNOTATED), None),
    }[mask_form]()
    (sequence,) = open_data(images, masks, frames=frames)
    assert np.array_equal(list(sequence.movie), movie.images)
    assert sequence.segmented_frames == ANNOTATED
    assert np.array_equal(list(map(sequence.read_gold_masks, ANNOTATED)), movie.labels[ANNOTATED])
    assert "/" not in sequence.name


def test_short_mask_stack_without_frame_list_is_rejected(movie):
    with pytest.raises(InputError, match=r"2 label images, but .* 12 frames.*`frames`"):
        open_data(movie.images, movie.labels[:2])


def test_channel_is_selected_and_mask_file_is_found_beside_movie(movie, tmp_path):
    path = write_stack(tmp_path / "x.tif", np.stack([movie.images[::-1], movie.images], 1), "TCYX")
    write_stack(tmp_path / "x_masks.tif", movie.labels)
    (sequence,) = open_data(path, channel=1)
    assert np.array_equal(sequence.movie[2], movie.images[2])
    assert np.array_equal(sequence.read_gold_masks(2), movie.labels[2])


def test_nonconsecutive_frames_are_not_each_others_context(movie, tmp_path):
    images = write_files(tmp_path / "images", "t{:03}.tif", movie.images, [0, 10])
    masks = write_files(tmp_path / "masks", "man_seg{:03}.tif", movie.labels, [10])
    (sequence,) = open_data(images, masks)
    (t,) = sequence.segmented_frames
    assert np.array_equal(sequence.movie[t], movie.images[10])
    assert not sequence.movie[t - 1].any()


def test_frames_with_mask_files_beside_them_are_a_movie(movie, tmp_path):
    write_files(tmp_path, "t{:03}.tif", movie.images, range(12))
    write_files(tmp_path, "t{:03}_masks.tif", movie.labels, ANNOTATED)
    (sequence,) = open_data(tmp_path)
    assert (len(sequence.movie), sequence.segmented_frames) == (12, ANNOTATED)


@pytest.mark.parametrize("sizes", [[96] * 4, [96, 64, 80, 96]], ids=["one size", "several sizes"])
def test_numbered_unrelated_images_are_stills(tmp_path, sizes):
    stills = write_stills(tmp_path / "stills", sizes)
    for masks in (None, tmp_path / "stills", tmp_path / "stills/*_masks.tif"):
        sequences = open_data(tmp_path / "stills", masks)
        for sequence, still in zip(sequences, stills, strict=True):
            assert np.array_equal(list(sequence.movie), still.images)
            assert np.array_equal(sequence.read_gold_masks(0), still.labels[0])
    assert len(open_data(tmp_path / "stills", frames="1:3")) == 2


@pytest.mark.parametrize(
    ("diameters", "is_single_scale"), [([13, 14, 16], True), ([8, 14, 30], False)]
)
def test_stills_of_mixed_scales_have_their_own_diameters(tmp_path, diameters, is_single_scale):
    write_stills(tmp_path / "stills", [160] * 3, diameters)
    data = prepare_training_data([open_data(tmp_path / "stills")], True, "default", None, None)
    assert len({source.diameter for source in data.sources}) == (1 if is_single_scale else 3)
    assert (data.settings.dataset.diameter is not None) == is_single_scale


@pytest.fixture
def result_with_gap(movie, tmp_path):
    """The directory of a result, and the true mask of the cell that it interpolates in frame 2."""
    path, labels = write_stack(tmp_path / "movie.tif", movie.images), movie.labels.copy()
    label = next(line.label for line in movie.tracks if line.begin == 0 and line.end > 4)
    labels[2][labels[2] == label] = 0
    result = ctc_tool.track(path, labels)
    (node,) = (node for node, restored in result.lineage.nodes(data="restored") if restored)
    ctc_tool.save(result, tmp_path / "result")
    return tmp_path / "result", result.lineage.nodes[node]["mask"]


def test_result_gives_lineage_and_its_interpolated_masks_have_no_weight(movie, result_with_gap):
    directory, mask = result_with_gap
    (sequence,) = open_data(masks=directory)
    assert np.array_equal(sequence.movie[2], movie.images[2])
    assert sum(bool(line.parent) for line in sequence.tracks) == 4
    annotation = wrap_sequences([sequence])[0].build_annotation(2)
    assert not annotation.instance_masks[mask.box][mask.pixels].any()
    assert not annotation.loss_weight[mask.box][mask.pixels].any()
    assert annotation.is_fully_labelled
    assert annotation.loss_weight.mean() > 0.9


def test_frame_list_limits_masks_and_lineage_of_result(result_with_gap):
    sequences = open_data(masks=result_with_gap[0], frames="0,5:9")
    assert sequences[0].labelled_frames == [0, 5, 6, 7, 8]
    (tracked_movie,) = load_tracked_movies(sequences)
    assert len(tracked_movie.frames) == 4


def test_result_with_painted_cell_gives_masks_without_lineage(movie, result_with_gap, caplog):
    path = result_with_gap[0] / "mask000.tif"
    labels = tifffile.imread(path)
    labels[:5, :5] = 999
    tifffile.imwrite(path, labels)
    (sequence,) = open_data(movie.images, path.parent)
    assert sequence.tracks is None
    assert np.array_equal(sequence.read_gold_masks(0), labels)
    assert "without its lineage" in caplog.text


def test_result_with_pending_edit_is_rejected(result_with_gap):
    directory, _ = result_with_gap
    (directory / "edits.jsonl").write_text('{"action": "delete", "cell": [0, 1, 1]}\n')
    with pytest.raises(InputError, match=r"1 edit\(s\) that its masks do not contain"):
        open_data(masks=directory)


def test_result_of_another_movie_is_rejected(movie, result_with_gap):
    with pytest.raises(InputError, match="other pixel values"):
        open_data(movie.images[::-1], result_with_gap[0])


def test_ground_truth_directory_gives_masks_and_lineage(dataset):
    (sequence,) = open_data(dataset / "01", dataset / "01_GT")
    assert sequence.segmented_frames == [*range(8)]
    assert sequence.tracks


def test_held_out_frames_are_contiguous_and_unknown_to_parent(movie):
    sources = wrap_sequences(open_data(movie.images, movie.labels))
    assert hold_out_user_data(sources, ())[0].held_out_frames == (5, 6, 7)
    fingerprints = set(map(fingerprint_frame, movie.images[:8]))
    assert hold_out_user_data(sources, fingerprints)[0].held_out_frames == (9, 10)


def test_single_image_is_split_into_training_part_and_held_out_strip():
    still = simulate(1, 160, 20, seed=1, diameter=14)
    image, labels = still.images[0, :120], still.labels[0, :120]
    training, strip = hold_out_user_data(wrap_sequences(open_data(image, labels)), ())
    assert (training.held_out_frames, strip.held_out_frames) == ((), (0,))
    sequences = training.sequence, strip.sequence
    assert np.array_equal(np.hstack([sequence.movie[0] for sequence in sequences]), image)
    assert np.array_equal(
        np.hstack([sequence.read_gold_masks(0) for sequence in sequences]), labels
    )
    assert (
        0.15 < np.count_nonzero(strip.sequence.read_gold_masks(0)) / np.count_nonzero(labels) < 0.4
    )


def test_only_gold_frame_of_tracked_sequence_stays_in_training(dataset):
    (sequence,) = open_data(dataset / "01", dataset / "01_GT")
    for t in (0, 1, 2, 3, 5, 6, 7):
        del sequence.gold[t]
    assert hold_out_block(wrap_sequences([sequence])[0]).held_out_frames == (3,)


def test_constant_padding_has_no_weight(movie):
    padding = (0, 0), (0, 0), (0, 30)
    sequences = open_data(np.pad(movie.images, padding), np.pad(movie.labels, padding))
    loss_weight = wrap_sequences(sequences)[0].build_annotation(0).loss_weight
    assert loss_weight[:, :128].all()
    assert not loss_weight[:, 128:].any()
