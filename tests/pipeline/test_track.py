"""The full pipeline on simulated movies that are not in the general model's training data."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile

import ctc_tool
from ctc_tool.core.lineage import count_divisions
from ctc_tool.metrics import Source, validate
from ctc_tool.models.registry import find_model
from ctc_tool.simulate import simulate, write_simulation
from tests.support.cli import run_cli_process
from tests.support.files import snapshot_files

SIMULATION = simulate(16, 160, 8, seed=7, cycle=16)
TRUTH = Source.from_arrays(SIMULATION.labels, SIMULATION.tracks)
UINT8_IMAGES = np.uint8(250 * (SIMULATION.images / SIMULATION.images.max()))


@pytest.fixture(scope="module")
def reference_result():
    """The result of `UINT8_IMAGES` without test-time flips, as a `Source` to score against."""
    result = ctc_tool.track(UINT8_IMAGES, fast=True)
    return Source.from_arrays(result.labels, result.tracks)


def add_hot_pixels(images):
    images = images.astype(np.uint16)
    images[:, 11::60, 23::60] = 65535
    return images


def apply_bleaching(images):
    return np.uint8(images * np.linspace(1, 0.5, len(images))[:, None, None])


@pytest.mark.slow
def test_default_method_segments_links_and_detects_divisions():
    result = ctc_tool.track(UINT8_IMAGES)
    scores = ctc_tool.score(result, TRUTH).scores
    assert scores["SEG"] > 0.93
    assert scores["TRA"] > 0.98
    assert scores["LNK"] > 0.97
    # One of the eight mothers elongates so much that her division is placed three frames early.
    assert scores["BC(1)"] > 0.85
    assert scores["BC(3)"] == 1
    assert all(0 < confidence <= 1 for *_, confidence in result.lineage.edges(data="confidence"))


def test_low_division_bias_suppresses_divisions(tmp_path):
    def count_divisions_with_bias(bias):
        parameter_file = tmp_path / "bias.toml"
        parameter_file.write_text(f"[tracking]\ndivision_bias = {bias}")
        result = ctc_tool.track(UINT8_IMAGES, SIMULATION.labels, parameters=parameter_file)
        return count_divisions(result.lineage)

    assert count_divisions_with_bias(-20) == 0 < count_divisions_with_bias(2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "min_scores"),
    [
        ("lux", {"DET": 0.96, "LNK": 0.95, "BC(1)": 0.85}),
        # The Siamese presets detect none of this movie's divisions, so they have no BC minimum.
        ("g-tas", {"DET": 0.91, "LNK": 0.79}),
        ("i-tas", {"DET": 0.91, "LNK": 0.79}),
        ("s-tas", {"DET": 0.96, "LNK": 0.87}),
    ],
    ids=["lux", "g-tas", "i-tas", "s-tas"],
)
def test_baseline_methods_detect_and_link_cells(method, min_scores):
    # The paper's marker threshold suits its binary markers, not the distance map of `general`.
    assignments = [f"segmentation.t_m={find_model('general').settings.segmentation.t_m}"]
    assignments *= method == "lux"
    result = ctc_tool.track(UINT8_IMAGES, method=method, diameter=24, fast=True, set=assignments)
    scores = ctc_tool.score(result, TRUTH).scores
    for measure, min_score in min_scores.items():
        assert scores[measure] > min_score, measure


@pytest.mark.slow
@pytest.mark.parametrize(
    ("diameter", "modality"), [(12, "fluorescence"), (30, "transmitted"), (70, "fluorescence")]
)
def test_diameter_estimate_matches_simulated_diameter(diameter, modality):
    simulation = simulate(3, 8 * diameter, 10, seed=8, diameter=diameter, look=modality)
    result = ctc_tool.track(simulation.images, fast=True)
    assert 0.8 < result.metadata.settings["dataset"]["diameter"] / diameter < 1.25


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transform", "min_score"),
    [
        pytest.param(lambda images: images * np.uint16(16), 0.999, id="12 bit"),
        pytest.param(lambda images: images + np.uint16(32768), 0.999, id="offset"),
        pytest.param(lambda images: np.float32(images) / 255, 0.999, id="float"),
        pytest.param(add_hot_pixels, 0.99, id="hot pixels"),
        pytest.param(apply_bleaching, 0.99, id="bleaching"),
    ],
)
def test_result_is_invariant_to_intensity_transform(reference_result, transform, min_score):
    result = ctc_tool.track(transform(UINT8_IMAGES), fast=True)
    scores = ctc_tool.score(result, reference_result).scores
    assert scores["TRA"] >= min_score
    assert scores["LNK"] >= min_score
    assert scores["BC(1)"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("value", [0, 90])
def test_tracks_continue_across_constant_frame(value):
    images = simulate(9, 160, 6, seed=9, cycle=500, speed=0.05).images.copy()
    images[4] = value
    result = ctc_tool.track(images)
    assert [(track.begin, track.end) for track in result.tracks] == [(0, 8)] * 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("images", "has_cells"),
    [
        (np.zeros((3, 64, 64), np.uint8), False),
        (simulate(5, 160, 0, seed=1).images, False),
        (np.random.default_rng(0).poisson(100, (5, 128, 128)), False),
        (UINT8_IMAGES[:1], True),
        (simulate(4, 47, 1, seed=1, diameter=16, speed=0).images[:, 7:40], True),
    ],
    ids=["black", "no cells", "noise", "one frame", "33x47"],
)
def test_degenerate_movie_produces_valid_result(images, has_cells, tmp_path):
    result = ctc_tool.track(images)
    assert bool(result.tracks) == has_cells
    ctc_tool.save(result, tmp_path)
    assert validate(tmp_path) == []


@pytest.mark.slow
def test_run_is_independent_of_process_worker_count_and_ground_truth(run_cli):
    dataset = Path("données + 細胞", "Fluo-N2DL-HeLa")
    write_simulation(simulate(6, 160, 8, seed=7, cycle=16), dataset)
    process = run_cli_process(
        "run", "fluo-n2dl-hela/", "1", "--workers=1", "--data", dataset.parent
    )
    assert (process.returncode, process.stdout) == (0, ""), process.stderr
    assert "Model Fluo-N2DL-HeLa, method default, device cpu" in process.stderr
    (dataset / "01_GT").rename("moved_truth")
    second = dataset / "second"
    exit_code, _, stderr = run_cli(
        "run", dataset.name, "01", "--workers=3", "--data", dataset.parent, "--out", second
    )
    assert exit_code == 0, stderr
    assert ctc_tool.load(second).tracks
    assert snapshot_files(second) == snapshot_files(dataset / "01_RES")


def test_run_records_relative_source_path_only_inside_dataset(run_cli, tmp_path):
    dataset = tmp_path / "data" / "cells"
    write_simulation(simulate(3, 64, 2), dataset)
    expected_paths = {dataset / "01_RES": "cells/01", tmp_path / "out": str(dataset / "01")}
    contents = []
    for directory, expected_path in expected_paths.items():
        arguments = "--masks", dataset / "01_ERR_SEG", "--out", directory
        assert run_cli("run", dataset, "01", *arguments)[0] == 0
        files = snapshot_files(directory)
        fields = json.loads(files.pop("run.json"))
        assert fields["source"].pop("path") == expected_path
        assert ctc_tool.load(directory).metadata.source.path == str(dataset / "01")
        del files["checksums.sha256"]
        contents.append((files, fields))
    assert contents[0] == contents[1]


def test_run_applies_dataset_calibration_and_field_of_interest(run_cli, fake_network):
    labels = np.zeros((3, 128, 128), np.uint8)
    labels[:, 2:18, 50:66], labels[:, 56:72, 56:72] = 1, 2
    sequence_directory = Path("Fluo-N2DL-HeLa", "01")
    sequence_directory.mkdir(parents=True)
    for t, frame in enumerate(labels):
        tifffile.imwrite(sequence_directory / f"t{t:03}.tif", np.uint8(200) * (frame > 0))
    assert run_cli("run", "Fluo-N2DL-HeLa", "01", "--diameter=18", "--fast")[0] == 0
    result = ctc_tool.load("Fluo-N2DL-HeLa/01_RES")
    assert (result.metadata.pixel_size, result.metadata.frame_interval) == (0.645, 30)
    # Object 1 lies within the dataset's 25 px border, which `run` applies and `track` does not.
    assert set(np.unique(labels[np.asarray(result.labels) > 0])) - {0} == {2}
    assert len(result.tracks) == 1
    assert len(ctc_tool.track(sequence_directory, diameter=18, fast=True).tracks) == 2


def test_run_preserves_input_masks(run_cli):
    write_simulation(SIMULATION, "DIC-C2DH-HeLa")
    exit_code, _, stderr = run_cli("run", "DIC-C2DH-HeLa", "01", "--masks=DIC-C2DH-HeLa/01_ERR_SEG")
    assert exit_code == 0, stderr
    scores = ctc_tool.score("DIC-C2DH-HeLa/01_RES", TRUTH).scores
    assert (scores["SEG"], scores["AOGM_FN"]) == (1, 0)


@pytest.mark.parametrize(
    ("option", "expected_text"),
    [
        ("--diameter=0", "diameter"),
        ("--pixel-size=-1", "pixel_size"),
        ("--method=luxx", "s-tas"),
        ("--model=x", "general"),
    ],
)
def test_invalid_option_is_rejected_without_output(run_cli, option, expected_text):
    write_simulation(simulate(2, 64, 2), "data")
    exit_code, _, stderr = run_cli("track", "data/01", "--out", "out", option)
    assert (exit_code, stderr.count("\n")) == (2, 1)
    assert expected_text in stderr
    assert not Path("out").exists()
