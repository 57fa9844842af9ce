"""Each export format, read back with a third-party reader."""

import warnings
from pathlib import Path
from xml.etree import ElementTree

import geff
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import tifffile
from geff.convert import from_trackmate_xml_to_geff
from geff.validate.data import ValidationConfig

from ctc_tool.errors import InputError
from ctc_tool.pipeline.export import export_results
from ctc_tool.pipeline.export_formats import EXPORT_FORMATS
from ctc_tool.pipeline.save import save_result
from tests.support.files import snapshot_directory

CALIBRATION = {"pixel_size": 0.5, "frame_interval": 10}


def export_table(results, format, tmp_path, images=None):
    export_results(results, format, tmp_path / f"{format}.csv", images)
    return pd.read_csv(tmp_path / f"{format}.csv")


def test_csv_has_one_row_per_detection(make_family, tmp_path):
    table = export_table(make_family(**CALIBRATION), "csv", tmp_path).set_index(["track", "frame"])
    assert len(table) == 12
    linked_row = table.loc[1, 1]
    assert linked_row[["y", "x", "area", "speed"]].tolist() == [14, 16.5, 18, 5]
    physical_columns = ["y_um", "x_um", "area_um2", "speed_um_per_min", "time_min"]
    assert linked_row[physical_columns].tolist() == [7, 8.25, 4.5, 0.25, 10]
    row_after_gap = table.loc[6, 5]
    assert row_after_gap[["parent", "cell", "lineage", "speed", "confidence"]].tolist() == [
        4,
        4,
        1,
        3,
        0.25,
    ]
    assert table.index[table.restored].tolist() == [(5, 3)]
    assert table.loc[1, 0][["speed", "confidence"]].isna().all()


def test_csv_omits_physical_units_without_calibration(family, make_family, tmp_path):
    assert export_table(family, "csv", tmp_path).filter(regex="_um|_min").columns.empty
    table_3d = export_table(make_family(3, **CALIBRATION), "csv", tmp_path)
    assert table_3d.filter(regex="_um").columns.tolist() == ["y_um", "x_um"]
    assert table_3d.loc[0, ["z", "area"]].tolist() == [1.5, 36]


def test_images_add_channel_intensities_and_missing_calibration(family, frames, tmp_path):
    channels, metadata = (
        np.stack([frames[:7], ~frames[:7]], 1),
        {"axes": "TCYX", "PhysicalSizeX": 2},
    )
    tifffile.imwrite(tmp_path / "a.ome.tif", channels, metadata=metadata)
    table = export_table(family, "csv", tmp_path, tmp_path / "a.ome.tif")
    for row in table[~table.restored].itertuples():
        means = channels[row.frame][:, family.labels[row.frame] == row.track].mean(1)
        assert [row.mean_intensity_c0, row.mean_intensity_c1] == pytest.approx(means)
        assert row.x_um == 2 * row.x
    with pytest.raises(InputError, match="11 frames of 33x47, but the result has 7"):
        export_table(family, "csv", tmp_path, frames)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_cycles_join_tracks_across_gaps(make_family, tmp_path, dimensions):
    table = export_table(make_family(dimensions, **CALIBRATION), "cycles", tmp_path).set_index(
        "cell"
    )
    columns = ["mother", "generation", "birth", "end", "fate", "complete", "missed_frames"]
    assert table[columns].T.to_dict("list") == {
        1: [0, 0, 0, 1, "divided", False, 0],
        2: [0, 0, 0, 1, "left", False, 0],
        3: [0, 0, 0, 0, "lost", False, 0],
        4: [1, 1, 2, 5, "divided", True, 1],
        5: [1, 1, 2, 3, "lost", False, 1],
        7: [4, 2, 6, 6, "movie_end", False, 0],
        8: [4, 2, 6, 6, "movie_end", False, 0],
    }
    assert table.loc[4, ["cycle_length", "cycle_length_min"]].tolist() == [4, 40]
    expected_confidences = [0.3666667, np.nan, np.nan, 0.25, 0.5, 0.9, 0.6]
    np.testing.assert_allclose(table.lowest_confidence, expected_confidences)


@pytest.mark.parametrize(("format", "row_count"), [("csv", 12), ("cycles", 7)])
def test_multiple_results_are_concatenated_with_escaped_names(
    make_family, run_cli, format, row_count
):
    names = ["=1+1", '<script>, "é"', "A1/img", "A2/img"]
    for name in names:
        save_result(make_family(**CALIBRATION if name == "A2/img" else {}), name)
    assert run_cli("export", *names, "--format", format, "--out", "all.csv")[0] == 0
    table = pd.read_csv("all.csv")
    assert table.movie.value_counts().to_dict() == dict.fromkeys(["'=1+1", *names[1:]], row_count)
    assert set(table.movie[table.filter(like="_min").notna().any(axis=1)]) == {"A2/img"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dimensions", [2, 3])
def test_geff_export_matches_lineage_and_calibration(make_family, tmp_path, dimensions):
    result = make_family(dimensions, **CALIBRATION)
    export_results(result, "geff", tmp_path / "a.geff")
    validation_config = ValidationConfig(graph=True, lineage=True, tracklet=True)
    graph, metadata = geff.read(tmp_path / "a.geff", data_validation=validation_config)
    axes = "zyx"[-dimensions:]
    assert nx.is_isomorphic(
        graph,
        result.lineage,
        lambda a, b: (a["t"], *(a[axis] for axis in axes)) == (b["t"], *b["position"]),
        lambda a, b: (
            (a["kind"], str(a.get("confidence", np.nan))) == (b["kind"], str(b["confidence"]))
        ),
    )
    assert [axis.name for axis in metadata.axes] == ["t", *axes]
    scales = [(axis.scale, axis.scaled_unit) for axis in metadata.axes]
    assert (scales[0], scales[-1]) == ((10, "minute"), (0.5, "micrometer"))


@pytest.mark.parametrize(
    ("dimensions", "pixel_size", "unit"), [(2, 0.5, "micron"), (3, 1, "pixel")]
)
def test_trackmate_export_matches_lineage_and_calibration(
    make_family, tmp_path, dimensions, pixel_size, unit
):
    result, images = make_family(dimensions, **CALIBRATION), tmp_path / "movie.tif"
    tifffile.imwrite(
        images, np.full((7, *result.metadata.shape), 9, np.uint8), photometric="minisblack"
    )
    export_results(result, "trackmate", tmp_path / "a.xml", images)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The converter warns about absent display settings.
        warnings.filterwarnings("error", ".*not found in the attributes")
        from_trackmate_xml_to_geff(tmp_path / "a.xml", tmp_path / "a.geff")
        graph, metadata = geff.read(tmp_path / "a.geff")

    def is_same_detection(spot, node):
        position = [spot[f"POSITION_{axis}"] / pixel_size for axis in "ZYX"[-dimensions:]]
        return (spot["POSITION_T"], *position) == (10 * node["t"], *node["position"])

    assert nx.is_isomorphic(graph, result.lineage, is_same_detection)
    means = {(spot["RESTORED"], spot.get("MEAN_INTENSITY_CH1")) for spot in graph.nodes.values()}
    assert means == {(0, 9), (1, None)}
    assert [axis.unit for axis in metadata.axes] == [unit, unit, unit, "min"]
    assert Path(metadata.related_objects[0].path) == tmp_path / "a_hyperstack.tif"


def test_empty_result_exports_in_all_formats(empty_result, tmp_path):
    assert export_table(empty_result, "csv", tmp_path, np.zeros((2, 33, 47))).empty
    assert export_table(empty_result, "cycles", tmp_path).empty
    export_results(empty_result, "geff", tmp_path / "a.geff")
    assert len(geff.read(tmp_path / "a.geff")[0]) == 0
    export_results(empty_result, "trackmate", tmp_path / "a.xml")
    assert ElementTree.parse(tmp_path / "a.xml").find("Model/AllSpots").get("nspots") == "0"


@pytest.mark.parametrize("format", EXPORT_FORMATS)
def test_export_overwrites_only_previous_export(family, empty_result, tmp_path, format):
    export_results(family, format, tmp_path / "a" / "out")
    export_results(empty_result, format, tmp_path / "b" / "out")
    export_results(family, format, tmp_path / "b" / "out")
    assert snapshot_directory(tmp_path / "a") == snapshot_directory(tmp_path / "b")
    (tmp_path / "unrelated.csv").write_text("movie,dose\n")
    initial_snapshot = snapshot_directory(tmp_path)
    for occupied_path in (tmp_path / "unrelated.csv", tmp_path):
        with pytest.raises(InputError, match="Give `out`"):
            export_results(family, format, occupied_path)
    assert snapshot_directory(tmp_path) == initial_snapshot


def test_invalid_format_or_result_count_is_rejected(family, frames, tmp_path):
    with pytest.raises(InputError, match="`format='geff'` requires exactly one result, got 2"):
        export_results([family, family], "geff", tmp_path / "out")
    with pytest.raises(InputError, match="`images` requires exactly one result"):
        export_results([family, family], "csv", tmp_path / "out", frames)
    with pytest.raises(InputError, match="csv, cycles, tracks, msd, review, geff, trackmate"):
        export_results(family, "xlsx", tmp_path / "out")
