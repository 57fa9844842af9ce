"""The `score` and `validate` commands."""

import csv
import json
from pathlib import Path

import pytest

from ctc_tool.core.run_metadata import RunMetadata
from tests.support.cli import run_cli_process
from tests.support.toy_lineages import parse_lineage, write_result, write_truth


@pytest.fixture
def run_command(run_cli):
    """Return a command runner. In dataset A, result 01 has errors and result 02 is exact."""
    for sequence, diagram in (("01", "11.2 3..."), ("02", "1111")):
        write_result(Path("A", f"{sequence}_RES"), *parse_lineage(diagram))
        write_truth(Path("A", f"{sequence}_GT"), *parse_lineage("1111"))

    return lambda line: run_cli(*line.split())


@pytest.mark.parametrize("arguments", ["A/01_RES A/01_GT", "A/01_RES", "A 01 3", "A 1"])
def test_json_output_is_single_object(arguments, run_command):
    exit_code, stdout, stderr = run_command(f"score {arguments} --json")
    scores = json.loads(stdout)
    assert (exit_code, stderr, scores["DET"], scores["AOGM_FN"], scores["BC(1)"]) == (
        0,
        "",
        0.725,
        1,
        None,
    )
    assert not list(Path("A").rglob("*_log.txt"))


def test_table_output_lists_scores(run_command):
    rows = [
        line.split()[:2] for line in run_command("score A/01_RES --ignore-extra")[1].splitlines()
    ]
    assert all(row in rows for row in (["DET", "0.750000"], ["CCA", "-"], ["EA", "2"]))


def test_logs_match_official_format(run_command):
    assert run_command("score A 01 3 --logs")[0] == 0
    assert Path("A/01_RES/TRA_log.txt").read_text().splitlines() == [
        "----------Splitting Operations (Penalty=5)----------",
        "----------False Negative Vertices (Penalty=10)----------",
        "T=2 GT_label=1",
        "----------False Positive Vertices (Penalty=1)----------",
        "T=0 Label=3",
        "----------Redundant Edges To Be Deleted (Penalty=1)----------",
        "----------Edges To Be Added (Penalty=1.5)----------",
        "[T=1 GT_label=1] -> [T=2 GT_label=1]",
        "[T=2 GT_label=1] -> [T=3 GT_label=1]",
        "----------Edges with Wrong Semantics (Penalty=1)----------",
        "=" * 81,
        "TRA measure: 0.685393",
    ]
    assert "T=2 Z=0----------\nGT_label=1 J=0\n" in Path("A/01_RES/SEG_log.txt").read_text()
    assert Path("A/01_RES/DET_log.txt").read_text().endswith("\nDET measure: 0.725000\n")


def test_score_warns_about_frames_in_training_data(run_command):
    metadata = RunMetadata(shape=(8, 6), frame_count=4, frames_seen_in_training=4)
    Path("A/02_RES/run.json").write_text(metadata.model_dump_json())
    _, stdout, stderr = run_command("score A/02_RES --json")
    assert json.loads(stdout)["TRA"] == 1
    assert "trained on this sequence" in stderr
    assert "fit, not accuracy" in stderr


def test_directory_of_datasets_is_scored_with_means(run_command):
    write_result(Path("=1+1/01_RES-GT"), *parse_lineage("1111"))
    write_truth(Path("=1+1/01_GT"), *parse_lineage("1111"))
    write_result(Path("unannotated/01_RES"), *parse_lineage("1"))
    exit_code, stdout, stderr = run_command("score . --json --csv scores.csv")
    assert (exit_code, json.loads(stdout)["A"]["mean"]["SEG"]) == (0, 0.875)
    assert "Skipping unannotated/01_RES" in stderr
    rows = csv.DictReader(Path("scores.csv").read_text().splitlines())
    assert [(row["dataset"], row["sequence"], row["SEG"], row["CCA"]) for row in rows] == [
        ("'=1+1-GT", "01", "1.0", ""),
        ("'=1+1-GT", "mean", "1.0", ""),
        ("A", "01", "0.75", ""),
        ("A", "02", "1.0", ""),
        ("A", "mean", "0.875", ""),
    ]
    last_row = run_command("score A --csv scores.csv")[1].splitlines()[-1]
    assert last_row.split()[:3] == ["A", "mean", "0.875000"]


def test_results_and_truths_can_be_in_separate_trees(run_command):
    write_result(Path("results/A/01_RES"), *parse_lineage("1111"))
    assert json.loads(run_command("score results . --json")[1])["A"]["01"]["TRA"] == 1
    exit_code, _, stderr = run_command("score results")
    assert exit_code == 2
    assert "second argument" in stderr


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("A/01_GT A/01_RES", "swapped"),
        ("A 03 3", "03_RES is not a directory"),
        ("nowhere", "truth cannot be found"),
        ("A --csv A/01_RES/res_track.txt", "not an earlier output of this kind. Give --csv"),
        ("A --csv nowhere/scores.csv", "nowhere is not a directory. Give --csv"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, expected_message, run_command):
    exit_code, stdout, stderr = run_command(f"score {arguments}")
    assert (exit_code, stdout) == (2, "")
    assert expected_message in stderr


def test_validate_reports_violations_and_warnings(run_command):
    assert run_command("validate A/02_RES") == (0, "A/02_RES is valid.\n", "")
    Path("A/01_RES/res_track.txt").write_text("1 0 1 0\n2 3 3 0\n")
    exit_code, stdout, stderr = run_command("validate A/01_RES")
    assert (exit_code, stdout.splitlines()[0]) == (
        1,
        "Label 3 occurs in frame 0, but is not declared.",
    )
    assert "Warning: There is no object in frame 2" in stderr
    assert run_command("validate A/01_RES --masks-only")[0] == 0


@pytest.mark.parametrize("arguments", ["score A --logs --csv scores.csv", "validate A/01_RES"])
@pytest.mark.slow
def test_scoring_commands_avoid_slow_imports(arguments, run_command):
    process = run_cli_process(
        *arguments.split(), python_arguments=["-X", "importtime", "-m", "ctc_tool"]
    )
    assert process.returncode == 0
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "numpy" in imported_modules
    assert not imported_modules & {
        "tensorflow",
        "keras",
        "scipy",
        "networkx",
        "cv2",
        "ctc_tool.core.run_metadata",
    }
