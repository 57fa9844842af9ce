"""Figures and exchange formats, the choice of format, and source coordinates."""

import re
from dataclasses import replace
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import roifile
import tifffile
from skimage.measure import grid_points_in_poly

import ctc_tool
from ctc_tool.cli.export import Format
from ctc_tool.core.selection import Selection
from ctc_tool.errors import InputError
from ctc_tool.pipeline.export_formats import EXPORT_FORMATS
from tests.support.labelled_results import create_random_labels, create_result

CALIBRATION = {"pixel_size": 0.5, "frame_interval": 10}
IMAGEJ_OPTIONS = {"imagej": True, "resolution": (2, 2)}
IMAGEJ_HEADER = {"axes": "TYX", "unit": "um", "finterval": 600}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_svg_texts(path):
    return [element.text for element in ElementTree.parse(path).findall(".//{*}text")]


def test_command_offers_every_format():
    assert get_args(Format) == EXPORT_FORMATS


@pytest.mark.parametrize(
    ("name", "expected_start"),
    [
        *[("a.csv", b"movie,frame,"), ("a.XML", b"<?xml"), ("a.zip", b"PK")],
        *[("a.nwk", b"(("), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")],
    ],
)
def test_format_defaults_from_the_suffix(family, name, expected_start):
    ctc_tool.export(family, name)
    assert Path(name).read_bytes().startswith(expected_start)


@pytest.mark.parametrize("name", ["cycles.csv", "plate_MSD.csv", "a.txt", "out"])
def test_ambiguous_name_requires_a_format(family, name):
    with pytest.raises(InputError, match="Set `format` to one of csv, cycles, tracks, msd"):
        ctc_tool.export(family, name)


def test_svg_format_follows_a_pdf_suffix(family):
    ctc_tool.export(family, "a.pdf", "svg")
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("name", "arguments", "expected_message"),
    [
        ("a.csv", {"color_by": "area"}, "`color_by` does not apply to the csv format"),
        ("a.xml", {"conditions": {"0": "a"}}, "`conditions` does not apply"),
        ("a.svg", {"color_by": "mean_intensity_c0"}, "Intensities require `images`.* mean_speed"),
        ("a.nwk", {"lineages": [1, 77]}, "IDs of no cell: 77"),
    ],
)
def test_invalid_argument_is_rejected(family, name, arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        ctc_tool.export(family, name, **arguments)
    assert not Path(name).exists()


def test_newick_has_one_tree_per_lineage(family, make_family):
    ctc_tool.export(family, "a.nwk")
    expected = "((cell7:1,cell8:1)cell4:4,cell5:2)cell1:2;\ncell2:2;\ncell3:1;\n"
    assert Path("a.nwk").read_text() == expected
    ctc_tool.export(make_family(**CALIBRATION), "a.nwk", lineages=[7])
    assert Path("a.nwk").read_text() == "((cell7:10,cell8:10)cell4:40,cell5:20)cell1:20;\n"


def test_figure_shows_only_the_chosen_lineages(make_family):
    result = make_family()
    result = replace(
        result, stored_labels={n: 100 + t.label for t in result.tracks for n in t.nodes}
    )
    ctc_tool.export(result, "a.svg", lineages=[104, 103], color_by="fate")
    texts = read_svg_texts("a.svg")
    cell_ids = {text for text in texts if re.fullmatch(r"1\d\d", text)}
    assert cell_ids == {"101", "103", "104", "105", "107", "108"}
    assert {"fate: divided", "fate: lost", "Frame"} <= set(texts)


def test_figure_colors_span_the_values_and_mark_unknown_ones(family):
    ctc_tool.export(family, "a.svg", color_by="generation")
    colors = set(re.findall(r"stroke: (#\w+)", Path("a.svg").read_text()))
    assert {"#440154", "#21918c", "#fde725"} <= colors  # viridis at 0, 0.5 and 1
    assert "#c8c8c8" not in colors
    ctc_tool.export(family, "a.svg", color_by="area")
    assert Path("a.svg").read_text().count("stroke: #c8c8c8") == 1


@pytest.mark.parametrize("shape", [(40, 50), (4, 20, 24)])
def test_rois_enclose_exactly_the_masks(shape):
    result = create_result([create_random_labels(shape, seed) for seed in range(2)])
    ctc_tool.export(result, "a.zip")
    expected = np.asarray(result.labels).reshape(2, -1, *shape[-2:])
    actual = np.zeros_like(expected)
    rois = roifile.roiread("a.zip")
    assert {roi.composite for roi in rois} == {True, False}
    for roi in rois:
        assert int(roi.name.split("-")[0]) == roi.t_position
        plane = actual[roi.t_position - 1, max(roi.z_position - 1, 0)]
        for outline in roi.coordinates(multi=True):
            is_inside = grid_points_in_poly(plane.shape, outline[:, ::-1] - 0.5)
            plane[is_inside] ^= int(re.search(r"track(\d+)", roi.name)[1])
    assert np.array_equal(actual, expected)


def export_trackmate(result, images):
    """Return the XML root and the path of its image."""
    ctc_tool.export(result, "a.xml", images=images)
    root = ElementTree.parse("a.xml")
    image = root.find("Settings/ImageData")
    return root, Path(image.get("folder"), image.get("filename"))


def test_trackmate_refers_to_a_source_that_opens_with_the_same_scale(family, frames, tmp_path):
    source = tmp_path / '<script>&".tif'
    tifffile.imwrite(source, frames[:7], metadata=IMAGEJ_HEADER, **IMAGEJ_OPTIONS)
    assert export_trackmate(family, source)[1] == source
    assert not Path("a_hyperstack.tif").exists()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ome": True, "metadata": {"axes": "TYX", "PhysicalSizeX": 0.5}},
        {"metadata": IMAGEJ_HEADER, "imagej": True, "resolution": (4, 4)},
        {"metadata": IMAGEJ_HEADER | {"unit": "nm"}, **IMAGEJ_OPTIONS},
        {"metadata": IMAGEJ_HEADER | {"finterval": 60}, **IMAGEJ_OPTIONS},
    ],
)
def test_trackmate_gets_a_hyperstack_if_the_source_opens_differently(make_family, frames, options):
    tifffile.imwrite("source.tif", frames[:7], **options)
    _, path = export_trackmate(make_family(**CALIBRATION), "source.tif")
    with tifffile.TiffFile(path) as file:
        assert (path.name, file.series[0].axes) == ("a_hyperstack.tif", "TYX")
        assert np.array_equal(file.asarray(), frames[:7])
        assert file.pages.first.resolution == (2, 2)
        header = file.imagej_metadata
    assert [header[key] for key in ("unit", "finterval", "tunit")] == ["micron", 10, "min"]


def test_hyperstack_does_not_overwrite_another_file(family, frames):
    tifffile.imwrite("a_hyperstack.tif", frames)
    with pytest.raises(InputError, match=r"a_hyperstack\.tif exists"):
        ctc_tool.export(family, "a.xml", images=frames[:7])
    assert np.array_equal(tifffile.imread("a_hyperstack.tif"), frames)


def test_trackmate_has_manual_settings_and_marks_unknown_quality(family):
    root, _ = export_trackmate(family, None)
    assert root.find("Settings/DetectorSettings").get("DETECTOR_NAME") == "MANUAL_DETECTOR"
    assert root.find("Settings/TrackerSettings").get("TRACKER_NAME") == "MANUAL_TRACKER"
    spots = {(spot.get("LABEL"), spot.get("FRAME")): spot.attrib for spot in root.iter("Spot")}
    qualities = [spots[key]["QUALITY"] for key in (("1", "0"), ("2", "1"), ("4", "2"))]
    assert qualities == ["-1", "-1", "0.8"]
    assert "AREA" not in spots["5", "3"]
    assert spots["5", "3"]["RADIUS"] == spots["5", "2"]["RADIUS"]


def test_3d_trackmate_is_in_physical_units(make_family):
    result = make_family(3, spacing=(2, 0.5, 0.25), frame_interval=10)
    root, path = export_trackmate(result, np.asarray(result.labels))
    spot, edge = (next(root.iter(tag)).attrib for tag in ("Spot", "Edge"))
    features = ("POSITION_Z", "POSITION_Y", "POSITION_X", "VOLUME")
    assert [float(spot[name]) for name in features] == [3, 5.5, 3.125, 9]
    assert float(edge["SPEED"]) == pytest.approx(np.hypot(1.5, 1) / 10)
    with tifffile.TiffFile(path) as file:
        assert (file.series[0].axes, file.imagej_metadata["spacing"]) == ("TZYX", 2)
        assert file.pages.first.resolution == (4, 2)


def test_exports_keep_the_frames_and_coordinates_of_the_source(make_family):
    selection = Selection(frames=(2, 9), crop=((5, 38), (10, 57)))
    result = make_family(selection=selection, **CALIBRATION)
    source = np.pad(result.labels, ((2, 1), (5, 3), (10, 4)))
    ctc_tool.export(result, "cells.csv", images=source)
    cells = pd.read_csv("cells.csv")
    columns = ["frame", "y", "x", "time_min", "y_um", "x_um"]
    assert cells.loc[0, columns].tolist() == [2, 16, 22.5, 20, 8, 11.25]
    assert (cells.mean_intensity_c0 == cells.track)[~cells.restored].all()
    cycles = result.to_dataframe("cycles")
    assert cycles.loc[0, ["birth", "end", "end_min", "cycle_length"]].tolist() == [2, 3, 30, 2]
    assert result.napari_tracks()[0][0].tolist() == [1, 0, 11, 12.5]

    ctc_tool.export(result, "a.zip")
    roi = roifile.roiread("a.zip")[0]
    assert (roi.t_position, roi.top, roi.left) == (3, 15, 20)
    root, path = export_trackmate(result, source)
    hyperstack = tifffile.imread(path)
    for spot in root.iter("Spot"):
        y, x = (int(float(spot.get(f"POSITION_{axis}")) / 0.5) for axis in "YX")
        assert hyperstack[int(spot.get("FRAME")), y, x] == int(spot.get("LABEL"))


def test_large_sums_keep_all_digits():
    labels = np.ones((1, 41, 41), np.uint16)
    ctc_tool.export(create_result(labels), "a.csv", images=labels * 65533)
    assert pd.read_csv("a.csv").sum_intensity_c0[0] == 41 * 41 * 65533
