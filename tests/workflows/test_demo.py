"""The demo workflow, on a shortened movie."""

import pytest

from ctc_tool.errors import InputError
from ctc_tool.io.results import load_result
from ctc_tool.workflows import demo
from tests.support.files import snapshot_directory


@pytest.mark.slow
def test_demo_tracks_accurately_and_replaces_previous_output(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "FRAME_COUNT", 6)
    scores = demo.run_demo(tmp_path).scores
    assert scores["DET"] > 0.97
    assert scores["LNK"] > 0.95
    assert scores["BC(1)"] == 1
    (tmp_path / "notes.txt").write_text("user data")
    (tmp_path / "01_RES" / "cells.csv").write_text("user data")
    monkeypatch.setattr(demo, "FRAME_COUNT", 2)
    demo.run_demo(tmp_path)
    expected_names = {*demo.OUTPUT_DESCRIPTIONS, demo.CHECKSUM_FILE, "notes.txt"}
    assert {path.name for path in tmp_path.iterdir()} == expected_names
    assert (tmp_path / "01_RES" / "cells.csv").read_text() == "user data"
    assert len(list((tmp_path / "01_RES").glob("mask*.tif"))) == 2
    assert load_result(tmp_path / "01_RES").metadata.source.path == str(tmp_path / "01")
    assert "2 frames of" in (tmp_path / demo.REPORT_FILE).read_text("utf-8")


def test_demo_rejects_directory_with_unrelated_files(tmp_path):
    (tmp_path / "01").mkdir()
    with pytest.raises(InputError, match="new or empty directory"):
        demo.run_demo(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["01"]


@pytest.mark.parametrize("name", ["01_RES/res_track.txt", "01_GT/TRA/man_track.txt"])
@pytest.mark.slow
def test_edited_demo_is_rejected_before_simulation(tmp_path, monkeypatch, name):
    monkeypatch.setattr(demo, "FRAME_COUNT", 2)
    demo.run_demo(tmp_path)
    (tmp_path / name).write_text("1 0 1 0\n")
    edited_snapshot = snapshot_directory(tmp_path)
    monkeypatch.delattr(demo, "simulate")
    with pytest.raises(InputError, match=r"was not replaced.*_track\.txt changed"):
        demo.run_demo(tmp_path)
    assert snapshot_directory(tmp_path) == edited_snapshot
