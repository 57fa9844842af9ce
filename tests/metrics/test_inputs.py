"""Scoring of results and ground truths in every supported form, and rejection of invalid ones."""

import shutil

import numpy as np
import pytest

from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.images.labels import write_labels
from ctc_tool.io.results import load_result
from ctc_tool.metrics import Error, Source, score, validate
from tests.support.toy_lineages import (
    parse_lineage,
    parse_source,
    write_images,
    write_result,
    write_truth,
)

PARENT_LINKS = "2<1 3<1 4<2 5<2"
TRUTH = f"12244 ...55 .3333 {PARENT_LINKS}"
RESULT = f"12224 ...25 .33.6 {PARENT_LINKS}"
EXPECTED_SCORES = score(parse_source(RESULT), parse_source(TRUTH)).scores
NORMALIZED_MEASURES = [
    name for name in EXPECTED_SCORES if not name.startswith("AOGM") and "div" not in name
]


@pytest.fixture
def truth(tmp_path):
    return write_truth(tmp_path / "01_GT", *parse_lineage(TRUTH))


@pytest.fixture
def result(tmp_path):
    return write_result(tmp_path / "01_RES", *parse_lineage(RESULT))


def test_directory_and_in_memory_inputs_have_equal_scores(result, truth):
    assert None not in EXPECTED_SCORES.values()
    assert score(result, truth).scores == EXPECTED_SCORES
    assert score(load_result(result), str(truth)).scores == EXPECTED_SCORES


def test_errors_use_original_labels_of_loaded_result(tmp_path):
    result = load_result(write_result(tmp_path, *parse_lineage("99 .7")))
    assert score(result, parse_source("11")).errors == [Error("FP", 1, (7,))]


@pytest.mark.parametrize(
    ("dtype", "offset"),
    [
        ("uint8", 0),
        ("int32", 0),
        ("float32", 0),
        ("uint16", 65535 - 6),
        ("uint32", 2**32 - 7),
        ("int64", 2**60 // 10),
    ],
)
def test_scores_are_independent_of_dtype_and_label_range(dtype, offset, tmp_path):
    def parse_with_label_offset(text):
        labels, tracks = parse_lineage(text)
        labels = np.where(labels > 0, labels.astype(np.int64) + offset, 0).astype(dtype)
        return labels, [
            track._replace(
                label=track.label + offset, parent=track.parent and track.parent + offset
            )
            for track in tracks
        ]

    result = write_result(tmp_path / "RES", *parse_with_label_offset(RESULT))
    truth = write_truth(tmp_path / "GT", *parse_with_label_offset(TRUTH))
    assert score(result, truth).scores == EXPECTED_SCORES


@pytest.mark.parametrize("digit_count", [1, 4, 6])
def test_scores_are_independent_of_file_name_digit_count(digit_count, truth, tmp_path):
    result = write_result(tmp_path / "RES", *parse_lineage(RESULT), digit_count)
    assert score(result, truth).scores == EXPECTED_SCORES


def test_unrelated_files_are_ignored(result, truth):
    for name in (".DS_Store", "._mask000.tif", "Thumbs.db", "mask_overview.tif"):
        (result / name).write_text("no image")
    (result / "run.json").write_text("[1]")
    assert score(result, truth).scores == EXPECTED_SCORES
    assert validate(result) == []


def test_masks_without_background_are_matched():
    result, truth = (Source.from_arrays(np.array([[row]])) for row in ([7, 7, 7, 9], [1, 1, 2, 2]))
    scores = score(result, truth).scores
    assert (scores["SEG"], scores["AOGM_FN"], scores["AOGM_FP"]) == (1 / 3, 1, 1)


def test_3d_seg_uses_per_slice_annotations(tmp_path):
    volumes = [
        (np.stack([labels] * 3, 1), tracks)
        for labels, tracks in map(parse_lineage, (RESULT, TRUTH))
    ]
    result, truth = write_result(tmp_path / "RES", *volumes[0]), tmp_path / "GT"
    assert score(result, write_truth(truth, *volumes[1])).scores == EXPECTED_SCORES

    shutil.rmtree(truth / "SEG")
    (truth / "SEG").mkdir()
    volume = volumes[0][0][1]
    volume[2, :, 3] = 0
    write_labels(result / "mask001.tif", volume)
    for z in (0, 2):
        write_labels(truth / "SEG" / f"man_seg_001_{z:03}.tif", volume[0])
    assert score(result, truth).scores["SEG"] == (1 + 3 / 4) / 2
    assert score(truth, truth).scores["SEG"] == 1

    write_labels(truth / "SEG" / "man_seg_001_003.tif", volume[0])
    with pytest.raises(InputError, match=r"annotates slice 3, but .*mask001\.tif has only 3"):
        score(result, truth)


@pytest.mark.parametrize("lineage_text", [".1111", "11.22", "1111.", "11..."])
def test_empty_frames_are_valid_and_scored(lineage_text, tmp_path):
    result = write_result(tmp_path / "RES", *parse_lineage(lineage_text))
    assert validate(result) == []
    assert score(result, parse_source("11111")).scores["AOGM_FN"] == lineage_text.count(".")
    assert score(result, parse_source(lineage_text)).scores["TRA"] == 1


def test_empty_result_is_valid_and_scores_zero(truth, tmp_path):
    result = write_result(tmp_path / "RES", *parse_lineage("....."))
    assert validate(result) == []
    scores = score(result, truth).scores
    assert {scores[name] for name in NORMALIZED_MEASURES} == {0}


def test_all_measures_are_undefined_for_empty_truth():
    scores = score(parse_source("11"), parse_source("..")).scores
    assert {scores[name] for name in NORMALIZED_MEASURES} == {None}


def test_missing_marker_file_equals_empty_frame(tmp_path):
    truth = write_truth(tmp_path / "GT", *parse_lineage("1.2 2<1"))
    (truth / "TRA" / "man_track001.tif").unlink()
    evaluation = score(parse_source("111"), truth)
    assert evaluation.scores == score(parse_source("111"), parse_source("1.2 2<1")).scores
    assert "no markers for frame 1" in evaluation.notes[0]


@pytest.mark.parametrize(
    ("removed_path", "defined_measures"),
    [
        ("01_GT/TRA", {"SEG"}),
        ("01_GT/SEG", {*NORMALIZED_MEASURES} - {"SEG", "OP_CSB", "OP_CTB"}),
        ("01_GT/TRA/man_track.txt", {"SEG", "DET", "OP_CSB"}),
        ("01_RES/res_track.txt", {"SEG", "DET", "OP_CSB"}),
    ],
)
def test_measures_are_none_when_their_input_is_missing(
    removed_path, defined_measures, result, truth, tmp_path
):
    (tmp_path / removed_path).rename(tmp_path / "removed")
    scores = score(result, truth).scores
    expected = {
        name: EXPECTED_SCORES[name] if name in defined_measures else None
        for name in NORMALIZED_MEASURES
    }
    assert {name: scores[name] for name in NORMALIZED_MEASURES} == expected


@pytest.mark.parametrize("subdirectory", ["", "TRA"])
def test_truth_scores_one_against_itself(subdirectory, truth):
    labels, _ = parse_lineage(TRUTH)
    labels[..., 1:] = 0  # Markers are smaller than instance masks.
    write_images(truth / "TRA", "man_track", labels)
    scores = score(truth / subdirectory, truth).scores
    assert {scores[name] for name in NORMALIZED_MEASURES} == {1}


def test_tra_or_seg_subdirectory_resolves_to_truth_directory(result, truth):
    assert score(result, truth / "TRA").scores == EXPECTED_SCORES
    assert score(result, truth / "SEG").scores == EXPECTED_SCORES


@pytest.mark.parametrize(
    ("result_path", "truth_path", "message"),
    [
        ("01_GT", "01_RES", "swapped"),
        ("01_GT/TRA", "01_RES", "swapped"),
        ("01_RES", "01_RES", "Pass a ground-truth directory"),
        (".", "01_GT", "Pass a result directory"),
        ("02_RES", "01_GT", "02_RES is not a directory"),
    ],
)
def test_wrong_directories_raise_input_error(
    result_path, truth_path, message, result, truth, tmp_path
):
    with pytest.raises(InputError, match=message):
        score(tmp_path / result_path, tmp_path / truth_path)


@pytest.mark.parametrize(
    ("corrupt_mask", "message"),
    [
        (lambda path: path.unlink(), "no mask for frame 2"),
        (lambda path: path.write_bytes(b""), r"mask002\.tif is empty"),
        (lambda path: write_labels(path, np.ones((5, 5), np.uint16)), r"mask002\.tif is 5x5"),
        (lambda path: write_labels(path, np.full((8, 6), 0.5)), r"mask002\.tif holds"),
        (lambda path: shutil.copy(path, path.with_name("mask0002.tif")), "both frame 2"),
    ],
)
def test_invalid_masks_raise_input_error(corrupt_mask, message, result, truth):
    corrupt_mask(result / "mask002.tif")
    with pytest.raises(InputError, match=message):
        score(result, truth)


def test_invalid_track_files_raise_errors(result, truth):
    (result / "res_track.txt").write_text("1 0 4 0\n")
    with pytest.raises(CtcToolError, match=r"01_RES are not valid\. Label 1") as error_info:
        score(result, truth)
    assert error_info.value.exit_code == 1
    (truth / "TRA" / "man_track.txt").write_text("")
    with pytest.raises(InputError, match="01_GT do not match its markers"):
        score(result, truth)
