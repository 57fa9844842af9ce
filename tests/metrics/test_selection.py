"""Validation and scoring of results that cover only a part of their movie."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile

import ctc_tool
from ctc_tool.core.selection import Selection
from ctc_tool.errors import InputError
from ctc_tool.io.ctc.track_file import TrackLine, clip_track_lines
from ctc_tool.metrics import Source, validate
from ctc_tool.report import write_report
from ctc_tool.simulate import simulate, write_simulation

MOVIE = simulate(8, 96, 3, seed=2, speed=0.05, cycle=500)


@pytest.fixture
def dataset(tmp_path):
    write_simulation(MOVIE, tmp_path / "cells")
    return tmp_path / "cells"


@pytest.mark.parametrize(
    "selection",
    [{"frames": "2:5"}, {"crop": "10:70,0:50"}, {"z": 1}, {"z": "max", "frames": ":4"}],
    ids=str,
)
def test_validation_applies_recorded_selection(selection, tmp_path, fake_network):
    is_3d = "z" in selection
    images = np.stack([MOVIE.images] * 2, 1) if is_3d else MOVIE.images
    tifffile.imwrite(tmp_path / "movie.tif", images, metadata={"axes": "TZYX" if is_3d else "TYX"})
    result = ctc_tool.track(tmp_path / "movie.tif", diameter=24, fast=True, **selection)
    ctc_tool.save(result, tmp_path / "result")
    assert validate(tmp_path / "result", tmp_path / "movie.tif") == []
    (tmp_path / "result" / "mask001.tif").unlink()
    breaches = validate(tmp_path / "result", tmp_path / "movie.tif")
    assert (breaches[0].rule, breaches[0].frame) == ("mask-missing", 1)


@pytest.mark.parametrize(("start", "stop"), [(0, 4), (3, 6), (5, 8)])
def test_frame_range_is_scored_against_same_frames_of_truth(start, stop, dataset, tmp_path):
    result = ctc_tool.track(MOVIE.images, MOVIE.labels, frames=(start, stop))
    ctc_tool.save(result, tmp_path / "result")
    for source in (result, tmp_path / "result"):
        evaluation = ctc_tool.score(source, dataset / "01_GT")
        assert (evaluation.scores["SEG"], evaluation.scores["TRA"]) == (1, 1)
        assert f"Only frames {start} to {stop - 1} of" in evaluation.notes[0]


def test_truth_of_selected_frames_is_not_shifted():
    result = ctc_tool.track(MOVIE.images, MOVIE.labels, frames="1:5")
    evaluation = ctc_tool.score(result, Source.from_arrays(result.labels, result.tracks))
    assert (evaluation.scores["SEG"], evaluation.scores["TRA"], evaluation.notes) == (1, 1, [])


def test_frame_range_without_annotations_is_rejected(family):
    metadata = family.metadata.model_copy(update={"selection": Selection(frames=(10, 17))})
    with pytest.raises(InputError, match=r"covers frames 10 to 16 .* annotates none"):
        ctc_tool.score(replace(family, metadata=metadata), Source.from_arrays(family.labels[:3]))


def test_report_locates_errors_within_frame_range(dataset, tmp_path, monkeypatch):
    labels = MOVIE.labels.copy()
    y, x = np.argwhere(labels[5] == 1).mean(0)
    labels[5][labels[5] == 1] = 0
    result = ctc_tool.track(dataset / "01", labels, frames="3:6")
    pages = []
    monkeypatch.setattr(
        "ctc_tool.report.writer.build_page_data",
        lambda result, movie, review_lists, z: pages.append(review_lists) or {},
    )
    write_report(result, out=tmp_path / "report.html", truth=dataset / "01_GT")
    [item] = [item for item in pages[0][0]["items"] if item["value"] == "FN"]
    assert (item["t"], item["detail"]) == (2, "Frame 5 · true track 1")
    assert (item["y"], item["x"]) == pytest.approx((y, x), abs=1)


def test_clipped_tracks_keep_only_parents_within_range():
    lines = [(1, 0, 1, 0), (2, 2, 3, 1), (3, 2, 9, 1), (4, 4, 4, 2), (5, 6, 9, 2)]
    assert clip_track_lines(map(TrackLine._make, lines), 2, 6) == [
        (2, 0, 1, 0),
        (3, 0, 3, 0),
        (4, 2, 2, 2),
    ]
