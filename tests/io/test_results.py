"""Saving and loading of results."""

import json
import math

import networkx as nx
import numpy as np
import pytest
import tifffile

from ctc_tool.core.lineage import create_node_attributes
from ctc_tool.core.mask import Mask
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.result_files import CTC_LAYOUT, UINT32_LAYOUT
from ctc_tool.io.results import get_result_layout, load_result
from ctc_tool.pipeline.save import save_result
from tests.support.files import snapshot_directory


def get_lineage_content(result):
    """Return the node set and the edge set of the lineage, independent of node IDs."""
    key_by_node = {
        node: (attributes["t"], attributes["mask"], attributes["restored"])
        for node, attributes in result.lineage.nodes(data=True)
    }
    edges = result.lineage.edges(data=True)
    return {*key_by_node.values()}, {
        (key_by_node[source], key_by_node[target], edge["kind"], str(edge["confidence"]))
        for source, target, edge in edges
    }


def shift_labels(result, max_label):
    """Return `result` with a constant added to all labels, so that the largest is `max_label`."""
    offset = max_label - max(track.label for track in result.tracks)
    labels = {node: track.label + offset for track in result.tracks for node in track.nodes}
    return Result(result.lineage, result.metadata, labels)


def test_save_writes_ctc_layout(make_family, tmp_path):
    save_result(make_family(digits=4), tmp_path)
    masks = [f"mask{t:04}.tif" for t in range(7)]
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == ["checksums.sha256", "confidence.csv", *masks, "res_track.txt", "run.json"]
    assert (tmp_path / "res_track.txt").read_text().splitlines() == [
        *["1 0 1 0", "2 0 1 0", "3 0 0 0", "4 2 3 1", "5 2 3 1", "6 5 5 4", "7 6 6 6", "8 6 6 6"]
    ]
    with tifffile.TiffFile(tmp_path / masks[2]) as tiff:
        assert (tiff.pages.first.compression.name, tiff.pages.first.dtype) == ("LZW", np.uint16)
        assert np.unique(tiff.asarray()).tolist() == [0, 4, 5]


@pytest.mark.parametrize("dimensions", [2, 3])
def test_save_and_load_preserve_lineage_and_metadata(make_family, tmp_path, dimensions):
    result = make_family(dimensions, pixel_size=0.5, model="é", settings={"a": {"b": 1}})
    save_result(result, tmp_path / "a", workers=1)
    loaded = load_result(tmp_path / "a")
    assert (get_lineage_content(loaded), loaded.metadata) == (
        get_lineage_content(result),
        result.metadata,
    )
    save_result(loaded, tmp_path / "b", workers=4)
    assert snapshot_directory(tmp_path / "a") == snapshot_directory(tmp_path / "b")


def test_empty_result_round_trips(empty_result, tmp_path):
    save_result(empty_result, tmp_path)
    loaded = load_result(tmp_path)
    assert loaded.tracks == []
    np.testing.assert_array_equal(loaded.labels, np.zeros((2, 33, 47)))


@pytest.fixture
def truth_directory(tmp_path):
    """Return a `TRA` directory with unsorted labels, a single-child track and a missing frame."""
    directory = tmp_path / "01_GT" / "TRA"
    directory.mkdir(parents=True)
    for t, row in {0: [65535, 0, 40], 1: [7, 0, 40], 3: [9, 0, 3]}.items():
        tifffile.imwrite(directory / f"man_track{t:04}.tif", np.array([row] * 2, np.uint16))
    (directory / "man_track.txt").write_text(
        "7 1 1 65535\n3 3 3 40\n65535 0 0 0\n40 0 1 0\n9 3 3 40\n"
    )
    return directory


def test_load_preserves_ground_truth_labels(truth_directory):
    result = load_result(truth_directory.parent)
    assert [(track.label, track.parent) for track in result.tracks] == [
        *[(40, 0), (65535, 0), (7, 65535), (3, 40), (9, 40)]
    ]
    assert result.labels[:, 0].tolist() == [[65535, 0, 40], [7, 0, 40], [0, 0, 0], [9, 0, 3]]
    links = list(result.lineage.edges.values())
    assert sorted(link["kind"] for link in links) == ["division", "division", "gap", "same"]
    assert all(math.isnan(link["confidence"]) for link in links)
    assert result.metadata.digits == 4


def test_edited_lineage_gets_unique_labels(truth_directory):
    result = load_result(truth_directory)
    result.lineage.remove_edges_from(list(result.lineage.edges))
    assert [track.label for track in result.tracks] == [40, 65535, 1, 7, 3, 9]


@pytest.mark.parametrize(
    ("old_line", "new_line", "expected_message"),
    [
        ("40 0 1 0", "40 0 2 0", "Label 40 is declared for frames 0-2, but is absent from frame 2"),
        ("9 3 3 40", "", "Label 9 occurs in frame 3, but is not declared"),
        ("9 3 3 40", "9 3 3 40\n9 3 3 40", "Label 9 is declared 2 times"),
        ("9 3 3 40", "9 3 3 41", "Label 9 begins in frame 3 with undeclared parent 41"),
        ("9 3 3 40", "9 3 3 3", "Label 9 begins in frame 3, but its parent 3 lasts"),
    ],
)
def test_load_rejects_inconsistent_track_file(
    truth_directory, old_line, new_line, expected_message
):
    path = truth_directory / "man_track.txt"
    path.write_text(path.read_text().replace(old_line, new_line))
    with pytest.raises(InputError, match=f"{expected_message}.*ctc-tool validate"):
        load_result(truth_directory)


def test_load_rejects_newer_format_version(family, tmp_path):
    save_result(family, tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 2, "version": "9.0"}))
    with pytest.raises(InputError, match=r"run\.json has format version 2.*Upgrade"):
        load_result(tmp_path)


@pytest.mark.parametrize("name", ["run.json", "confidence.csv"])
def test_load_rejects_truncated_sidecar_file(family, tmp_path, name):
    save_result(family, tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:40])
    with pytest.raises(InputError, match=f"{name} is corrupt"):
        load_result(tmp_path)


def test_load_rejects_deeply_nested_run_metadata(family, tmp_path):
    save_result(family, tmp_path)
    (tmp_path / "run.json").write_text("[" * 100_000)
    with pytest.raises(InputError, match=r"run\.json is corrupt"):
        load_result(tmp_path)


def test_load_rejects_directory_without_track_file(tmp_path):
    with pytest.raises(InputError, match="no finished result"):
        load_result(tmp_path)


def test_labels_switch_to_uint32_above_65535_tracks():
    mask = Mask.from_pixels(np.ones((1, 1), bool), (0, 0))
    attributes = create_node_attributes(0, mask)
    lineage = nx.DiGraph()
    lineage.add_nodes_from(range(65536), **attributes)
    result = Result(lineage, RunMetadata(shape=(1, 1), frame_count=1))
    assert get_result_layout(result) == UINT32_LAYOUT


@pytest.mark.parametrize("max_label", [65535, 65536])
def test_layout_depends_on_max_label(family, max_label):
    expected = UINT32_LAYOUT if max_label > 65535 else CTC_LAYOUT
    assert get_result_layout(shift_labels(family, max_label)) == expected


def test_labels_above_uint16_are_saved_as_uint32_csv_and_geff(family, tmp_path):
    import geff

    with pytest.raises(CtcToolError, match=r"up to 65535.* 8 tracks with labels up to 65,536"):
        save_result(shift_labels(family, 65536), tmp_path)
    assert not [*tmp_path.glob("mask*"), *tmp_path.glob("res_track.txt")]
    labels = np.asarray(family.labels, np.uint32)
    expected = np.where(labels, labels + 65528, labels)
    masks = [tifffile.imread(tmp_path / f"uint32_mask{t:03}.tif") for t in range(7)]
    np.testing.assert_array_equal(np.array(masks), expected, strict=True)
    np.testing.assert_array_equal(load_result(tmp_path).labels, expected)
    assert len((tmp_path / "uint32_tracks.csv").read_text().splitlines()) == 1 + 12
    assert geff.GeffReader(tmp_path / "uint32_tracks.geff").nodes.shape == (12,)
    save_result(family, tmp_path)
    assert not list(tmp_path.glob("uint32*"))


@pytest.mark.parametrize(
    "index",
    [3, -1, np.s_[1:6:2], np.s_[2, 4:9], np.s_[:, 5, ::2], np.s_[..., 15], [0, 2], np.s_[:0]],
)
def test_label_stack_supports_numpy_indexing(family, index):
    # The (y, x) origin of each 3x6 mask of `family`, by frame and label.
    origins = [
        {1: (10, 10), 2: (20, 0), 3: (26, 30)},
        {1: (13, 14), 2: (20, 0)},
        {4: (4, 14), 5: (16, 14)},
        {4: (4, 16), 5: (16, 14)},
        {},
        {6: (4, 22)},
        {7: (2, 22), 8: (8, 22)},
    ]
    expected = np.zeros((7, 33, 47), np.uint16)
    for t, frame_origins in enumerate(origins):
        for label, (y, x) in frame_origins.items():
            expected[t, y : y + 3, x : x + 6] = label
    np.testing.assert_array_equal(np.asarray(family.labels), expected, strict=True)
    np.testing.assert_array_equal(family.labels[index], expected[index], strict=True)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_napari_tracks_match_tracks_layer_format(make_family, dimensions):
    result = make_family(dimensions)
    data, graph = result.napari_tracks()
    assert data.shape == (12, 2 + dimensions)
    assert (data[:, :2] % 1 == 0).all()
    assert data[:, :2].tolist() == sorted(data[:, :2].tolist())
    assert graph == {4: [1], 5: [1], 6: [4], 7: [6], 8: [6]}
    assert {*nx.DiGraph(graph)} <= {*data[:, 0]}
    for label, *coordinates in data.astype(int).tolist():
        assert result.labels[tuple(coordinates)] == label
