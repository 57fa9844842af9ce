"""Signals sent to command-line processes at defined points, and concurrent runs."""

import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGTERM

import pytest
import tifffile

import ctc_tool
from ctc_tool.io.atomic import STAGING_DIRECTORY_NAME
from ctc_tool.simulate import simulate
from tests.support.cli import start_cli_process
from tests.support.files import snapshot_directory

pytestmark = pytest.mark.slow

# Runs the command line and blocks at the first file access that matches a pattern, until stdin is
# closed. This avoids a race between the signal and the run. The SIGINT handler is restored because
# background jobs inherit an ignored SIGINT.
PAUSING_PROGRAM = """
import re, signal, sys, threading
from ctc_tool.cli import main

patterns = [sys.argv.pop(1)]

def pause_on_match(event, event_arguments):
    if event in ("open", "os.rename") and patterns:
        stage = "segmenting" if "ctc_tool.segmentation.segmenter" in sys.modules else "opening"
        thread = threading.current_thread().name
        if re.search(patterns[0], f"{thread} {stage} {event} {event_arguments[0]}"):
            patterns.clear()
            print("paused", flush=True)
            sys.stdin.read()

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(pause_on_match)
main()
"""
DURING_SEGMENTATION = r"segmenting open .*long/t003\.tif"
DURING_WRITE = r"open .*draft/mask003\.tif"
DURING_COMMIT = r"rename .*ready/mask003\.tif"
EXIT_CODES = {SIGINT: 130, SIGTERM: 143, SIGKILL: -SIGKILL}


def build_track_arguments(movie, output_directory="out"):
    return "track", movie, "--out", output_directory, "--diameter=24", "--fast", "--workers=1"


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """The movie `short` with its result in `out`, and `long` with its result in `reference`."""
    directory, images = tmp_path_factory.mktemp("data"), simulate(8, 64, 2).images
    for name, frames, result_name in (("short", images[5:], "out"), ("long", images, "reference")):
        (directory / name).mkdir()
        for t, frame in enumerate(frames):
            tifffile.imwrite(directory / name / f"t{t:03}.tif", frame)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HOME", str(directory))
            result = ctc_tool.track(directory / name, diameter=24, fast=True, workers=1)
        ctc_tool.save(result, directory / result_name)
    return directory


@pytest.fixture(autouse=True)
def previous_result(data_directory, tmp_path, run_cli, monkeypatch):
    """Copy `data_directory` into the working directory, and return a snapshot of `out`."""
    monkeypatch.setenv("HOME", str(tmp_path))  # Results then record the same movie paths.
    shutil.copytree(data_directory, tmp_path, dirs_exist_ok=True)
    return snapshot_directory("out")


@pytest.fixture
def start_command():
    """Return a function that starts a command and waits until it pauses at `pause_pattern`."""

    def start_command(arguments, pause_pattern=None):
        options = (
            {"python_arguments": ["-c", PAUSING_PROGRAM, pause_pattern]} if pause_pattern else {}
        )
        process = start_cli_process(*arguments, **options)
        processes.enter_context(process)
        processes.callback(process.kill)
        if pause_pattern:
            assert process.stdout.readline() == "paused\n", process.stderr.read()
        return process

    with ExitStack() as processes:
        yield start_command


def send_signal_and_wait(process, signal):
    process.send_signal(signal)
    _, stderr = process.communicate(timeout=120)
    assert process.returncode == EXIT_CODES[signal]
    assert "Traceback" not in stderr and "Wrote" not in stderr


def exclude_staging_files(files):
    return {
        name: content
        for name, content in files.items()
        if not name.startswith(STAGING_DIRECTORY_NAME)
    }


@pytest.mark.parametrize("signal", EXIT_CODES, ids=lambda signal: signal.name)
@pytest.mark.parametrize(
    "pause_pattern", [DURING_SEGMENTATION, DURING_WRITE], ids=["segmentation", "writing"]
)
def test_signal_preserves_previous_result(
    start_command, run_cli, previous_result, pause_pattern, signal
):
    send_signal_and_wait(start_command(build_track_arguments("long"), pause_pattern), signal)
    snapshot = snapshot_directory("out")
    assert (exclude_staging_files(snapshot) if signal == SIGKILL else snapshot) == previous_result
    assert run_cli(*build_track_arguments("long"))[0] == 0
    assert snapshot_directory("out") == snapshot_directory("reference")


def test_sigterm_exit_code_is_kept_when_library_wraps_system_exit():
    program = """
import signal, ctc_tool.cli.application as cli
def simulate_interrupted_import(**_):
    try:
        signal.raise_signal(signal.SIGTERM)
    except SystemExit as error:
        raise ImportError("initialization failed") from error
cli.app = simulate_interrupted_import
cli.main()
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (143, "")


def test_sigterm_during_commit_completes_commit(start_command):
    send_signal_and_wait(start_command(build_track_arguments("long"), DURING_COMMIT), SIGTERM)
    assert snapshot_directory("out") == snapshot_directory("reference")


def test_sigkill_during_commit_leaves_detectably_incomplete_result(
    start_command, run_cli, previous_result
):
    send_signal_and_wait(start_command(build_track_arguments("long"), DURING_COMMIT), SIGKILL)
    assert run_cli("validate", "out")[0] == 1
    exit_code, _, stderr = run_cli("export", "out", "--format=csv", "--out=cells.csv")
    assert exit_code == 2 and "no finished result" in stderr
    assert run_cli(*build_track_arguments("short"))[0] == 0
    assert snapshot_directory("out") == previous_result


def test_sigint_removes_new_output_directory(start_command):
    send_signal_and_wait(
        start_command(build_track_arguments("long", "new/out"), DURING_WRITE), SIGINT
    )
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("arguments", "pause_pattern", "signal"),
    [
        (["report", "--out=exported/a.html"], r"rename .*\.html", SIGKILL),
        (["report", "--out=exported/a.mp4"], r"ThreadPool.* open .*long/t006\.tif", SIGINT),
        (["export", "--format=csv", "--out=exported/a.csv"], r"rename .*\.csv", SIGTERM),
        (["export", "--format=geff", "--out=exported"], r"open .*draft/edges", SIGKILL),
    ],
    ids=["page", "video", "csv", "geff"],
)
def test_signal_preserves_previous_report_or_export(
    start_command, run_cli, arguments, pause_pattern, signal
):
    short_arguments = [*arguments, "out", "--images=short"]
    long_arguments = [*arguments, "reference", "--images=long"]
    assert run_cli(*short_arguments)[0] == 0
    initial_snapshot = snapshot_directory("exported")
    send_signal_and_wait(start_command(long_arguments, pause_pattern), signal)
    snapshot = snapshot_directory("exported")
    assert (exclude_staging_files(snapshot) if signal == SIGKILL else snapshot) == initial_snapshot
    assert run_cli(*short_arguments)[0] == 0
    assert snapshot_directory("exported").keys() == initial_snapshot.keys()


@pytest.mark.parametrize("is_new_directory", [False, True])
def test_concurrent_runs_are_serialized_by_output_lock(
    start_command, previous_result, is_new_directory
):
    if is_new_directory:
        shutil.rmtree("out")
    first = start_command(build_track_arguments("long"), DURING_WRITE)
    second = start_command(build_track_arguments("short"))
    assert any("Waiting for another run" in line for line in second.stderr)
    for process in (first, second):
        assert "Traceback" not in process.communicate(timeout=120)[1]
        assert process.returncode == 0
    assert snapshot_directory("out") == previous_result
