"""Corrections made in other programs: TrackMate XML, GEFF and repainted masks."""

from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile

import ctc_tool
from ctc_tool.core.selection import Selection
from ctc_tool.errors import InputError
from ctc_tool.pipeline.edit.corrections import edit_directory
from tests.support.edits import (
    DISTANT,
    LOWER,
    UPPER,
    create_division,
    create_link,
    create_scene,
    create_swapped_labels,
    describe_result,
    get_label,
    get_parents,
    get_point,
    list_track_lines,
    render_scene,
)
from tests.support.labelled_results import create_result

LINK = create_link(get_point(UPPER, 5), get_point(UPPER, 6))
GRAPH_NAMES = ["tracks.xml", "tracks.geff"]


@pytest.mark.parametrize("name", GRAPH_NAMES)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_unchanged_export_gives_no_edit(make_family, tmp_path, name, dimensions):
    selection = Selection((5, 12), ((7, 40), (9, 56)))
    result = make_family(dimensions, spacing=(2.0, 0.3, 0.7), frame_interval=5, selection=selection)
    ctc_tool.export(result, tmp_path / name)
    edited = ctc_tool.edit(result, tmp_path / name)
    assert (edited.edits, describe_result(edited)) == ((), describe_result(result))


@pytest.mark.parametrize("name", GRAPH_NAMES)
def test_graph_corrects_links_and_cells(tmp_path, name):
    labels = create_swapped_labels()
    labels[4][labels[4] == 3], labels[5:][labels[5:] == 3] = 0, 30
    labels[2:4, 70:75, 70:75] = 40
    expected = create_result(render_scene(UPPER, LOWER, DISTANT), spacing=(0.5, 0.5))
    ctc_tool.export(expected, tmp_path / name)
    edited = ctc_tool.edit(create_result(labels, {30: 3}, (0.5, 0.5)), tmp_path / name)
    assert describe_result(edited) == describe_result(expected)


def test_two_spots_in_one_mask_split_it(tmp_path):
    labels = render_scene(*create_division(4))
    expected = create_result(labels.copy(), {2: 1, 3: 1})
    ctc_tool.export(expected, tmp_path / "tracks.xml")
    labels[4][np.isin(labels[4], (2, 3))] = 1
    edited = ctc_tool.edit(create_result(labels, {2: 1, 3: 1}), tmp_path / "tracks.xml")
    assert list_track_lines(edited) == list_track_lines(expected)


def test_trackmate_edges_are_undirected_and_cannot_fuse(family, tmp_path):
    ctc_tool.export(family, path := tmp_path / "tracks.xml")
    tree = ElementTree.parse(path)
    for edge in tree.iter("Edge"):
        source, target = edge.get("SPOT_SOURCE_ID"), edge.get("SPOT_TARGET_ID")
        edge.attrib |= {"SPOT_SOURCE_ID": target, "SPOT_TARGET_ID": source}
    tree.write(path)
    assert ctc_tool.edit(family, path).edits == ()
    ElementTree.SubElement(tree.find(".//Track"), "Edge", SPOT_SOURCE_ID="2", SPOT_TARGET_ID="4")
    tree.write(path)
    with pytest.raises(InputError, match="cannot fuse"):
        ctc_tool.edit(family, path)


@pytest.mark.parametrize("name", [*GRAPH_NAMES, "masks.tif"])
def test_stale_copy_does_not_revert_earlier_edit(tmp_path, name):
    swapped = create_result(create_swapped_labels())
    if name == "masks.tif":
        tifffile.imwrite(tmp_path / name, swapped.labels[:])
    else:
        ctc_tool.export(swapped, tmp_path / name)
    edited = ctc_tool.edit(swapped, LINK)
    with pytest.raises(InputError, match=r'contradicts? the "link" in line 1'):
        ctc_tool.edit(edited, tmp_path / name)
    reverted = ctc_tool.edit(edited, tmp_path / name, override=True)
    assert describe_result(reverted) == describe_result(swapped)


@pytest.mark.parametrize("name", GRAPH_NAMES)
def test_graph_of_another_movie_is_refused(family, tmp_path, name):
    ctc_tool.export(family, tmp_path / name)
    with pytest.raises(InputError, match="inside the result's cells"):
        ctc_tool.edit(create_scene(LOWER), tmp_path / name)


@pytest.mark.parametrize("name", GRAPH_NAMES)
def test_unreadable_graph_is_refused(family, tmp_path, name):
    (tmp_path / name).write_text("<TrackMate>")
    with pytest.raises(InputError, match="cannot be read as"):
        ctc_tool.edit(family, tmp_path / name)


@pytest.mark.parametrize("form", ["in place", "stack", "Fiji slices", "directory"])
def test_repainted_masks_keep_labels_and_earlier_edits(tmp_path, write_frames, form):
    directory, labels = tmp_path / "result", create_swapped_labels()
    labels[4][labels[4] == 3], labels[5:][labels[5:] == 3] = 0, 30
    labels[2:4, 70:75, 70:75] = 40
    ctc_tool.save(ctc_tool.edit(create_result(labels), LINK), directory)
    expected = render_scene(UPPER, LOWER, DISTANT)
    expected[8, 20:23, 44:48] = 1
    # The false track is erased, an outline is extended, and the missed cell gets a new label.
    labels = expected.copy()
    labels[4][labels[4] == 3], labels[5:][labels[5:] == 3] = 99, 30
    if form == "stack":
        tifffile.imwrite(source := tmp_path / "labels.tif", labels.astype(np.int32))
    elif form == "Fiji slices":
        options = {"imagej": True, "byteorder": ">", "metadata": {"axes": "ZYX"}}
        tifffile.imwrite(source := tmp_path / "labels.tif", labels.astype(np.float32), **options)
    else:
        source = write_frames(
            labels, "mask{:03}.tif", directory="result" if form == "in place" else "copy"
        )
    edit_directory(directory, None if form == "in place" else source)
    edited = ctc_tool.load(directory)
    assert describe_result(edited) == describe_result(create_result(expected))
    assert len(edited.edits) == 1


def test_repainted_labels_move_division_and_leave_gap():
    labels = render_scene(*create_division(4), UPPER)
    result = create_result(labels.copy(), {2: 1, 3: 1})
    labels[4][np.isin(labels[4], (2, 3))] = 1
    labels[6][labels[6] == 4] = 0
    edited = ctc_tool.edit(result, labels)
    assert list_track_lines(edited)[:3] == [(1, 0, 4, 0), (2, 5, 11, 1), (3, 5, 11, 1)]
    assert get_parents(edited)[get_label(edited, get_point(UPPER, 7))] == 4


@pytest.mark.parametrize(
    "select, message", [(lambda a: a[1:], "11 frames"), (lambda a: a * 10, "renumbering")]
)
def test_masks_of_another_result_are_refused(select, message):
    result = create_scene(UPPER)
    with pytest.raises(InputError, match=message):
        ctc_tool.edit(result, select(result.labels[:]))


def test_missing_mask_file_is_not_taken_for_erased_cells(tmp_path):
    ctc_tool.save(create_scene(UPPER), tmp_path)
    (tmp_path / "mask004.tif").unlink()
    with pytest.raises(InputError, match="absent from frame 4"):
        edit_directory(tmp_path, None)
