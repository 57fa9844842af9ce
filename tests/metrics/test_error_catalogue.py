"""Tracking errors with analytically derived scores. `parse_lineage` defines the text notation."""

import numpy as np
import pytest

from ctc_tool.metrics import Error, Source, score
from tests.support.toy_lineages import parse_source

TWO_CELLS = "1111 2222"  # 8 objects and 6 links: AOGM_0 = 80 + 9 = 89.
DIVISION = "1122 ..33 2<1 3<1"  # 6 objects and 5 links: AOGM_0 = 60 + 7.5.
TWO_GENERATION_PARENTS = "2<1 3<1 4<2 5<2 6<3 7<3"

# Case name: (truth, result, expected error kinds, expected scores).
ERROR_CASES = {
    "relabelled": (TWO_CELLS, "7777 3333", "", {"SEG": 1, "TRA": 1, "CT": 1, "BC(0)": None}),
    "identity swap": (
        TWO_CELLS,
        "1122 2211",
        "ED ED EA EA",
        {"DET": 1, "TRA": 1 - 5 / 89, "LNK": 1 - 5 / 9, "CT": 0, "TF": 0.5, "BIO(1)": 0.25},
    ),
    "missed cell": (
        TWO_CELLS,
        "11.3 2222",
        "FN EA EA",
        {"SEG": 7 / 8, "DET": 7 / 8, "TRA": 1 - 13 / 89, "CT": 2 / 5, "TF": 3 / 4},
    ),
    "missed cell with gap link": (TWO_CELLS, "11.3 2222 3<1", "FN ED EA EA", {"TRA": 1 - 14 / 89}),
    "fragmented track": (TWO_CELLS, "1133 2222", "EA", {"LNK": 5 / 6, "OP_CTB": 1 - 0.75 / 89}),
    "parent link without division": (
        TWO_CELLS,
        "1133 2222 3<1",
        "EC",
        {"LNK": 8 / 9, "fp_div(0)": 0},
    ),
    "false positive": (
        TWO_CELLS,
        "1111 2222 .3..",
        "FP",
        {"SEG": 1, "DET": 79 / 80, "LNK": 1, "CT": 4 / 5, "OP_CSB": 159 / 160, "OP_CLB(1)": 0.95},
    ),
    "merge of two": (
        TWO_CELLS,
        "1111 2133",
        "NS EA EA EA EA",
        {"SEG": 7 / 8, "DET": 75 / 80, "TRA": 1 - 11 / 89, "CT": 0, "TF": 0.5},
    ),
    "merge of three": (
        "1 2 3",
        "1 1 1",
        "NS NS",
        {"SEG": 1 / 3, "DET": 2 / 3, "LNK": None, "TF": 0},
    ),
    "cost above AOGM_0": ("1", ". 2 3", "FN FP FP", {"DET": 0, "TRA": 0, "AOGM": 12}),
    "filled gap": ("11.2 2<1", "1111", "FP EA", {"TRA": 1 - 2.5 / 33, "BC(1)": None}),
    "missed division": (
        DIVISION,
        "1111 ..22",
        "EA EC",
        {"TRA": 1 - 2.5 / 67.5, "CT": 2 / 5, "TF": 1, "BC(3)": 0, "BIO(1)": 1.4 / 3},
    ),
    "false division": ("1111 ..22", DIVISION, "ED EC", {"BC(0)": None, "fp_div(0)": 1}),
    "late division": (
        DIVISION,
        "1112 ..13 2<1 3<1",
        "NS EA EA EA EA",
        {"BC(0)": 0, "BC(1)": 1, "TF": 2 / 3, "CCA": None},
    ),
    "early division": (
        DIVISION,
        "1222 .333 2<1 3<1",
        "FP EA EC EC",
        {"TRA": 1 - 4.5 / 67.5, "BC(0)": 0, "BC(1)": 1},
    ),
    "third daughter": (DIVISION, f"{DIVISION} ..44 4<1", "FP FP", {"LNK": 1, "BC(3)": 0}),
    "longer cycle": (
        f"122444 ...555 .33366 ....77 {TWO_GENERATION_PARENTS}",
        f"122244 ...255 .33366 ....77 {TWO_GENERATION_PARENTS}",
        "NS EA EA EA EA",
        {"CCA": 0.5, "BC(0)": 2 / 3, "BC(1)": 1, "CT": 8 / 14},
    ),
    "no complete cycle": (
        "124 ..5 .3. 2<1 3<1 4<2 5<2",
        "124 ..5 .3. 2<1 3<1",
        "EA EA",
        {"CCA": 0, "BC(0)": 2 / 3},
    ),
    # One result track spans two truth tracks: the official TF stops at the first fully covered one.
    "covered track has lower label": ("11222", "1111.", "FN ED EA", {"TF": 1}),
    "covered track has higher label": ("22111", "1111.", "FN ED EA", {"TF": 5 / 6}),
    "two candidates for one division": (
        "1112222 ...3333 2<1 3<1",
        "1123355 ...4466 3<1 4<1 5<2 6<2",
        "ED ED ED ED EA EA EA EA EA",
        {"BC(2)": 2 / 3, "tp_div(2)": 1, "fn_div(2)": 0},
    ),
}


@pytest.mark.parametrize("name", ERROR_CASES)
def test_error_case_has_expected_errors_and_scores(name):
    truth, result, expected_kinds, expected = ERROR_CASES[name]
    evaluation = score(parse_source(result), parse_source(truth))
    assert [error.kind for error in evaluation.errors] == expected_kinds.split()
    assert {key: evaluation.scores[key] for key in expected} == pytest.approx(expected)


def test_errors_contain_frames_and_labels():
    assert score(parse_source("77.3 3<7"), parse_source("1111")).errors == [
        Error("FN", 2, (1,)),
        Error("ED", 1, (7, 3), 3),
        Error("EA", 1, (1, 1), 2),
        Error("EA", 2, (1, 1), 3),
    ]


@pytest.mark.parametrize(
    ("result_row", "expected_seg"), [([5, 5, 0, 0, 0], 0), ([5, 5, 5, 0, 5], 3 / 5)]
)
def test_match_requires_strict_majority_overlap(result_row, expected_seg):
    result, truth = (Source.from_arrays(np.array([[row]])) for row in (result_row, [1, 1, 1, 1, 0]))
    assert score(result, truth).scores["SEG"] == expected_seg


def test_seg_averages_over_objects_not_frames():
    assert score(parse_source("1. 2. 3."), parse_source("11 2. 3.")).scores["SEG"] == 3 / 4


def test_ignoring_false_positives_changes_det_but_not_tra():
    scores = score(
        parse_source("1111 2222 .3.."), parse_source(TWO_CELLS), penalize_extra=False
    ).scores
    assert (scores["DET"], scores["TRA"]) == (1, 1 - 1 / 89)
