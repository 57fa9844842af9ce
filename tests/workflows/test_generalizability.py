"""Generalizability submissions: their models, training scripts and entry files."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import typer

from ctc_tool.cli.application import app
from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.models.model import load_model
from ctc_tool.simulate import simulate, write_simulation
from ctc_tool.utils.resources import WEIGHTS_DIRECTORY
from ctc_tool.workflows.submission import build, generalizability, update
from ctc_tool.workflows.submission.software import TEMPLATE_DIRECTORY
from tests.support.submissions import FAST_OPTIONS, run_bash, write_test_sequence

SMALL_MODEL = Path(__file__).parents[1] / "released/model-3"
CONFIGURATIONS = ("GT", "ST", "GT+ST", "allGT", "allST", "allGT+allST")


def write_dataset(root, name):
    """Write a training and a test sequence where `fetch` puts them."""
    write_simulation(simulate(frames=4, size=96, cells=3, seed=7), root / name)
    shutil.copytree(root / name / "01_GT/SEG", root / name / "01_ST/SEG")
    write_test_sequence(root / "test" / name)


def write_model(directory, datasets, truth):
    shutil.copytree(SMALL_MODEL, directory)
    manifest = json.loads((directory / "model.json").read_text())
    manifest["trained_on"] = [
        {"name": f"{name}/01", "truth": truth, "fingerprints": ""} for name in datasets
    ]
    (directory / "model.json").write_text(json.dumps(manifest))


def get_script_arguments(entry, script, *arguments, **variables):
    """Return the arguments that a script passes to the run.sh of `trained_models`."""
    return run_bash(entry / "SW", script, *arguments, **variables).stdout.splitlines()


@pytest.fixture
def entry(tmp_path):
    return tmp_path / "entry"


@pytest.fixture
def trained_models(monkeypatch, fake_network):
    """The names of the trained models. Each is a stub that records its script's arguments."""
    files = {f"SW/{path.name}": path.read_bytes() for path in TEMPLATE_DIRECTORY.glob("*.sh")}
    files["SW/run.sh"] = b'printf "%s\\n" "$@"'
    monkeypatch.setattr(update, "read_software", files.copy)
    names = []

    def train_stub(recipe, entry, data_directory):
        words = get_script_arguments(entry, entry / recipe.script_name, data_directory)
        datasets = [Path(word) for word in words[1 : words.index("--truth")]]
        assert words[0] == "train" and "--from" not in words
        assert all((path / "01_GT").is_dir() for path in datasets)
        truth, output = (words[words.index(option) + 1] for option in ("--truth", "--out"))
        write_model(entry / "SW" / output, [path.name for path in datasets], truth)
        names.append(recipe.name)

    monkeypatch.setattr(build, "run_training_script", train_stub)
    return names


@pytest.fixture
def submit(tmp_path, entry):
    def submit(*datasets, options=FAST_OPTIONS, **arguments):
        return build.build_submission(
            datasets, tmp_path / "test", entry, options, generalizability=True, **arguments
        )

    return submit


def test_each_configuration_uses_its_own_model(submit, tmp_path, entry, trained_models):
    for name in ("A", "B b"):
        write_dataset(tmp_path, name)
    submit()
    assert len(trained_models) == 9
    for dataset in ("A", "B b"):
        for configuration in CONFIGURATIONS:
            script, name = f"{dataset}-01-{configuration}.sh", f"{dataset}/01_RES-{configuration}"
            words = get_script_arguments(entry, script, CTC_TOOL_INPUT=str(tmp_path / "test"))
            assert words[words.index("--out") + 1] == f"../{name}"
            model = load_model(entry / "SW" / words[words.index("--model") + 1])
            metadata = json.loads((entry / name / "run.json").read_text())
            assert metadata["model_checksum"] == model.checksum
            datasets = ("A", "B b") if "all" in configuration else (dataset,)
            assert [(item.name, item.truth) for item in model.manifest.trained_on] == [
                (f"{name}/01", configuration.replace("all", "")) for name in datasets
            ]
    method = (entry / "SW/METHOD.md").read_text()
    assert re.search(r"\| allST \| \w{64} \| A/01 \(ST\), B b/01 \(ST\) \|", method)
    output = run_bash(entry / "SW", "verify.sh", tmp_path / "test", TMPDIR=str(tmp_path)).stdout
    assert "B b/01_RES-allGT+allST: differs" in output
    assert "0 of 12 results were reproduced" in output

    trained_models.clear()
    submit()
    assert trained_models == []
    with pytest.raises(InputError, match="A-GT was trained with other datasets or options"):
        submit(options=replace(FAST_OPTIONS, set="training.steps=5"))
    shutil.rmtree(entry / "SW/trained-models/allGT")
    with pytest.raises(InputError, match=r"allGT that produced .*B b/01_RES-allGT was deleted"):
        submit("A")


def test_missing_training_data_leaves_scripts_without_results(
    submit, tmp_path, entry, trained_models
):
    write_dataset(tmp_path, "DIC-C2DH-HeLa")
    write_test_sequence(tmp_path / "test/Fluo-N2DH-SIM+")
    with pytest.raises(InputError, match=r"lacks the training datasets BF-C2DL-HSC, .*PSC\."):
        submit()
    assert trained_models == []
    assert [path.name for path in entry.iterdir()] == ["SW"]
    assert {path.name for path in entry.glob("SW/*-01-*.sh")} == {
        f"DIC-C2DH-HeLa-01-{configuration}.sh" for configuration in CONFIGURATIONS
    }
    assert get_script_arguments(entry, "training/allST.sh", tmp_path).index("--truth") == 1 + 13
    with pytest.raises(InputError, match=r"without silver truth: Fluo-N2DH-SIM\+"):
        submit("Fluo-N2DH-SIM+")


def test_missing_silver_truth_is_reported_before_training(submit, tmp_path, trained_models):
    write_dataset(tmp_path, "A")
    shutil.rmtree(tmp_path / "A/01_ST")
    with pytest.raises(InputError, match="no instance masks of kind ST"):
        submit()
    assert trained_models == []


@pytest.mark.parametrize(
    ("datasets", "truth", "message"),
    [
        (["A"], "GT+ST", r"was trained on GT\+ST of A, but"),
        (["A", "B"], "GT", "was trained on GT of A, B, but"),
        (None, None, "is a copy of a shipped model"),
    ],
)
def test_model_with_other_training_data_is_rejected(
    submit, tmp_path, entry, trained_models, datasets, truth, message
):
    write_test_sequence(tmp_path / "test/A")
    with pytest.raises(InputError, match="lacks the training datasets A"):
        submit()
    if datasets:
        write_model(entry / "SW/trained-models/A-GT", datasets, truth)
    else:
        shutil.copytree(WEIGHTS_DIRECTORY / "general", entry / "SW/trained-models/A-GT")
    with pytest.raises(InputError, match=message):
        submit()


@pytest.mark.parametrize(
    "arguments",
    [
        {"options": replace(FAST_OPTIONS, model="general")},
        {"dataset_models": {"A": "general"}},
        {"linking": True},
    ],
)
def test_given_models_and_masks_are_rejected(submit, arguments):
    with pytest.raises(InputError, match="trains from scratch"):
        submit(**arguments)


def test_script_arguments_are_valid_for_train(submit, tmp_path, entry, trained_models):
    write_test_sequence(tmp_path / "test/A")
    (tmp_path / "A").mkdir()
    (tmp_path / "small.toml").write_text("[network]\nwidths = [8, 12]\n")
    options = replace(FAST_OPTIONS, parameters=tmp_path / "small.toml", set="training.steps=2")
    with pytest.raises(InputError, match="no instance masks"):
        submit(options=options)
    _, *words = get_script_arguments(entry, "training/allGT+allST.sh", tmp_path)
    assert words[-2:] == ["--set", "training.steps=2"]
    command = typer.main.get_command(app).commands["train"]
    arguments = command.make_context("train", words[:-2]).params
    assert (arguments["truth"], arguments["base_model"]) == ("GT+ST", None)
    assert "widths" in (entry / "SW" / arguments["parameters"]).read_text()


def test_script_that_writes_no_model_fails(submit, tmp_path, trained_models, monkeypatch):
    write_dataset(tmp_path, "A")
    monkeypatch.setattr(build, "run_training_script", generalizability.run_training_script)
    with pytest.raises(CtcToolError, match=r"A-GT\.sh exited with code 0 and wrote no model"):
        submit()
