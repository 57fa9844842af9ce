"""Tests of an image without network and with a read-only root. Run as root by container.sh."""

import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from ctc_tool.config.options import RunOptions
from ctc_tool.simulate import simulate, write_simulation
from ctc_tool.workflows.challenge import run_sequence
from ctc_tool.workflows.submission.build import build_submission
from tests.support.files import snapshot_files

ENGINE, IMAGE = os.environ["CTC_TOOL_ENGINE"], os.environ["TESTED_IMAGE"]
OWNER_ID = 4321
DIC = "DIC-C2DH-HeLa"
# Unlike Docker, Podman mounts a writable /tmp in a read-only container by default.
ISOLATION_FLAGS = ["--pull=never", "--network=none", "--read-only"]
ISOLATION_FLAGS += ["--read-only-tmpfs=false"] if ENGINE == "podman" else []

requires_cpu_image = pytest.mark.skipif(not IMAGE.endswith(":cpu"), reason="requires the CPU image")
requires_gpu_image = pytest.mark.skipif(not IMAGE.endswith(":gpu"), reason="requires the GPU image")


def build_container_command(directory, arguments, *flags):
    mount = f"--volume={directory}:/data"
    return [ENGINE, "run", "--rm", *ISOLATION_FLAGS, mount, *flags, IMAGE, *arguments]


def run_in_container(directory, command_line, *flags, expected_exit_code=0):
    process = subprocess.run(
        build_container_command(directory, command_line.split(), *flags),
        capture_output=True,
        text=True,
    )
    assert process.returncode == expected_exit_code, process.stderr
    assert "Traceback" not in process.stderr
    return process


def run_python_in_container(directory, source, *flags):
    flags += ("--entrypoint=/opt/venv/bin/python3", "--env=PYTHONPATH=/opt/ctc-tool")
    return subprocess.check_output(
        build_container_command(directory, ["-c", source], *flags), text=True
    )


def get_owner_ids(directory):
    return {path.stat().st_uid for path in directory.rglob("*")}


def set_owner_recursively(directory):
    for path in (directory, *directory.rglob("*")):
        os.chown(path, OWNER_ID, OWNER_ID)


@pytest.fixture
def data_directory(tmp_path):
    write_simulation(simulate(frames=8, size=160, cells=6), tmp_path / "data" / "cells")
    set_owner_recursively(tmp_path / "data")
    return tmp_path / "data"


@pytest.fixture
def dic_data_directory(tmp_path):
    """A data directory with a copy of DIC-C2DH-HeLa 01."""
    frames = Path(os.environ.get("CTC_DATA", ""), DIC, "01")
    if not frames.is_dir():
        pytest.skip(f"requires {DIC} in $CTC_DATA")
    return shutil.copytree(frames, tmp_path / "data" / DIC / "01").parents[1]


@requires_cpu_image
def test_cpu_image_is_below_1_gb_and_excludes_tensorflow(data_directory):
    [image] = json.loads(subprocess.check_output([ENGINE, "image", "inspect", IMAGE]))
    assert image["Size"] < 1e9
    process = run_in_container(data_directory, "train cells --out model", expected_exit_code=1)
    assert "TensorFlow" in process.stderr


@pytest.mark.parametrize("user", [0, OWNER_ID])
def test_result_matches_native_run_and_has_data_directory_owner(data_directory, tmp_path, user):
    native_directory = shutil.copytree(data_directory, tmp_path / "native")
    run_in_container(data_directory, "cells 01", f"--user={user}:{user}")
    run_sequence(native_directory, "cells", "01", RunOptions(device="cpu"))
    assert snapshot_files(data_directory / "cells" / "01_RES") == snapshot_files(
        native_directory / "cells" / "01_RES"
    )
    assert get_owner_ids(data_directory) == {OWNER_ID}


def test_real_data_result_is_identical_for_native_container_and_entry_file(
    dic_data_directory, tmp_path
):
    build_submission(
        [DIC], dic_data_directory, tmp_path / "submission", RunOptions(device="cpu", workers=2)
    )
    run_in_container(dic_data_directory, f"{DIC} 01 --workers 3")
    assert snapshot_files(dic_data_directory / DIC / "01_RES") == snapshot_files(
        tmp_path / "submission" / DIC / "01_RES"
    )
    environment = os.environ | {"CTC_TOOL_WORKERS": "1"}
    subprocess.run(
        ["bash", tmp_path / "submission/SW/verify.sh", dic_data_directory],
        env=environment,
        check=True,
    )


def test_other_commands_succeed(data_directory):
    for command_line in (
        "track cells/01 --out result --fast",
        "batch cells/01 --out many --fast",
        "validate result --images cells/01",
        "score result cells/01_GT --json",
        "report result --images cells/01 --out report.html",
        "report result --images cells/01 --out movie.mp4",
        "export result --format svg --out lineage.svg",
        "export result --format rois --out rois.zip",
        "export result --format geff --out tracks.geff",
        "simulate --out simulated --frames 2 --size 96 --cells 2",
        "submit cells --data . --out submission --rehearsal --fast",
    ):
        run_in_container(data_directory, command_line)
    assert get_owner_ids(data_directory) == {OWNER_ID}


@pytest.mark.parametrize("linking", [False, True])
def test_entry_files_run_in_container(data_directory, tmp_path, linking):
    (tmp_path / "custom.toml").write_text("[segmentation]\nt_c = 200\n")
    options = RunOptions(parameters=tmp_path / "custom.toml", fast=True, device="cpu")
    build_submission(
        [],
        data_directory,
        tmp_path / "submission",
        options,
        allow_training_data=True,
        linking=linking,
    )
    environment = os.environ | {"CTC_TOOL_IMAGE": IMAGE}
    subprocess.run(
        ["bash", tmp_path / "submission/SW/verify.sh", data_directory], env=environment, check=True
    )


def test_image_has_optional_readers_and_exposes_gpus(data_directory):
    source = (
        "import distributed, flask, liffile, nd2, os, pandas, pylibCZIrw.czi;"
        "print(os.environ['NVIDIA_VISIBLE_DEVICES'])"
    )
    assert run_python_in_container(data_directory, source) == "all\n"


def test_cpu_quota_limits_thread_count(data_directory):
    source = "from ctc_tool.utils.parallel import count_usable_cores as count; print(count())"
    assert run_python_in_container(data_directory, source, "--cpus=1") == "1\n"


def test_sigterm_terminates_run_without_output(tmp_path):
    write_simulation(simulate(frames=40), tmp_path / "cells")
    name = f"ctc-tool-{uuid.uuid4().hex}"
    command = build_container_command(tmp_path, ["cells", "01", "--workers", "1"], f"--name={name}")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Model") for line in process.stderr)
        subprocess.run([ENGINE, "stop", name], check=True)
        assert process.wait() == 143  # 137 would mean that the engine sent SIGKILL.
    assert not (tmp_path / "cells" / "01_RES").exists()


def test_gpu_device_without_driver_reports_cause(data_directory):
    process = run_in_container(data_directory, "cells 01 --device gpu", expected_exit_code=1)
    assert "no NVIDIA driver" in process.stderr


@requires_gpu_image
def test_tensorflow_loads_cuda_libraries(data_directory):
    assert "Cudnn" in run_python_in_container(
        data_directory, Path(__file__).with_name("check_cuda.py").read_text()
    )


@requires_gpu_image
def test_gpu_image_trains_model(data_directory):
    (data_directory / "quick.toml").write_text(
        "[training]\nsteps=2\nsimulated_movies=1\nsiamese_steps=2"
    )
    set_owner_recursively(data_directory)
    run_in_container(
        data_directory, "train cells --out model --from general --parameters quick.toml"
    )
    run_in_container(data_directory, "cells 01 --model model --fast")
    assert get_owner_ids(data_directory) == {OWNER_ID}
