"""Each format rule, tested with an input that violates it."""

import numpy as np
import pytest

from ctc_tool.errors import InputError
from ctc_tool.io.images.labels import write_labels
from ctc_tool.metrics import check_result, validate
from tests.support.toy_lineages import parse_lineage, write_images, write_result

LABELS, TRACKS = parse_lineage("1122 ..33 2<1 3<1")


@pytest.fixture
def result(tmp_path):
    return write_result(tmp_path / "01_RES", LABELS, TRACKS)


def list_breaches(*arguments):
    return [(breach.rule, breach.label, breach.frame) for breach in validate(*arguments)]


@pytest.mark.parametrize(
    ("third_line", "expected"),
    [
        ("3 2 3 1", []),
        ("3 2 3 1\n3 2 3 1", [("duplicate", 3, 2)]),
        ("3 2 3 1\n0 1 1 0", [("label-range", 0, 1)]),
        ("3 3 2 1", [("reversed", 3, 3)]),
        ("3 1 3 0", [("absent", 3, 1)]),
        ("3 2 2 1", [("stray", 3, 3)]),
        ("3 1 2 0", [("absent", 3, 1), ("stray", 3, 3)]),
        (f"3 2 {10**17} 1", [("beyond-end", 3, 10**17), ("absent", 3, 4)]),
        ("", [("undeclared", 3, 2)]),
        ("3 2 3 9", [("parent-unknown", 3, 2)]),
        ("3 2 3 2", [("parent-overlap", 3, 2)]),
        ("3 2 3 3", [("parent-overlap", 3, 2)]),
        ("3 2 3", [("track-file", None, None)]),
    ],
)
def test_track_file_breaches_are_reported(third_line, expected, result):
    (result / "res_track.txt").write_text(f"1 0 1 0\n2 2 3 1\n{third_line}\n")
    assert list_breaches(result) == expected


def test_parent_must_end_before_first_frame_of_child(tmp_path):
    result = write_result(tmp_path, *parse_lineage("11. .22 2<1"))
    assert list_breaches(result) == [("parent-overlap", 2, 1)]


def test_gaps_single_children_and_three_way_divisions_are_valid(tmp_path):
    result = write_result(tmp_path, *parse_lineage("1.23 ...4 ...5 2<1 3<2 4<2 5<2"))
    assert list_breaches(result) == []


def test_breach_messages_contain_label_and_frame(tmp_path):
    result = write_result(tmp_path, *parse_lineage("1..1.1 .22... ....33 2<1 3<8"))
    assert list(map(str, validate(result))) == [
        "Label 1 is declared for frames 0-5, but is absent from frames 1-2, 4.",
        "Label 2 begins in frame 1, but its parent 1 lasts until frame 5.",
        "Label 3 begins in frame 4 with undeclared parent 8.",
    ]


@pytest.mark.parametrize(
    ("corrupt_mask", "expected"),
    [
        (lambda path: path.unlink(), [("mask-missing", None, 1)]),
        (lambda path: path.write_bytes(b"II"), [("unreadable", None, 1)]),
        (lambda path: path.rename(path.with_suffix(".tiff")), [("name", None, 1)]),
        (lambda path: path.rename(path.with_name("mask0001.tif")), [("name", None, 1)]),
        (lambda path: write_labels(path, np.zeros((5, 5), np.uint16)), [("shape", None, 1)]),
        (lambda path: write_labels(path, np.zeros((8, 6), np.int32)), [("pixel-type", None, 1)]),
    ],
)
def test_mask_file_breaches_are_reported(corrupt_mask, expected, tmp_path):
    result = write_result(tmp_path, *parse_lineage("1.2"))
    corrupt_mask(result / "mask001.tif")
    assert list_breaches(result) == expected


def test_labels_above_65535_are_reported(tmp_path):
    write_images(tmp_path, "mask", np.array([[[65535, 65536]]], np.uint32))
    (tmp_path / "res_track.txt").write_text("65535 0 0 0\n65536 0 0 0\n")
    assert list_breaches(tmp_path) == [("pixel-type", None, 0), ("label-range", 65536, 0)]


def test_track_file_is_required_unless_masks_only(result):
    (result / "res_track.txt").unlink()
    assert list_breaches(result) == [("track-file", None, None)]
    assert check_result(result, masks_only=True).breaches == []


@pytest.mark.parametrize(
    ("shape", "digit_count", "expected"),
    [
        ((4, 8, 6), 3, []),
        ((6, 8, 6), 3, [("mask-missing", None, 4)]),
        ((3, 8, 6), 3, [("mask-surplus", None, 3)]),
        ((4, 6, 8), 3, [("shape", None, 0)]),
        ((4, 8, 6), 4, [("name", None, 0)]),
    ],
)
def test_masks_are_validated_against_movie_layout(shape, digit_count, expected, result, tmp_path):
    write_images(tmp_path / "01", "t", np.zeros(shape, np.uint8), digit_count)
    assert list_breaches(result, tmp_path / "01") == expected


def test_empty_frames_produce_warning(tmp_path):
    report = check_result(write_result(tmp_path, *parse_lineage(".1..")))
    assert (report.breaches, report.empty_frames) == ([], [0, 2, 3])
    assert "frames 0, 2-3" in report.warnings[0]


def test_directory_without_masks_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="Pass a result directory"):
        validate(tmp_path)
