"""Commands on a full or read-only file system, which test_small_disk.py mounts at $SMALL_DISK."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from ctc_tool.config.options import RunOptions
from ctc_tool.errors import CtcToolError
from ctc_tool.simulate import simulate, write_simulation
from ctc_tool.workflows.challenge import run_sequence
from tests.support.files import snapshot_directory, snapshot_files

DISK = Path(os.environ["SMALL_DISK"])


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """The datasets `short` and `long`, each with a result."""
    directory = tmp_path_factory.mktemp("data")
    for name, frame_count in (("short", 2), ("long", 4)):
        write_simulation(simulate(frame_count, 64, 2), directory / name)
        run_sequence(directory, name, "01", RunOptions(), masks=f"{directory / name}/01_ERR_SEG")
    return directory


@pytest.fixture(autouse=True)
def copy_datasets_and_clear_disk(data_directory, tmp_path):
    shutil.copytree(data_directory, tmp_path, dirs_exist_ok=True)
    yield
    for entry in DISK.iterdir():
        shutil.rmtree(entry)


def fill_disk(resource, count):
    """Fill the disk until `count` units of `resource` ("blocks" or "inodes") remain free."""
    filler = DISK / "filler"
    shutil.rmtree(filler, ignore_errors=True)
    filler.mkdir()
    usage = os.statvfs(DISK)
    if resource == "blocks":
        (filler / "blocks").write_bytes(bytes((usage.f_bavail - count) * usage.f_bsize))
    else:
        for number in range(usage.f_favail - count):
            (filler / str(number)).touch()


@pytest.mark.parametrize(
    ("command_line", "resource", "step"),
    [
        ("track {0}/01 --masks {0}/01_ERR_SEG --out {1}", "blocks", 1),
        ("track {0}/01 --masks {0}/01_ERR_SEG --out {1}", "inodes", 1),
        ("export {0}/01_RES --format csv --out {1}/a.csv", "blocks", 1),
        ("export {0}/01_RES --format csv --out {1}/a.csv", "inodes", 1),
        ("export {0}/01_RES --format trackmate --out {1}/a.xml", "blocks", 1),
        ("export {0}/01_RES --format geff --out {1}", "blocks", 25),
        ("score {0}/01_RES --csv {1}/a.csv", "blocks", 1),
        ("report {0}/01_RES --images {0}/01 --out {1}/a.html", "blocks", 4),
        ("report {0}/01_RES --images {0}/01 --out {1}/a.mp4", "blocks", 8),
    ],
)
def test_previous_output_is_intact_until_new_output_fits(run_cli, command_line, resource, step):
    """Increase the free space in increments of `step` until the command succeeds."""
    output_directory = DISK / "out"
    snapshots = []
    for name in ("long", "short"):
        shutil.rmtree(output_directory, ignore_errors=True)
        output_directory.mkdir()
        assert run_cli(*command_line.format(name, output_directory).split())[0] == 0
        snapshots.append(snapshot_directory(output_directory))
    expected_snapshot, initial_snapshot = snapshots
    for free_count in itertools.count(0, step):
        fill_disk(resource, free_count)
        exit_code, _, stderr = run_cli(*command_line.format("long", output_directory).split())
        if exit_code == 0:
            break
        (message,) = [line for line in stderr.splitlines() if not line.startswith("Model ")]
        assert exit_code == 1 and str(output_directory) in message and "free space" in message
        assert snapshot_directory(output_directory) == initial_snapshot
    assert free_count > 0
    assert snapshot_directory(output_directory) == expected_snapshot


@pytest.mark.parametrize(
    "command_line",
    ["track long/01 --masks long/01_ERR_SEG", "simulate --frames 2 --size 64 --cells 2"],
)
def test_new_output_on_full_disk_leaves_no_file(run_cli, command_line):
    fill_disk("blocks", 2)
    initial_snapshot = snapshot_files(DISK)
    exit_code, _, stderr = run_cli(*command_line.split(), "--out", DISK / "new")
    assert exit_code == 1 and "free space" in stderr
    assert snapshot_files(DISK) == initial_snapshot


def test_checkpoint_on_full_disk_preserves_previous_checkpoint(monkeypatch):
    # A checkpoint without variables does not use Keras, whose import would dominate the run time.
    monkeypatch.setitem(sys.modules, "ctc_tool.models.backend", MagicMock())
    from ctc_tool.training.fit import TrainingHistory, save_checkpoint

    checkpoint = DISK / "model" / "network.npz"
    save_checkpoint([], TrainingHistory([1.0]), checkpoint)
    initial_snapshot = snapshot_directory(checkpoint.parent)
    fill_disk("blocks", 1)
    with pytest.raises(CtcToolError, match="free space"):
        save_checkpoint([], TrainingHistory([1.0] * 10_000), checkpoint)
    assert snapshot_directory(checkpoint.parent) == initial_snapshot


def test_read_only_dataset_requires_out_option(run_cli):
    dataset = shutil.copytree("long", DISK / "long")
    arguments = ["run", dataset, "01", "--masks", dataset / "01_ERR_SEG"]
    subprocess.run(["mount", "--bind", "-o", "ro", dataset, dataset], check=True)
    try:
        exit_code, _, stderr = run_cli(*arguments)
        assert exit_code == 2 and "01_RES is read-only. Give --out" in stderr
        assert run_cli("score", dataset / "01_RES", "--logs")[0] == 2
        assert run_cli(*arguments, "--out", "writable")[0] == 0
    finally:
        subprocess.run(["umount", dataset], check=True)
    assert run_cli(*arguments, "--out", "reference")[0] == 0
    assert snapshot_directory("writable") == snapshot_directory("reference")
