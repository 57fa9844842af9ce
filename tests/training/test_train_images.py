"""Short fine-tuning runs on users' own images."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import ctc_tool
from ctc_tool.metrics.matching import match_images
from ctc_tool.models.linker_model import serialize_linker
from ctc_tool.models.manifest import (
    LINKER_FILE,
    NETWORK_LITERT_FILE,
    NETWORK_WEIGHTS_FILE,
    write_manifest,
)
from ctc_tool.models.mlp import Classifier
from ctc_tool.models.registry import find_model
from ctc_tool.simulate import simulate
from ctc_tool.training.model_settings import update_section
from ctc_tool.training.validation import SegmentationScore

pytestmark = pytest.mark.slow

SMALL_MODEL = Path(__file__).parents[1] / "released/model-3"
SMALL_BATCHES = ["training.crop=48", "training.batch=4"]
REPORT_PATTERN = re.compile(r"SEG on (.*) \(\d+ cells\): ([\d.]+) before, ([\d.]+) after")


@pytest.fixture(scope="module")
def movie():
    return simulate(14, 128, 8, seed=13, diameter=16)


@pytest.fixture(scope="module")
def extended_parent(tmp_path_factory):
    """`SMALL_MODEL` with all optional inputs and outputs, and a classifier that reads `mother`."""
    from ctc_tool.models.networks import build_network
    from ctc_tool.training.export import save_litert, save_weights
    from ctc_tool.training.parent_network import load_parent_network

    directory = shutil.copytree(SMALL_MODEL, tmp_path_factory.mktemp("models") / "extended")
    model = find_model(SMALL_MODEL)
    outputs = ("foreground", "marker", "contact", "size_match", "mother", "daughter", "log_size")
    settings = update_section(model.settings, "network", outputs=outputs)
    weights = list(model.load_arrays(NETWORK_WEIGHTS_FILE).values())
    network = load_parent_network(weights, model.settings.network, settings.network)
    kernel, *weights = network.get_weights()
    # An untrained output must not claim that there is no contact between any two cells.
    weights[-1][outputs.index("contact") :: len(outputs)] = 0
    settings = update_section(settings, "network", log_input=True, target_input=True)
    network = build_network(settings.network)
    network.set_weights([np.pad(kernel, [(0, 0), (0, 0), (0, 2), (0, 0)]), *weights])
    save_weights(network, directory / NETWORK_WEIGHTS_FILE)
    save_litert(network, directory / NETWORK_LITERT_FILE)
    names, limits, hidden_weights, output_weights = astuple(model.load_linker()["hypothesis"])
    classifier = Classifier(
        ("mother_output", *names),
        np.column_stack([[-6, 6], limits]),
        np.pad(hidden_weights, [(1, 0), (0, 0)]),
        output_weights,
    )
    linker_model = model.load_linker() | {"hypothesis": classifier}
    np.savez(directory / LINKER_FILE, **serialize_linker(linker_model))
    write_manifest(directory, settings, [])
    return directory


def erode_labels(labels):
    """Return labels that outline a smaller structure than the parent segments."""
    return labels * (ndimage.minimum_filter(labels, (1, 5, 5)) == labels)


def compute_seg(model_directory, images, labels):
    predictions = ctc_tool.segment(images, model=model_directory)
    return np.concatenate(
        [match.jaccard for match in map(match_images, labels, predictions)]
    ).mean()


def test_fine_tuning_reports_seg_of_delivered_model_and_remembers_target(
    extended_parent, tmp_path, run_cli
):
    stills = [simulate(1, size, 8, seed=size, diameter=16) for size in (112, 120, 128, 136)]
    (tmp_path / "stills").mkdir()
    for index, still in enumerate(stills):
        tifffile.imwrite(tmp_path / f"stills/{index}.tif", still.images[0])
        tifffile.imwrite(tmp_path / f"stills/{index}_masks.tif", erode_labels(still.labels)[0])
    assignments = [f"--set={value}" for value in (*SMALL_BATCHES, "training.steps=60")]
    exit_code, stdout, stderr = run_cli(
        *("train", "--images", tmp_path / "stills", "--out", "model"),
        *("--from", extended_parent, "--target", "nuclei", *assignments),
    )
    assert exit_code == 0, stderr
    subject, before, after = REPORT_PATTERN.match(stdout).groups()
    assert subject == "1 held-out image"
    assert float(after) > float(before) + 0.15
    model = find_model(tmp_path / "model")
    assert model.settings.network.outputs == ("foreground", "marker", "contact")
    assert stdout.strip() in (model.directory / "README.md").read_text()
    assert not any(bytes(tmp_path) in path.read_bytes() for path in model.directory.iterdir())
    results = [ctc_tool.track(still.images, model=model.directory) for still in stills]
    assert results[0].metadata.settings["segmentation"]["target"] == "nuclei"
    assert [result.metadata.frames_seen_in_training for result in results] == [1, 1, 0, 1]
    seg = compute_seg(model.directory, stills[2].images, erode_labels(stills[2].labels))
    assert seg == pytest.approx(float(after), abs=0.001)


def test_parent_network_is_kept_if_training_lowers_seg(movie, tmp_path, monkeypatch, caplog):
    from ctc_tool.training.fit import TrainingHistory

    def erase_weights(network, *_):
        network.weights[-2].assign(0 * network.weights[-2])
        return TrainingHistory()

    monkeypatch.setattr("ctc_tool.training.network_training.fit_network", erase_weights)
    directory = ctc_tool.train(
        images=movie.images[0],
        masks=movie.labels[0],
        out=tmp_path / "model",
        base_model=SMALL_MODEL,
    )
    assert REPORT_PATTERN.search(caplog.text)[1] == "1 held-out image strip"
    assert "keeps the network of its parent, model-3" in caplog.text
    model, parent = find_model(directory), find_model(SMALL_MODEL)
    for name in (NETWORK_WEIGHTS_FILE, NETWORK_LITERT_FILE):
        assert model.manifest.checksums[name] == parent.manifest.checksums[name]
    assert model.settings.segmentation == parent.settings.segmentation
    assert compute_seg(directory, movie.images[:2], movie.labels[:2]) > 0.8


@pytest.mark.parametrize(("method", "expected"), [("default", "general"), ("lux", None)])
def test_default_parent_is_general_except_for_paper_methods(
    movie, tmp_path, monkeypatch, method, expected
):
    parents = []
    monkeypatch.setattr(
        "ctc_tool.training.stages.run_training_stages",
        lambda _, parent, *__: parents.append(parent),
    )
    ctc_tool.train(images=movie.images[0], masks=movie.labels[0], out=tmp_path, method=method)
    assert [parent and parent.name for parent in parents] == [expected]


@pytest.mark.parametrize(
    ("seg", "false_positive_count", "is_worse"),
    [(0.81, 10, False), (0.79, 10, True), (0.79, 0, False), (0.7, 0, True), (0.82, 40, True)],
)
def test_false_positives_count_in_comparison_with_parent(seg, false_positive_count, is_worse):
    score = SegmentationScore(seg, 50, false_positive_count)
    assert score.is_worse_than(SegmentationScore(0.8, 50, 10)) == is_worse


@pytest.mark.parametrize("broken_linker", ["parent", "fitted", None])
def test_linker_is_fitted_on_held_out_hypotheses_and_replaces_only_a_worse_parent(
    movie, extended_parent, tmp_path, monkeypatch, broken_linker
):
    linkers, examples = (
        dict.fromkeys(("parent", "fitted"), find_model(extended_parent).load_linker()),
        [],
    )
    if broken_linker:
        linkers[broken_linker] = linkers["parent"] | {"link": Classifier.from_linear({}, -15)}
    if broken_linker == "fitted":
        linkers["parent"] = linkers["parent"] | {"division": Classifier.from_linear({}, -15)}

    def record_examples(movies, _, hypothesis_classifier):
        examples.extend(movies)
        return linkers["fitted"] | {"hypothesis": hypothesis_classifier}

    masks = ctc_tool.track(movie.images, movie.labels)
    monkeypatch.setattr("ctc_tool.training.trackers.fit_linker", record_examples)
    monkeypatch.setattr("ctc_tool.training.trackers.create_mask_examples", lambda *_: [])
    with monkeypatch.context() as patch:
        patch.setattr("ctc_tool.models.model.Model.load_linker", lambda _: linkers["parent"])
        settings = ["training.steps=0", "training.simulated_movies=1"]
        directory = ctc_tool.train(
            images=movie.images, masks=masks, out=tmp_path, base_model=extended_parent, set=settings
        )
    model = find_model(directory)
    assert {"mother", "daughter"} <= set(model.settings.network.outputs)
    assert model.load_linker()["link"].feature_names
    if broken_linker:
        original, augmented = examples
        assert original.detections.frame_count == 3
        cell_count = sum(len(np.unique(labels)) - 1 for labels in movie.labels[6:9])
        assert np.sum(original.identity > 0) == cell_count
        assert augmented.detections.shape != original.detections.shape
    else:
        assert not examples


def test_training_on_jax_needs_no_tensorflow_and_learns_from_volumes(tmp_path):
    volumes = simulate(4, 64, 6, seed=2, diameter=16, slices=16, anisotropy=2)
    np.savez(tmp_path / "data.npz", images=volumes.images, masks=volumes.labels)
    settings = [*SMALL_BATCHES, "training.steps=40", "dataset.pixel_size=1", "dataset.z_spacing=2"]
    script = (
        "import sys; sys.modules['tensorflow'] = None; import numpy, ctc_tool;"
        "data = numpy.load('data.npz');"
        "ctc_tool.train(**data, out='model', base_model=sys.argv[1], set=sys.argv[2:])"
    )
    environment = os.environ | {
        "KERAS_BACKEND": "jax",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",  # Compilation takes longer than these few steps.
        "PYTHONPATH": str(SMALL_MODEL.parents[2]),
    }
    command = [sys.executable, "-c", script, SMALL_MODEL, *settings]
    subprocess.run(command, check=True, cwd=tmp_path, env=environment)
    subject, before, after = REPORT_PATTERN.search(
        (tmp_path / "model/README.md").read_text()
    ).groups()
    assert subject.endswith("held-out slices")
    assert float(after) > float(before)
    labels = ctc_tool.segment(
        volumes.images[:1], model=tmp_path / "model", pixel_size=1, z_spacing=2
    )
    assert match_images(volumes.labels[0], labels[0]).jaccard.mean() > 0.7
