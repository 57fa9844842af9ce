"""run.sh with a stub package that prints its arguments, and empty wheels as requirements."""

import errno
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
import zipfile
from unittest.mock import Mock

import pytest
import typer
from packaging.requirements import Requirement

from ctc_tool.cli.application import app
from ctc_tool.utils.resources import PROJECT_DIRECTORY

STUB_MAIN = """
import importlib.metadata, json, os, sys
libraries = {d.name: d.version for d in importlib.metadata.distributions() if "pinned" in d.name}
print(json.dumps({"arguments": sys.argv[1:], "directory": os.getcwd(), "libraries": libraries}))
sys.exit(2 if "invalid" in sys.argv else 0)
"""


def write_pinned_wheel(project, step, version):
    """Make an empty package the only requirement of `step`, and return its wheel's path."""
    name = f"pinned_{step}"
    (project / "requirements" / f"{step}.txt").write_text(f"{name}=={version}\n")
    path = project / "wheels" / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        dist_info = f"{name}-{version}.dist-info"
        wheel.writestr(
            f"{dist_info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        wheel.writestr(f"{dist_info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{dist_info}/RECORD", "")
    return path


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = tmp_path / "a b+é"
    for directory in ("ctc_tool", "requirements", "wheels"):
        (project / directory).mkdir(parents=True)
    for name in ("run.sh", "requirements/install.py"):
        shutil.copy(PROJECT_DIRECTORY / name, project / name)
    (project / "ctc_tool" / "__init__.py").touch()
    (project / "ctc_tool" / "__main__.py").write_text(STUB_MAIN)
    for name in ("CTC_TOOL_PYTHON", "CTC_TOOL_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("BASH_COMPAT", "3.2")
    monkeypatch.chdir(tmp_path)
    return project


def start_script(project, *arguments):
    command = [shutil.which("bash", path=os.defpath), project / "run.sh", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def run_script(project, *arguments):
    return collect_output(start_script(project, *arguments))


def collect_output(process):
    stdout, stderr = process.communicate(timeout=300)
    return json.loads(stdout or "{}") | {"stderr": stderr, "exit_code": process.returncode}


@pytest.mark.parametrize(
    ("arguments", "expected_arguments"),
    [
        (["DIC-C2DH-HeLa", "01", "--fast"], ["run", "DIC-C2DH-HeLa", "01", "--fast"]),
        (["my cells", "1"], ["run", "my cells", "1"]),
        (["DIC-C2DH-HeLa"], ["run", "DIC-C2DH-HeLa"]),
        (["dmeo"], ["dmeo"]),
        (["--version"], ["--version"]),
        ([], ["--help"]),
        *(([name, "01_RES"], [name, "01_RES"]) for name in typer.main.get_command(app).commands),
    ],
)
@pytest.mark.slow
def test_arguments_are_forwarded(project, monkeypatch, arguments, expected_arguments):
    monkeypatch.setenv("CTC_TOOL_PYTHON", sys.executable)
    assert run_script(project, *arguments)["arguments"] == expected_arguments


@pytest.mark.slow
def test_working_directory_and_exit_code_are_preserved(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CTC_TOOL_PYTHON", sys.executable)
    (tmp_path / "json.py").write_text("raise SystemExit('imported from the working directory')")
    (tmp_path / "link").mkdir()
    (tmp_path / "link" / "run.sh").symlink_to(project / "run.sh")
    output = run_script(tmp_path / "link", "track", "invalid")
    assert (output["exit_code"], output["directory"]) == (2, str(tmp_path))


@pytest.mark.slow
def test_environment_tracks_requirements_and_recovers_from_failed_installs(project):
    write_pinned_wheel(project, "base", "1")
    train_wheel = write_pinned_wheel(project, "train", "1")

    concurrent_outputs = [
        collect_output(process) for process in [start_script(project, "demo") for _ in range(2)]
    ]
    assert [output["libraries"] for output in concurrent_outputs] == [{"pinned_base": "1"}] * 2
    assert sum("Installing" in output["stderr"] for output in concurrent_outputs) == 1
    assert run_script(project, "train", "--help")["stderr"] == ""

    train_wheel.unlink()
    failed_output = run_script(project, "train")
    assert failed_output["exit_code"] == 1
    assert "run the command again" in failed_output["stderr"]

    # Simulate a killed installation: metadata without the package's other files.
    [site_packages] = project.glob(".venv-ctc-tool/lib/*/site-packages")
    partial_install = site_packages / "pinned_train-1.dist-info"
    partial_install.mkdir()
    (partial_install / "METADATA").write_text("Name: pinned_train\nVersion: 1")
    write_pinned_wheel(project, "train", "1")
    assert run_script(project, "train")["libraries"] == {"pinned_base": "1", "pinned_train": "1"}
    assert (partial_install / "WHEEL").exists()

    write_pinned_wheel(project, "base", "2")
    assert run_script(project, "demo")["libraries"] == {"pinned_base": "2"}


@pytest.mark.slow
def test_missing_python_reports_required_version(project, tmp_path, monkeypatch):
    write_pinned_wheel(project, "base", "1")
    for program in ("cat", "cksum", "dirname"):
        (tmp_path / program).symlink_to(shutil.which(program))
    (tmp_path / "python3").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(tmp_path))
    output = run_script(project, "demo")
    assert output["exit_code"] == 1
    assert re.fullmatch(r"Error: ctc-tool requires Python 3\.11 or later.*\n", output["stderr"])


@pytest.mark.parametrize(
    ("command_line", "expected_with_gpu", "expected_without_gpu"),
    [
        ("track movie", "cuda", "base"),
        ("segment movie", "cuda", "base"),
        ("track movie --device=cpu", "base", "base"),
        ("track movie --masks masks", "base", "base"),
        ("batch movie --masks=masks", "base", "base"),
        ("submit --linking", "base", "base"),
        ("submit --generalizability", "cuda", "train"),
        ("train --images movie --masks masks", "cuda", "train"),
        ("review result", "base", "base"),
    ],
)
def test_command_selects_requirement_set(
    project, tmp_path, monkeypatch, command_line, expected_with_gpu, expected_without_gpu
):
    """A copy of run.sh looks for a regular file instead of the driver's device node."""
    script, device_file = project / "run.sh", tmp_path / "nvidiactl"
    script.write_text(script.read_text().replace("/dev/nvidiactl", str(device_file)))
    device_file.touch()
    (project / "requirements" / "base.txt").touch()
    (project / "requirements" / "install.py").write_text("import sys; sys.exit(sys.argv[2])")
    for devices, expected in (("0", expected_with_gpu), ("", expected_without_gpu)):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", devices)
        assert run_script(project, *command_line.split())["stderr"] == f"{expected}\n"


def test_installation_without_flock_refuses_concurrent_run(tmp_path, monkeypatch):
    lock_environment = runpy.run_path(PROJECT_DIRECTORY / "requirements" / "install.py")[
        "lock_environment"
    ]
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "Unsupported")))
    for _ in range(2):
        with (
            lock_environment(tmp_path / "venv"),
            pytest.raises(SystemExit, match=r"Another run .* delete .*venv\.installing"),
            lock_environment(tmp_path / "venv"),
        ):
            pass


def test_pinned_versions_satisfy_pyproject():
    metadata = tomllib.loads((PROJECT_DIRECTORY / "pyproject.toml").read_text())["project"]
    extras = [line for lines in metadata["optional-dependencies"].values() for line in lines]
    text = "".join(path.read_text() for path in PROJECT_DIRECTORY.glob("requirements/*.txt"))
    pins = re.findall(r"^(\S+)==(\S+)", text, re.MULTILINE)
    for requirement in map(Requirement, metadata["dependencies"] + extras):
        versions = [version for name, version in pins if name == requirement.name]
        assert versions or requirement.name == metadata["name"], (
            f"{requirement}: run requirements/update.sh"
        )
        assert all(version in requirement.specifier for version in versions), requirement
