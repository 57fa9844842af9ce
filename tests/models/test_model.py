import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import ctc_tool
from ctc_tool.errors import InputError
from ctc_tool.metrics import Source
from ctc_tool.models.linker_model import serialize_linker
from ctc_tool.models.manifest import LINKER_FILE, MANIFEST_FILE, NETWORK_LITERT_FILE, write_manifest
from ctc_tool.models.mlp import Classifier
from ctc_tool.models.registry import find_model
from ctc_tool.simulate import simulate
from ctc_tool.utils.resources import WEIGHTS_DIRECTORY

RELEASED_MODELS = Path(__file__).parents[1] / "released"


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(WEIGHTS_DIRECTORY / "general", tmp_path / "model")


def test_default_model_is_dataset_specific_if_shipped_else_general():
    assert find_model(None, "DIC-C2DH-HeLa").name == "DIC-C2DH-HeLa"
    assert find_model(None, "Fluo-C2DL-MSC").name == find_model(None).name == "general"


def test_unknown_model_name_error_lists_shipped_models():
    with pytest.raises(InputError, match="PhC-C2DL-PSC, general"):
        find_model("generl")


def test_shipped_models_pass_verification_and_total_under_30_megabytes():
    assert all(
        find_model(directory).manifest.trained_on for directory in WEIGHTS_DIRECTORY.iterdir()
    )
    assert sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.glob("*/*")) < 30e6


@pytest.mark.parametrize("name", [NETWORK_LITERT_FILE, LINKER_FILE, MANIFEST_FILE])
def test_truncated_file_is_rejected(model_directory, name):
    (model_directory / name).write_bytes((model_directory / name).read_bytes()[:-100])
    with pytest.raises(InputError, match=name):
        find_model(model_directory)


def test_newer_format_version_is_rejected(model_directory):
    (model_directory / MANIFEST_FILE).write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        find_model(model_directory)


@pytest.mark.parametrize("content", [b"", b"neither a network nor arrays"])
@pytest.mark.parametrize("name", [NETWORK_LITERT_FILE, LINKER_FILE])
def test_invalid_file_with_matching_checksum_is_rejected(model_directory, name, content):
    manifest, labels = find_model(model_directory).manifest, np.ones((2, 32, 32), np.uint8)
    (model_directory / name).write_bytes(content)
    write_manifest(model_directory, manifest.settings, manifest.trained_on)
    with pytest.raises(InputError, match=f"{name} .*Use another model"):
        ctc_tool.track(labels, labels if name == LINKER_FILE else None, model=model_directory)


def test_pickled_objects_are_never_loaded(model_directory):
    manifest = find_model(model_directory).manifest
    np.savez(model_directory / LINKER_FILE, np.array([{"not": "an array"}], object))
    write_manifest(model_directory, manifest.settings, manifest.trained_on)
    with pytest.raises(InputError, match="pickled objects"):
        find_model(model_directory).load_arrays(LINKER_FILE)


@pytest.mark.parametrize("removed_key_pattern", ["gap.hidden", "cell.", "."])
def test_linker_file_with_missing_arrays_is_rejected(model_directory, removed_key_pattern):
    model, labels = find_model(model_directory), np.ones((2, 32, 32), np.uint8)
    arrays = {
        key: array
        for key, array in serialize_linker(model.load_linker()).items()
        if removed_key_pattern not in key
    }
    np.savez(model_directory / LINKER_FILE, **arrays)
    write_manifest(model_directory, model.settings, model.manifest.trained_on)
    with pytest.raises(InputError, match="lacks the array"):
        ctc_tool.track(labels, labels, model=model_directory)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "method", "expected_scores"),
    [
        (1, "default", (0.955, 1, 1, 1)),
        (1, "s-tas", (0.726, 0.787, 0.567, 0)),
        (2, "default", (0.952, 1, 1, 1)),
        (2, "s-tas", (0.724, 0.792, 0.547, 0)),
        (3, "default", (0.958, 1, 1, 1)),
        (3, "s-tas", (0.878, 0.927, 0.907, 0)),
    ],
)
def test_released_model_reproduces_its_scores(version, method, expected_scores):
    """SEG and TRA are from the release that trained the model; LNK and BC(1) are from 0.3.0."""
    model = RELEASED_MODELS / f"model-{version}"
    movie = simulate(8, 128, 6, seed=13, diameter=16)
    assert find_model(model).manifest.format_version == version
    result = ctc_tool.track(movie.images, model=model, method=method)
    scores = ctc_tool.score(result, Source.from_arrays(movie.labels, movie.tracks)).scores
    actual_scores = [scores[name] for name in ("SEG", "TRA", "LNK", "BC(1)")]
    assert actual_scores == pytest.approx(expected_scores, abs=0.01)


def save_in_current_format(model, directory, linker_model):
    shutil.copytree(model.directory, directory)
    np.savez(directory / LINKER_FILE, **serialize_linker(linker_model))
    write_manifest(directory, model.settings, model.manifest.trained_on)
    return find_model(directory)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_released_format_migrates_to_the_names_that_the_current_format_stores(version, tmp_path):
    released = find_model(RELEASED_MODELS / f"model-{version}")
    current = save_in_current_format(released, tmp_path / "model", released.load_linker())
    manifest = json.loads((current.directory / MANIFEST_FILE).read_bytes())
    assert manifest["format_version"] == 4
    outputs = manifest["network_outputs"][NETWORK_LITERT_FILE]
    assert [output["name"] for output in outputs] == ["foreground", "marker"]
    assert current.manifest.network_outputs == released.manifest.network_outputs
    assert current.load_arrays(LINKER_FILE)["pair.features"][0] == "distance"
    for kind, classifier in released.load_linker().items():
        assert current.load_linker()[kind].feature_names == classifier.feature_names
        assert len(set(classifier.feature_names)) == len(classifier.hidden_weights) - 1


def test_classifier_selects_features_by_name():
    feature_range = np.array([[-9, -9], [9, 9]])
    classifier = Classifier(("a", "b"), feature_range, np.array([[1], [10], [0]]), np.array([1, 0]))
    features = {"new": np.array([7.0]), "b": np.array([1.0]), "a": np.array([2.0])}
    assert classifier.predict_logits(features).tolist() == [12]
    del features["a"]
    with pytest.raises(InputError, match="feature 'a'"):
        classifier.predict_logits(features)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["foreground", "size"], "no output 'marker'"),
        (["foreground", "marker", "size"], "declares 3"),
    ],
)
def test_manifest_with_wrong_network_outputs_is_rejected(names, message, tmp_path):
    released = find_model(RELEASED_MODELS / "model-3")
    path = (
        save_in_current_format(released, tmp_path / "model", released.load_linker()).directory
        / MANIFEST_FILE
    )
    manifest = json.loads(path.read_bytes())
    manifest["network_outputs"][NETWORK_LITERT_FILE] = [{"name": name} for name in names]
    path.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=message):
        ctc_tool.segment(simulate(1, 64, 2).images, model=path.parent)
