"""Accuracy on 20 real frames of DIC-C2DH-HeLa 01. Skipped without `$CTC_DATA`."""

import json
import os
import shutil
from pathlib import Path

import pytest

import ctc_tool
from ctc_tool.config.options import RunOptions
from ctc_tool.io.ctc.track_file import TrackLine, format_track_file, read_track_file
from ctc_tool.utils.resources import PROJECT_DIRECTORY
from ctc_tool.workflows.challenge import run_sequence

pytestmark = pytest.mark.slow

DATASET = "DIC-C2DH-HeLa"
# Trained on sequence 02 only.
FOLD_MODEL = PROJECT_DIRECTORY / "benchmarks" / "folds" / f"{DATASET}-02"
# Includes five frames with gold instance masks, and divisions.
FRAMES = range(21, 41)
FILE_PREFIXES = {"01": "t", "01_GT/SEG": "man_seg", "01_GT/TRA": "man_track"}


def crop_tracks(tracks):
    """Restrict track lines to `FRAMES`, with frame numbers starting at 0."""
    tracks = [track for track in tracks if track.begin <= FRAMES[-1] and track.end >= FRAMES[0]]
    labels = {track.label for track in tracks}
    return [
        TrackLine(
            track.label,
            max(track.begin, FRAMES[0]) - FRAMES[0],
            min(track.end, FRAMES[-1]) - FRAMES[0],
            track.parent if track.parent in labels else 0,
        )
        for track in tracks
    ]


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    """A copy of `FRAMES` of sequence 01 and of their gold truth, renumbered from 0."""
    source = Path(os.environ.get("CTC_DATA", ""), DATASET)
    if not (source / "01_GT").is_dir():
        pytest.skip(f"requires {DATASET} in $CTC_DATA")
    target = tmp_path_factory.mktemp("data") / DATASET
    for directory, prefix in FILE_PREFIXES.items():
        (target / directory).mkdir(parents=True)
        for index, t in enumerate(FRAMES):
            if (path := source / directory / f"{prefix}{t:03}.tif").exists():
                shutil.copyfile(path, target / directory / f"{prefix}{index:03}.tif")
    track_file = "01_GT/TRA/man_track.txt"
    tracks = crop_tracks(read_track_file(source / track_file))
    (target / track_file).write_text(format_track_file(tracks))
    return target


def test_fold_model_is_accurate_on_held_out_frames(dataset_directory, tmp_path):
    options = RunOptions(model=FOLD_MODEL, device="cpu")
    result = run_sequence(dataset_directory.parent, DATASET, "01", options, tmp_path)
    assert (result.metadata.frame_count, result.metadata.frames_seen_in_training) == (20, 0)
    scores = ctc_tool.score(tmp_path, dataset_directory / "01_GT").scores
    # Each minimum tolerates about two additional errors.
    assert scores["SEG"] > 0.85
    assert scores["DET"] > 0.988
    assert scores["LNK"] > 0.98
    assert scores["BC(1)"] > 0.65


def test_shipped_model_passes_official_scorer_and_reports_training_frames(
    dataset_directory, run_cli
):
    from ctc_metrics import evaluate_sequence

    truth_directory = dataset_directory / "01_GT"
    exit_code, _, stderr = run_cli("run", dataset_directory, "01", "--fast", "--out=result")
    assert exit_code == 0, stderr
    assert f"Model {DATASET}," in stderr
    measures = ["TRA", "LNK"]
    official_scores = evaluate_sequence("result", str(truth_directory), ["Valid", *measures], 1)
    assert official_scores["Valid"] == 1
    exit_code, stdout, stderr = run_cli("score", "result", truth_directory, "--json")
    assert exit_code == 0, stderr
    assert "trained on this sequence" in stderr
    for measure in measures:
        assert json.loads(stdout)[measure] == pytest.approx(official_scores[measure])
        assert official_scores[measure] > 0.95
