"""Selection of the marked lineages, and its use for the partially annotated datasets."""

import shutil

import numpy as np
import pytest
import tifffile

import ctc_tool
from ctc_tool.core.lineage import build_lineage, create_node_attributes
from ctc_tool.core.mask import Mask
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.errors import InputError
from ctc_tool.simulate import simulate, write_simulation
from ctc_tool.workflows.lineage_selection import read_markers, select_marked_lineages
from ctc_tool.workflows.submission.build import build_submission
from tests.support.submissions import FAST_OPTIONS, run_bash

DATASET = "Fluo-N3DL-DRO"


def create_box(origin, size=1):
    return Mask.from_pixels(np.ones((size,) * len(origin), bool), origin)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_marked_cell_and_all_descendants_are_kept(make_family, dimensions):
    result = make_family(dimensions)
    selected = select_marked_lineages(result, [create_box((1, 11, 12)[-dimensions:])])
    assert set(result.lineage) - set(selected.lineage) == {1, 2, 4}
    assert set(result.lineage.edges) - set(selected.lineage.edges) == {(1, 4)}


@pytest.mark.parametrize(
    ("markers", "expected_nodes"),
    [
        ([create_box((0, 8), 6)], {1}),  # Overlaps node 0 less than node 1.
        ([create_box((24, 2))], {2}),  # The cell is first detected in frame 1.
        ([create_box((24, 11))], {3}),  # Next to a cell of frame 0.
        ([create_box((24, 11)), create_box((25, 12))], {2, 3}),  # Node 3 is taken.
        ([create_box((50, 2))], set()),  # Node 4 starts too late.
        ([create_box((50, 50))], set()),
    ],
)
def test_marker_selects_largest_overlap_else_nearest_start(markers, expected_nodes):
    cells = [(0, 0, 0), (0, 0, 10), (1, 20, 0), (0, 20, 12), (5, 48, 0)]
    nodes = [create_node_attributes(t, create_box((y, x), 10)) for t, y, x in cells]
    result = Result(build_lineage(enumerate(nodes), []), RunMetadata(shape=(60, 60), frame_count=6))
    assert set(select_marked_lineages(result, markers).lineage) == expected_nodes


@pytest.mark.parametrize(("shape", "message"), [((8, 8), "no marker"), ((8, 9), "the frames are")])
def test_unusable_markers_are_rejected(tmp_path, shape, message):
    tifffile.imwrite(tmp_path / "markers.tif", np.zeros(shape, np.uint16))
    with pytest.raises(InputError, match=message):
        read_markers(tmp_path / "markers.tif", (8, 8))


@pytest.fixture
def marker_file(tmp_path):
    """The markers of a test sequence in `data/`, in which one of three cells is marked."""
    simulation, directory = simulate(frames=3, size=128, cells=3), tmp_path / "data" / DATASET
    write_simulation(simulation, directory)
    shutil.rmtree(directory / "01_GT")
    path = directory / "01_GT/TRA/man_track000.tif"
    path.parent.mkdir(parents=True)
    tifffile.imwrite(path, np.uint16(simulation.labels[0] == 2))
    return path


@pytest.mark.slow
def test_submission_has_only_marked_lineage_and_is_reproduced(marker_file, tmp_path):
    build_submission([], tmp_path / "data", tmp_path / "entry", FAST_OPTIONS)
    result = ctc_tool.load(tmp_path / "entry" / DATASET / "01_RES")
    assert [(track.begin, track.end) for track in result.tracks] == [(0, 2)]
    assert result.labels[0][tifffile.imread(marker_file) > 0].mean() > 0.7
    for name in ("README.md", "METHOD.md"):
        assert "_GT/TRA/man_track000.tif" in (tmp_path / "entry/SW" / name).read_text()
    process = run_bash(tmp_path / "entry/SW", "verify.sh", tmp_path / "data", TMPDIR=str(tmp_path))
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("linking", [False, True])
def test_all_lineages_are_kept_for_linking_or_without_markers(
    marker_file, tmp_path, fake_network, caplog, linking
):
    if not linking:
        marker_file.unlink()
    build_submission([], tmp_path / "data", tmp_path / "entry", FAST_OPTIONS, linking=linking)
    assert ctc_tool.load(tmp_path / "entry" / DATASET / "01_RES").labels[0].max() == 3
    assert ("man_track000.tif is missing" in caplog.text) != linking


def test_markers_beyond_first_frame_indicate_training_sequence(marker_file, tmp_path):
    shutil.copy(marker_file, marker_file.with_name("man_track001.tif"))
    with pytest.raises(InputError, match="is a training sequence"):
        build_submission([], tmp_path / "data", tmp_path / "entry", FAST_OPTIONS)
