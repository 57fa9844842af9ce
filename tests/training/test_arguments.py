"""Invalid arguments of `train`, which are rejected before Keras is imported."""

import shutil
from pathlib import Path

import pytest

from ctc_tool.errors import InputError
from ctc_tool.training.model_directory import atomic_write_model
from ctc_tool.training.train import train_model
from tests.support.files import snapshot_directory

SMALL_MODEL = Path(__file__).parents[1] / "released/model-3"


def test_invalid_arguments_are_rejected_before_any_output_is_written(dataset, tmp_path):
    with pytest.raises(InputError, match="no instance masks of kind ST"):
        train_model([dataset], tmp_path / "model", truth="ST")
    with pytest.raises(InputError, match="no sequence 07"):
        train_model([dataset], tmp_path / "model", sequences=["07"])
    assert not (tmp_path / "model").exists()
    with pytest.raises(InputError, match="new or empty directory"):
        train_model([dataset], dataset / "01")
    (tmp_path / "model.json").write_text('{"format": "another tool"}')
    with pytest.raises(InputError, match="new or empty directory"):
        train_model([dataset], tmp_path)


def test_finished_model_is_not_replaced(dataset, tmp_path, run_cli):
    directory = shutil.copytree(SMALL_MODEL, tmp_path / "model")
    snapshot = snapshot_directory(directory)
    exit_code, _, stderr = run_cli("train", dataset, "--from", directory, "--out", directory)
    assert exit_code == 2
    assert "holds a finished model" in stderr
    assert snapshot_directory(directory) == snapshot


def test_model_that_a_concurrent_run_finished_is_not_replaced(tmp_path):
    directory = tmp_path / "model"
    staging_context = atomic_write_model(directory)
    snapshot = snapshot_directory(shutil.copytree(SMALL_MODEL, directory))
    with pytest.raises(InputError, match="holds a finished model"), staging_context as staging:
        (staging / "model.json").touch()
    assert snapshot_directory(directory) == snapshot


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either dataset directories"),
        ("{0} --images {0}/01", "either dataset directories"),
        ("{0} --frames 1", "--frames applies to --images and --masks"),
        ("--images {0}/01 --truth GT", "only in dataset directories"),
        ("--images {0}/01", "No image of"),
        ("--masks {0}/01_GT/SEG", "Set --images"),
        ("--images {0}/01 --masks {0}/01_GT/SEG --frames 8", "includes 8, but there are only 8"),
        ("--images {0}/01 --masks {0}/01_GT/SEG --frames 1-3", "such as 0,10,20:30"),
        ("--images {0}/01_GT/SEG --masks {0}/01", "swapped"),
        ("{0} --set training.step=3", "no such key"),
    ],
)
def test_invalid_command_names_the_cause(dataset, tmp_path, run_cli, arguments, message):
    words = [word.format(dataset) for word in arguments.split()]
    exit_code, _, stderr = run_cli("train", *words, "--out", "model")
    assert exit_code == 2
    assert message in stderr
    assert not (tmp_path / "model").exists()
