"""Atomic writes lose no data and never leave partial output that appears complete."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import pytest

from ctc_tool.core.result import Result
from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.atomic import (
    STAGING_DIRECTORY_NAME,
    atomic_write_directory,
    atomic_write_file,
    lock_directory,
)
from ctc_tool.io.results import check_result_directory, load_result
from ctc_tool.pipeline.save import save_result
from tests.support.files import snapshot_directory


@pytest.fixture
def output_directory(family, tmp_path):
    """Return a directory that contains a saved result of 7 frames."""
    save_result(family, tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def expected_snapshot(empty_result, tmp_path):
    """Return the snapshot of `empty_result` (2 frames) saved into a new directory."""
    save_result(empty_result, tmp_path / "expected")
    return snapshot_directory(tmp_path / "expected")


def test_overwrite_removes_stale_files_and_keeps_user_files(
    output_directory, empty_result, expected_snapshot
):
    for name in ("TRA_log.txt", "SEG_log.txt", "my_log.txt", "notes.txt", ".hidden"):
        (output_directory / name).write_text("x")
    save_result(empty_result, output_directory)
    assert snapshot_directory(output_directory) == expected_snapshot | dict.fromkeys(
        ("my_log.txt", "notes.txt", ".hidden"), b"x"
    )


@pytest.mark.parametrize(
    "names",
    [
        ["t000.tif"],
        ["TRA/man_track.txt"],
        ["mask000.tif", "res_track.txt"],
        ["run.json", "mask000.tif"],
        ["thesis.tex"],
    ],
    ids=["images", "truth", "another tool's result", "another tool's metadata", "other"],
)
def test_foreign_directory_is_rejected_and_unchanged(family, tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("{}")
    before = snapshot_directory(tmp_path)
    for operation in (check_result_directory, lambda directory: save_result(family, directory)):
        with pytest.raises(InputError, match="new or empty directory"):
            operation(tmp_path)
        with pytest.raises(InputError, match="is not a directory"):
            operation(tmp_path / names[0] / "subdirectory")
    assert snapshot_directory(tmp_path) == before


def test_directory_check_writes_nothing(tmp_path):
    check_result_directory(tmp_path / "a" / "b")
    assert not list(tmp_path.iterdir())


def test_directory_check_rejects_read_only_parent(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Root ignores permission bits.
    with pytest.raises(InputError, match=r"read-only.*`folder`"):
        check_result_directory(tmp_path / "01_RES")


@pytest.mark.parametrize("name", [".", "../link"])
def test_output_directory_is_never_renamed(family, tmp_path, monkeypatch, name):
    (tmp_path / "real" / "lost+found").mkdir(parents=True)
    (tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(tmp_path / "real")
    save_result(family, name)
    save_result(family, name)
    assert Path("res_track.txt").exists() and Path("lost+found").exists()
    assert (tmp_path / "link").is_symlink()


def test_commit_recovers_from_kill_before_any_rename(
    output_directory, empty_result, expected_snapshot, tmp_path, monkeypatch
):
    """A copy of the directory before each rename simulates a process killed at that point."""
    previous_snapshot, copies, rename = snapshot_directory(output_directory), [], Path.rename

    def copy_and_rename(source, target):
        copies.append(shutil.copytree(output_directory, tmp_path / f"killed{len(copies)}"))
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", copy_and_rename)
        save_result(empty_result, output_directory)
    assert len(copies) > len(previous_snapshot)
    for directory in copies:
        visible_entries = {
            name: content
            for name, content in snapshot_directory(directory).items()
            if not name.startswith(STAGING_DIRECTORY_NAME)
        }
        assert "res_track.txt" not in visible_entries or visible_entries in (
            previous_snapshot,
            expected_snapshot,
        )
        save_result(empty_result, directory)
        assert snapshot_directory(directory) == expected_snapshot


@pytest.mark.parametrize("uint32_first", [False, True])
def test_track_file_is_removed_first_and_committed_last(
    family, tmp_path, monkeypatch, uint32_first
):
    uint32_result = Result(
        family.lineage, family.metadata, {node: 70_000 + node for node in family.lineage}
    )
    results, renamed, rename = (
        [uint32_result, family] if uint32_first else [family, uint32_result],
        [],
        Path.rename,
    )
    monkeypatch.setattr(
        Path, "rename", lambda source, target: renamed.append(source.name) or rename(source, target)
    )
    for result in results:
        renamed.clear()
        with pytest.raises(CtcToolError) if result is uint32_result else nullcontext():
            save_result(result, tmp_path)
    commit_renames = renamed[len(renamed) - renamed[::-1].index("draft") :]
    track_files = ["res_track.txt", "uint32_track.txt"]
    expected = track_files[::-1] if uint32_first else track_files
    assert [commit_renames[0], commit_renames[-1]] == expected


def test_keyboard_interrupt_during_commit_completes_commit(
    output_directory, empty_result, expected_snapshot, monkeypatch
):
    call_counter, rename = itertools.count(), Path.rename

    def rename_with_interrupt(source, target):
        if next(call_counter) == 4:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_with_interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_result(empty_result, output_directory)
    assert snapshot_directory(output_directory) == expected_snapshot


def test_concurrent_writers_are_serialized(
    output_directory, empty_result, expected_snapshot, lock_contended
):
    with ThreadPoolExecutor(1) as pool:
        with atomic_write_directory(output_directory, lambda directory: True) as pending_path:
            second_writer = pool.submit(save_result, empty_result, output_directory)
            assert lock_contended.wait(60)
            for path in output_directory.glob("[!.]*"):
                shutil.copy(path, pending_path)
            (pending_path / "TRA_log.txt").touch()
        second_writer.result()
    assert snapshot_directory(output_directory) == expected_snapshot
    assert load_result(output_directory).metadata.frame_count == 2


def test_kept_file_is_never_overwritten(tmp_path):
    (tmp_path / "a").write_text("user data")
    with (
        pytest.raises(InputError, match="would be overwritten"),
        atomic_write_directory(
            tmp_path, lambda directory: True, should_keep=lambda entry: True
        ) as pending_path,
    ):
        (pending_path / "a").write_text("new")
    assert snapshot_directory(tmp_path) == {"a": b"user data"}


def test_failed_write_keeps_previous_file(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    with (
        pytest.raises(KeyboardInterrupt),
        atomic_write_file(tmp_path / "a.csv", Path.exists) as pending_path,
    ):
        pending_path.write_text("partial")
        raise KeyboardInterrupt
    assert snapshot_directory(tmp_path) == {"a.csv": b"old"}


@pytest.mark.skipif(os.geteuid() != 0, reason="chown requires root")
def test_output_of_root_process_inherits_directory_owner(family, tmp_path):
    os.chown(tmp_path, 1234, 4321)
    save_result(family, tmp_path / "new" / "out")
    with atomic_write_file(tmp_path / "tables" / "a.csv", Path.exists) as pending_path:
        pending_path.touch()
    assert {(path.stat().st_uid, path.stat().st_gid) for path in tmp_path.rglob("*")} == {
        (1234, 4321)
    }


def record_file_operations(monkeypatch):
    """Return a list that receives ("fsync", inode) and ("rename", source path) events."""
    events = []
    monkeypatch.setattr(os, "fsync", lambda file: events.append(("fsync", os.fstat(file).st_ino)))
    for name in ("rename", "replace"):

        def record_and_rename(source, target, rename=getattr(Path, name)):  # noqa: B008
            events.append(("rename", source))
            return rename(source, target)

        monkeypatch.setattr(Path, name, record_and_rename)
    return events


def test_new_result_is_synced_before_previous_result_is_removed(
    output_directory, empty_result, monkeypatch
):
    events = record_file_operations(monkeypatch)
    save_result(empty_result, output_directory)
    first_removal = events.index(("rename", output_directory / "res_track.txt"))
    expected_events = {("fsync", path.stat().st_ino) for path in output_directory.iterdir()}
    assert len(expected_events) == 6
    assert expected_events <= set(events[:first_removal])
    assert events[-1] == ("fsync", output_directory.stat().st_ino)


def test_new_file_is_synced_before_it_replaces_previous_file(tmp_path, monkeypatch):
    events = record_file_operations(monkeypatch)
    with atomic_write_file(tmp_path / "a.csv", Path.exists) as pending_path:
        pending_path.write_text("new")
    assert events == [
        ("fsync", (tmp_path / "a.csv").stat().st_ino),
        ("rename", pending_path),
        ("fsync", tmp_path.stat().st_ino),
    ]


def test_sync_error_keeps_previous_result(output_directory, empty_result, monkeypatch):
    previous_snapshot = snapshot_directory(output_directory)
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.EDQUOT, "Quota exceeded")))
    with pytest.raises(CtcToolError, match="Quota exceeded"):
        save_result(empty_result, output_directory)
    assert snapshot_directory(output_directory) == previous_snapshot


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
@pytest.mark.filterwarnings("error")
def test_writers_are_serialized_without_flock_and_fsync(
    family, empty_result, expected_snapshot, tmp_path, monkeypatch, lock_contended, error_number
):
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(error_number, "Unsupported")))
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.EINVAL, "Unsupported")))
    directory = tmp_path / "out"
    save_result(family, directory)
    with ThreadPoolExecutor(1) as pool:
        with lock_directory(directory):
            second_writer = pool.submit(save_result, empty_result, directory)
            assert lock_contended.wait(60)
            assert (directory / "mask006.tif").exists()
        second_writer.result()
    assert snapshot_directory(directory) == expected_snapshot


@pytest.mark.slow
def test_lock_of_killed_process_is_reclaimed_without_flock(family, tmp_path, monkeypatch):
    program = """
import errno, fcntl, os, pathlib, sys, unittest.mock
from ctc_tool.io.atomic import lock_directory
fcntl.flock = unittest.mock.Mock(side_effect=OSError(errno.ENOLCK, "Unsupported"))
with lock_directory(pathlib.Path(sys.argv[1])):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    assert list((tmp_path / STAGING_DIRECTORY_NAME).iterdir())
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "Unsupported")))
    save_result(family, tmp_path)
    assert not (tmp_path / STAGING_DIRECTORY_NAME).exists()
