"""Reruns never overwrite manual edits, in current results and in those of version 0.3.0."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

import ctc_tool
from ctc_tool.errors import InputError
from ctc_tool.io.edit_detection import find_edit
from ctc_tool.io.images.labels import write_labels
from ctc_tool.io.results import atomic_edit_result, check_result_directory, load_result
from ctc_tool.pipeline.save import save_result, write_result
from ctc_tool.simulate import simulate, write_simulation
from tests.support.files import snapshot_directory

RELEASED_RESULT = Path(__file__).parents[1] / "released" / "batch-0.3.0" / "out" / "A1"


def erase_pixel(directory, write=write_labels):
    """Edit a mask so that it stays consistent with the track file, by default in its encoding."""
    labels = tifffile.imread(directory / "mask001.tif")
    labels.flat[np.flatnonzero(labels)[0]] = 0
    write(directory / "mask001.tif", labels)


def erase_cell(directory):
    labels = tifffile.imread(directory / "mask001.tif")
    write_labels(directory / "mask001.tif", np.where(labels == 1, 0, labels))


def toggle_last_parent(directory):
    """Remove the parent of the last track, or give it one."""
    *text, parent = (directory / "res_track.txt").read_text().split(" ")
    (directory / "res_track.txt").write_text(" ".join([*text, "0\n" if int(parent) else "1\n"]))


def reverse_track_lines(directory):
    lines = (directory / "res_track.txt").read_text().splitlines(keepends=True)
    (directory / "res_track.txt").write_text("".join(reversed(lines)))


EDITS = {
    "pixel": erase_pixel,
    "pixel with another encoding": lambda directory: erase_pixel(directory, tifffile.imwrite),
    "pixel with another writer": lambda directory: erase_pixel(directory, cv2.imwrite),
    "cell": erase_cell,
    "parent": toggle_last_parent,
    "line order": reverse_track_lines,
    "added mask": lambda path: shutil.copyfile(path / "mask001.tif", path / "mask099.tif"),
    "other suffix": lambda path: shutil.copyfile(path / "mask001.tif", path / "mask001.tiff"),
    "edits file": lambda directory: (directory / "edits.jsonl").touch(),
}


def reset_modification_times(directory):
    for path in directory.iterdir():
        os.utime(path, (1e9, 1e9))


@pytest.fixture
def current_result(family, tmp_path):
    save_result(family, tmp_path / "current")
    return tmp_path / "current"


@pytest.fixture
def released_result(tmp_path):
    directory = shutil.copytree(RELEASED_RESULT, tmp_path / "released")
    reset_modification_times(directory)
    return directory


@pytest.fixture(params=["current_result", "released_result"])
def result_directory(request):
    return request.getfixturevalue(request.param)


def assert_is_protected(directory, other_result):
    snapshot = snapshot_directory(directory)
    for operation in (check_result_directory, lambda path: save_result(other_result, path)):
        with pytest.raises(InputError, match=r"was not replaced.*manual edits.*`folder`"):
            operation(directory)
    assert snapshot_directory(directory) == snapshot


@pytest.mark.parametrize("edit", EDITS)
def test_edited_result_is_not_replaced(result_directory, family, edit):
    EDITS[edit](result_directory)
    assert_is_protected(result_directory, family)


@pytest.mark.parametrize("edit", [name for name in EDITS if name != "pixel"])
def test_edit_of_released_result_is_detected_without_modification_times(released_result, edit):
    EDITS[edit](released_result)
    reset_modification_times(released_result)
    assert find_edit(released_result)


def test_unedited_result_is_replaced(result_directory, empty_result):
    for name in ("TRA_log.txt", "notes.txt"):
        (result_directory / name).write_text("text")
    check_result_directory(result_directory)
    save_result(empty_result, result_directory)
    assert load_result(result_directory).tracks == []
    assert find_edit(result_directory) is None


def test_result_with_deleted_files_is_replaced(current_result, empty_result):
    for name in ("mask001.tif", "res_track.txt"):
        (current_result / name).unlink()
    save_result(empty_result, current_result)
    assert load_result(current_result).tracks == []


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="requires sha256sum")
def test_checksum_file_is_accepted_by_sha256sum(family, tmp_path):
    family.lineage.remove_edge(0, 3)
    save_result(family, tmp_path)
    command = ["sha256sum", "--check", "--strict", "checksums.sha256"]
    assert subprocess.check_output(command, cwd=tmp_path).count(b"OK") == 10


@pytest.mark.parametrize("command", ["track cells/01 --out cells/01_RES", "run cells 01"])
def test_command_refuses_before_tracking(run_cli, tmp_path, command):
    write_simulation(simulate(frames=3, size=64, cells=2), tmp_path / "cells")
    arguments = [*command.split(), "--masks", "cells/01_ERR_SEG"]
    assert [run_cli(*arguments)[0] for _ in range(2)] == [0, 0]
    erase_pixel(tmp_path / "cells" / "01_RES")
    snapshot = snapshot_directory(tmp_path)
    exit_code, _, stderr = run_cli(*arguments)
    (message,) = stderr.splitlines()
    assert exit_code == 2 and "mask001.tif changed" in message and "--out" in message
    assert snapshot_directory(tmp_path) == snapshot


def test_result_of_python_api_is_replaceable(tmp_path, fake_network):
    simulation = simulate(frames=3, size=64, cells=2)
    for result in (
        ctc_tool.track(simulation.images, diameter=24),
        ctc_tool.link(simulation.labels),
    ):
        ctc_tool.save(result, tmp_path / "a")
        ctc_tool.save(ctc_tool.load(tmp_path / "a"), tmp_path / "b")
        assert find_edit(tmp_path / "a") is find_edit(tmp_path / "b") is None


def test_lineage_edits_can_be_saved_in_place_and_are_then_protected(current_result, make_family):
    result = load_result(current_result)
    for edge in list(result.lineage.edges)[:2]:
        result.lineage.remove_edge(*edge)
        save_result(result, current_result)
        assert_is_protected(current_result, make_family())
    assert load_result(current_result).lineage.number_of_edges() == 7


def test_script_that_repeats_its_lineage_edit_can_be_rerun(make_family, tmp_path):
    for result in (make_family(), make_family()):
        result.lineage.remove_edge(0, 3)
        save_result(result, tmp_path)
    assert_is_protected(tmp_path, make_family())


@pytest.mark.parametrize("target_name", ["current", "copy"])
def test_file_edit_stays_protected_after_load_and_save(current_result, family, target_name):
    erase_pixel(current_result)
    target = current_result.with_name(target_name)
    save_result(load_result(current_result), target)
    assert_is_protected(target, family)


def test_file_edit_after_load_is_not_overwritten(current_result):
    result = load_result(current_result)
    erase_pixel(current_result)
    assert_is_protected(current_result, result)


@pytest.mark.parametrize("is_foreign", [False, True], ids=["own", "another tool's"])
def test_deliberate_edit_replaces_result_and_edits_file(current_result, family, is_foreign):
    erase_pixel(current_result)
    for name in ("run.json", "confidence.csv", "checksums.sha256") if is_foreign else ():
        (current_result / name).unlink()
    first, second = (f'{{"action": "delete", "cell": [{t}, 0, 0]}}' for t in range(2))
    for edits_text in (first, second, None):
        with atomic_edit_result(current_result) as staging_directory:
            result = load_result(current_result)
            result.lineage.remove_edge(*next(iter(result.lineage.edges)))
            write_result(result, staging_directory)
            if edits_text:
                (staging_directory / "edits.jsonl").write_text(edits_text)
        assert (current_result / "edits.jsonl").read_text() == (edits_text or second)
    assert load_result(current_result).lineage.number_of_edges() == 6
    assert_is_protected(current_result, family)


def test_rerun_that_waits_for_editor_does_not_overwrite_its_edit(
    current_result, empty_result, lock_contended
):
    with ThreadPoolExecutor(1) as pool:
        with atomic_edit_result(current_result) as staging_directory:
            rerun = pool.submit(save_result, empty_result, current_result)
            assert lock_contended.wait(60)
            write_result(load_result(current_result), staging_directory)
        with pytest.raises(InputError, match="was not replaced"):
            rerun.result()
    assert len(load_result(current_result).tracks) == 8


def test_deliberate_edit_requires_result(tmp_path):
    (tmp_path / "man_track.txt").touch()
    for directory in (tmp_path, tmp_path / "missing"):
        with pytest.raises(InputError), atomic_edit_result(directory):
            pass
    assert [path.name for path in tmp_path.iterdir()] == ["man_track.txt"]


def test_result_with_one_very_large_frame_number_is_rejected(result_directory):
    shutil.copyfile(result_directory / "mask001.tif", result_directory / "mask20270106.tif")
    with pytest.raises(InputError, match="20270106"):
        load_result(result_directory)
    (result_directory / "run.json").unlink()
    (result_directory / "confidence.csv").unlink()
    write_labels(
        result_directory / "mask20270106.tif", 0 * tifffile.imread(result_directory / "mask001.tif")
    )
    with pytest.raises(InputError, match="20270106"):
        load_result(result_directory)
