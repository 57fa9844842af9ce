"""Agreement with the official programs' logs, and with py-ctcmetrics."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ctc_tool.io.ctc.layout import find_numbered_files
from ctc_tool.io.ctc.track_file import read_track_file
from ctc_tool.io.images.labels import read_labels
from ctc_tool.metrics import score
from ctc_tool.metrics.logs import write_logs
from tests.support.damaged_lineages import SyntheticLineage, corrupt_lineage, create_random_lineage
from tests.support.toy_lineages import write_result, write_truth

# Recorded from py-ctcmetrics 1.3.3, which takes minutes to score this result.
PSC_CTCMETRICS_SCORES = {
    "LNK": 0.33921808,
    "CT": 0.00029735,
    "TF": 0.29514356,
    "BC(0)": 0,
    "BC(1)": 0.00684697,
    "BC(2)": 0.02191030,
    "BC(3)": 0.02875727,
    "CCA": 0.10254407,
    "BIO(1)": 0.10120799,
}


def require_real_data(name):
    """Return the path of `name` in $CTC_DATA, or skip the test."""
    if "CTC_DATA" not in os.environ or not Path(os.environ["CTC_DATA"], name).exists():
        pytest.skip(f"$CTC_DATA has no {name}")
    return Path(os.environ["CTC_DATA"], name)


def compute_confusion_matrix(truth, result):
    """Vectorized equivalent of scikit-learn's `confusion_matrix` for non-negative integers."""
    labels = np.flatnonzero(np.bincount(np.concatenate([truth, result])))
    pair_indices = np.searchsorted(labels, truth) * len(labels) + np.searchsorted(labels, result)
    return np.bincount(pair_indices, minlength=len(labels) ** 2).reshape(len(labels), -1)


def assert_scores_match_ctcmetrics(result, truth, include_seg=True):
    from ctc_metrics import evaluate_sequence

    names = ["DET", "TRA", "LNK", "CT", "TF", "BC", "CCA", *["SEG"] * include_seg]
    # scikit-learn loops over the pixels in Python, which is most of py-ctcmetrics's run time.
    with mock.patch("ctc_metrics.utils.representations.confusion_matrix", compute_confusion_matrix):
        expected = evaluate_sequence(str(result), str(truth), names, threads=1)
    del expected["BC"]  # A placeholder: the values are BC(0) to BC(3).
    scores = score(result, truth).scores
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "official_scores", "ctcmetrics_scores"),
    [
        ("testing_dataset/01", {"SEG": 0.232874}, {}),
        ("testing_dataset/03", {"DET": 0.688, "TRA": 0.62298}, {}),
        ("psc/01", {"SEG": 0.502177, "DET": 0.78439, "TRA": 0.726467}, PSC_CTCMETRICS_SCORES),
    ],
)
def test_scores_and_logs_match_official_output(name, official_scores, ctcmetrics_scores, tmp_path):
    result = require_real_data(f"scored/{name}_RES")
    evaluation = score(result, require_real_data(f"scored/{name}_GT"))
    expected = official_scores | ctcmetrics_scores
    assert {key: evaluation.scores[key] for key in expected} == pytest.approx(expected, abs=5e-7)
    logs = write_logs(evaluation, tmp_path)
    assert [log.name for log in logs] == [f"{measure}_log.txt" for measure in official_scores]
    assert [log.name for log in logs if log.read_text() != (result / log.name).read_text()] == []


@pytest.mark.slow
def test_det_without_false_positive_cost_matches_official_value():
    dataset = require_real_data("scored/testing_dataset")
    scores = score(dataset / "03_RES", dataset / "03_GT", penalize_extra=False).scores
    assert scores["DET"] == pytest.approx(0.7)


@pytest.mark.slow
def test_scores_match_ctcmetrics_on_official_sample():
    dataset = require_real_data("scored/testing_dataset")
    assert_scores_match_ctcmetrics(dataset / "03_RES", dataset / "03_GT", include_seg=False)


@pytest.mark.slow
def test_scores_match_ctcmetrics_on_corrupted_silver_truth(tmp_path):
    dataset, frame_count, rng = require_real_data("DIC-C2DH-HeLa"), 30, np.random.default_rng(0)

    def read_label_stack(directory, prefix):
        paths = find_numbered_files(dataset / directory, prefix)
        return np.array([read_labels(paths[t]) for t in range(frame_count)])

    silver_masks = read_label_stack("01_ST/SEG", "man_seg")
    tracks = [
        track._replace(end=min(track.end, frame_count - 1))
        for track in read_track_file(dataset / "01_GT/TRA/man_track.txt")
        if track.begin < frame_count
    ]
    truth = write_truth(tmp_path / "GT", read_label_stack("01_GT/TRA", "man_track"), tracks)
    for path in (truth / "SEG").iterdir():
        path.unlink()
    for t, path in find_numbered_files(dataset / "01_GT/SEG", "man_seg").items():
        if t < frame_count:
            (truth / "SEG" / path.name).symlink_to(path)

    predecessors, last_nodes = {}, {}
    for t in range(frame_count):
        for label, begin, end, parent in tracks:
            if begin <= t <= end and label in silver_masks[t]:
                predecessors[t, label] = last_nodes.get(label) or last_nodes.get(parent)
                last_nodes[label] = (t, label)
    corrupted = corrupt_lineage(SyntheticLineage(predecessors), silver_masks, rng, 25)
    result = write_result(tmp_path / "RES", *corrupted.render_labels(silver_masks, rng))
    assert_scores_match_ctcmetrics(result, truth)


@pytest.mark.filterwarnings("ignore:Empty frame")
@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(seed=st.integers(0, 2**32), attempt_count=st.integers(0, 25), is_3d=st.booleans())
def test_scores_match_ctcmetrics_on_corrupted_random_lineages(seed, attempt_count, is_3d):
    rng, frame_count, region_count = np.random.default_rng(seed), 8, 10
    regions = np.tile(np.arange(region_count + 1)[:, None], (frame_count, 1, 8))
    # Pixel noise, so that some result objects cover exactly half of a truth object, or less.
    noisy_regions = np.where(rng.random(regions.shape) < 0.1, np.roll(regions, 1, axis=1), regions)
    noisy_regions[rng.random(regions.shape) < 0.1] = 0
    noisy_regions[..., 0] = regions[..., 0]
    lineage = create_random_lineage(rng, frame_count, region_count)
    assume(any(lineage.predecessors.values()))  # py-ctcmetrics divides by the number of links.
    truth = lineage.render_labels(regions, rng)
    corrupted = corrupt_lineage(lineage, noisy_regions, rng, attempt_count)
    result = corrupted.render_labels(noisy_regions, rng)
    if is_3d:
        truth, result = ((np.stack([labels] * 2, 1), tracks) for labels, tracks in (truth, result))
    with tempfile.TemporaryDirectory() as directory:
        assert_scores_match_ctcmetrics(
            write_result(Path(directory, "RES"), *result),
            write_truth(Path(directory, "GT"), *truth),
        )
