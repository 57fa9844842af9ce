"""Building a submission, and running its entry files and verify.sh."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from ctc_tool.errors import InputError
from ctc_tool.simulate import simulate, write_simulation
from ctc_tool.utils import resources
from ctc_tool.workflows.submission import pins
from ctc_tool.workflows.submission.build import build_submission
from tests.support.cli import run_cli_process
from tests.support.files import snapshot_files
from tests.support.submissions import FAST_OPTIONS, run_bash

# Contains a spreadsheet formula, HTML, shell syntax and glob wildcards.
DATASET = "=1+1 <script>'$(touch x)`touch x` [a]* é"


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """One test sequence, with frames and masks to link but without ground truth."""
    directory = tmp_path_factory.mktemp("data") / DATASET
    write_simulation(simulate(frames=5, size=128, cells=4), directory)
    shutil.rmtree(directory / "01_GT")
    return directory.parent


@pytest.fixture(scope="module")
def submission_directory(data_directory, tmp_path_factory):
    """A submission built with a custom model and parameter file, whose originals are deleted."""
    custom_directory = tmp_path_factory.mktemp("custom")
    output_directory = tmp_path_factory.mktemp("submission")
    model, parameter_file = custom_directory / "my model", custom_directory / "custom.toml"
    shutil.copytree(resources.WEIGHTS_DIRECTORY / "general", model)
    shutil.copy(data_directory / DATASET / "01" / "t000.tif", model)
    parameter_file.write_text("[segmentation]\nt_c = 201\n")
    command = ["submit", "--data", data_directory, "--out", output_directory, "--workers=1"]
    command += ["--model", model, "--parameters", parameter_file, "--diameter=23.5", "--fast"]
    command += ["--set", "tracking.max_gap=2", "--set", "segmentation.min_area=0.1"]
    command += ["--target", "nuclei"]
    process = run_cli_process(*command)
    assert process.returncode == 0, process.stderr
    assert f"{DATASET}/01_RES: valid; model my model" in process.stdout
    shutil.rmtree(custom_directory)
    return output_directory


@pytest.fixture
def submission_copy(submission_directory, tmp_path):
    """A copy of the submission without execute permissions."""
    return shutil.copytree(
        submission_directory, tmp_path / "submission_copy", copy_function=shutil.copyfile
    )


@pytest.mark.slow
def test_submission_contains_results_and_software_without_raw_data(submission_directory):
    assert {path.name for path in submission_directory.iterdir()} == {DATASET, "SW"}
    names = {path.name for path in (submission_directory / "SW").iterdir()}
    assert {f"{DATASET}-01.sh", "verify.sh", "Dockerfile", "README.md", "weights"} <= names
    assert {path.parent for path in submission_directory.rglob("*.tif")} == {
        submission_directory / DATASET / "01_RES"
    }


@pytest.mark.slow
def test_submission_contains_no_absolute_paths(submission_directory, tmp_path_factory):
    paths = [os.fsencode(tmp_path_factory.getbasetemp()), os.fsencode(resources.PACKAGE_DIRECTORY)]
    files = snapshot_files(submission_directory)
    assert [name for name in files if any(path in files[name] for path in paths)] == []
    assert json.loads(files[f"{DATASET}/01_RES/run.json"])["source"]["path"] == f"{DATASET}/01"


@pytest.mark.slow
def test_documents_contain_actual_settings_and_escape_names(submission_directory):
    method = (submission_directory / "SW" / "METHOD.md").read_text()
    assert "| `segmentation.t_c` | 201 |" in method
    assert "| `dataset.diameter` | 23.5 |" in method
    assert "| `tracking.max_gap` | 2 |" in method
    assert "| `segmentation.target` | nuclei |" in method
    readme = (submission_directory / "SW" / "README.md").read_text()
    lines = readme.splitlines() + method.splitlines()
    assert not [line for line in lines if "<script>" in line and not line.startswith("    ")]


@pytest.mark.slow
def test_entry_file_reproduces_result_with_different_worker_count(
    submission_directory, submission_copy, data_directory
):
    shutil.rmtree(submission_copy / DATASET / "01_RES")
    shutil.copytree(data_directory / DATASET / "01", submission_copy / DATASET / "01")
    process = run_bash(submission_copy / "SW", f"{DATASET}-01.sh", CTC_TOOL_WORKERS="3")
    assert process.returncode == 0, process.stderr
    assert snapshot_files(submission_copy / DATASET / "01_RES") == snapshot_files(
        submission_directory / DATASET / "01_RES"
    )
    assert (submission_copy / DATASET / "01_RES" / "res_track.txt").read_text()
    assert not list(submission_copy.rglob("x"))


@pytest.mark.slow
def test_entry_file_reports_missing_input_directory(submission_copy):
    process = run_bash(submission_copy / "SW", f"{DATASET}-01.sh")
    assert process.returncode == 2
    assert f"../{DATASET}/01" in process.stderr


@pytest.mark.slow
def test_verify_lists_differing_files_without_modifying_submission(
    submission_copy, data_directory, tmp_path
):
    result = submission_copy / DATASET / "01_RES"
    (result / "mask001.tif").write_text("changed")
    (result / "mask003.tif").rename(result / "mask009.tif")
    initial_snapshot = snapshot_files(submission_copy)
    process = run_bash(submission_copy, "SW/verify.sh", data_directory, TMPDIR=str(tmp_path))
    assert process.returncode == 1
    assert "01_RES: differs in mask001.tif mask003.tif mask009.tif\n" in process.stdout
    assert snapshot_files(submission_copy) == initial_snapshot


@pytest.mark.slow
def test_linking_submission_passes_verification(data_directory, tmp_path):
    build_submission([DATASET], data_directory, tmp_path / "submission", FAST_OPTIONS, linking=True)
    assert "## Segmentation" not in (tmp_path / "submission" / "SW" / "METHOD.md").read_text()
    process = run_bash(
        tmp_path / "submission" / "SW", "verify.sh", data_directory, TMPDIR=str(tmp_path)
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["submission"]


@pytest.mark.slow
def test_gpu_entry_file_requests_gpu_from_container_engine(submission_copy, data_directory):
    software = submission_copy / "SW"
    script = software / f"{DATASET}-01.sh"
    script.write_text(script.read_text().replace("tracking cpu", "tracking gpu"))
    variables = {
        "CTC_TOOL_ENGINE": "echo",
        "CTC_TOOL_IMAGE": "image",
        "CTC_TOOL_INPUT": str(data_directory),
    }
    command = run_bash(software, script, **variables).stdout
    assert "--gpus all" in command
    assert "--device gpu" in command


def test_training_sequences_require_allow_training_data(data_directory, tmp_path, fake_network):
    shutil.copytree(data_directory / DATASET / "01", tmp_path / "cells" / "01")
    (tmp_path / "cells" / "01_GT").mkdir()
    with pytest.raises(InputError, match=r"training sequence.*`allow_training_data=True`"):
        build_submission([], tmp_path, tmp_path / "submission", FAST_OPTIONS)
    with pytest.raises(InputError, match="01_ERR_SEG is missing"):
        build_submission(
            [],
            tmp_path,
            tmp_path / "submission",
            FAST_OPTIONS,
            allow_training_data=True,
            linking=True,
        )
    assert not (tmp_path / "submission").exists()
    build_submission([], tmp_path, tmp_path / "submission", FAST_OPTIONS, allow_training_data=True)
    assert "This is a trial run" in (tmp_path / "submission" / "SW" / "README.md").read_text()


def test_data_directory_is_rejected_as_output(data_directory):
    with pytest.raises(InputError, match="new or empty directory"):
        build_submission([], data_directory, data_directory, FAST_OPTIONS)


def test_directory_without_datasets_is_rejected(tmp_path):
    with pytest.raises(InputError, match="contains no dataset"):
        build_submission([], tmp_path, tmp_path / "submission", FAST_OPTIONS)


def test_wheel_download_targets_linux_x86_64(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(subprocess, "call", lambda command, **_: commands.append(command))
    pins.download_wheels(tmp_path, "3.13", include_tensorflow=False)
    pins.download_wheels(tmp_path, "3.13", include_tensorflow=True)
    cpu_packages, gpu_packages = (
        [argument.split("==")[0] for argument in command if "==" in argument]
        for command in commands
    )
    assert cpu_packages.count("opencv-python-headless") == 1  # The macOS pin is excluded.
    assert {"tensorflow", "nvidia-cudnn-cu12"} <= set(gpu_packages) - set(cpu_packages)
    assert {"--platform=manylinux_2_28_x86_64", "--python-version=3.13"} <= set(commands[0])
    assert (tmp_path / "python-version").read_text() == "3.13\n"


def test_version_mismatches_are_reported(tmp_path, monkeypatch):
    (tmp_path / "requirements").mkdir()
    (tmp_path / "requirements" / "base.txt").write_text(
        f"numpy==1.0\npytest=={pytest.__version__}\nscipy==1.0 ; python_version < '3'\n"
    )
    monkeypatch.setattr(pins, "PROJECT_DIRECTORY", tmp_path)
    assert [library.split()[0] for library in pins.find_version_mismatches()] == ["numpy"]


@pytest.mark.slow
def test_installed_wheel_produces_same_software_directory(data_directory, tmp_path):
    """Build an sdist and a wheel, unpack the wheel outside the checkout, and run `submit`."""
    source, site_packages = tmp_path / "source", tmp_path / "site_packages"
    resources.copy_project(source)
    resources.copy_directory(resources.PACKAGE_DIRECTORY, source / "ctc_tool")
    expected = snapshot_files(source)

    def run_python(directory, *arguments):
        environment = os.environ | {"PYTHONPATH": str(site_packages)}
        subprocess.run([sys.executable, *arguments], cwd=directory, env=environment, check=True)

    run_python(source, "-c", "from setuptools import build_meta; build_meta.build_sdist('..')")
    shutil.unpack_archive(next(tmp_path.glob("*.tar.gz")), tmp_path / "sdist", filter="data")
    build_wheel = f"from setuptools import build_meta; build_meta.build_wheel({str(tmp_path)!r})"
    run_python(next((tmp_path / "sdist").iterdir()), "-c", build_wheel)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), site_packages, "zip")
    (site_packages / "ctc_tool" / "installed.txt").touch()

    arguments = ["submit", "--data", data_directory, "--out=submission", "--fast"]
    run_python(tmp_path, "-m", "ctc_tool", *arguments)
    actual = snapshot_files(tmp_path / "submission" / "SW")
    assert "ctc_tool/installed.txt" in actual
    assert [name for name in expected if actual.get(name) != expected[name]] == []
    metadata = json.loads((tmp_path / "submission" / DATASET / "01_RES" / "run.json").read_text())
    assert metadata["model"] == "general"
