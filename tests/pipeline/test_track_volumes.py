import json
from xml.etree import ElementTree

import geff
import numpy as np
import pandas as pd
import pytest
import tifffile

import ctc_tool
from ctc_tool.core.spacing import get_relative_spacing
from ctc_tool.errors import InputError
from ctc_tool.metrics import Source, score
from ctc_tool.simulate import simulate, write_simulation

CALIBRATION = {"pixel_size": 0.5, "z_spacing": 1.5}


@pytest.fixture(scope="module")
def movie():
    return simulate(3, 80, 3, seed=2, cycle=200, speed=0.05, slices=14, anisotropy=3)


@pytest.fixture(scope="module")
def dataset_directory(movie, tmp_path_factory):
    directory = tmp_path_factory.mktemp("volumes") / "Volumes"
    write_simulation(movie, directory)
    return directory


@pytest.mark.slow
def test_general_model_tracks_a_3d_movie_without_options(dataset_directory, tmp_path, run_cli):
    assert run_cli("track", dataset_directory / "01", "--out", tmp_path / "result")[0] == 0
    scores = score(tmp_path / "result", dataset_directory / "01_GT").scores
    assert scores["TRA"] > 0.97 and scores["SEG"] > 0.7
    metadata = json.loads((tmp_path / "result/run.json").read_text())
    assert metadata["spacing"] == [1.5, 0.5, 0.5] and "estimated_anisotropy" not in metadata


@pytest.mark.parametrize(
    ("options", "missing"),
    [({}, "`pixel_size` and `z_spacing`"), ({"z_spacing": 9}, "`pixel_size`.")],
)
def test_unknown_spacing_is_estimated_and_never_stored_as_micrometres(
    movie, fake_network, caplog, options, missing
):
    metadata = ctc_tool.track(movie.images, diameter=24, **options).metadata
    assert 1.8 < metadata.estimated_anisotropy < 3.5
    assert metadata.calibration.spacing == (options.get("z_spacing"), None, None)
    assert f"Estimated z spacing: {metadata.estimated_anisotropy:g} px" in caplog.text
    assert missing in caplog.text


@pytest.mark.parametrize("source", ["masks", "threshold"])
def test_runs_without_a_network_report_their_spacing_estimate(movie, caplog, source):
    options = {"masks": movie.labels} if source == "masks" else {"method": "threshold"}
    assert not ctc_tool.track(movie.images, **options, **CALIBRATION).metadata.estimated_anisotropy
    assert "Estimated z spacing" not in caplog.text
    metadata = ctc_tool.track(movie.images, **options).metadata
    assert 2 < metadata.estimated_anisotropy < 4
    assert f"Estimated z spacing: {metadata.estimated_anisotropy:g} px" in caplog.text
    assert get_relative_spacing(metadata).tolist() == [metadata.estimated_anisotropy, 1, 1]


@pytest.mark.parametrize(("z_spacing", "z_step", "y_step"), [(0.25, 8, 0), (20, 0, 24)])
def test_z_spacing_decides_which_mask_is_nearest(z_spacing, z_step, y_step):
    masks = np.zeros((2, 24, 80, 60), np.uint8)
    for t, z, y in ((0, 4, 16), (1, 12, 16), (1, 4, 40)):
        masks[t, z : z + 6, y : y + 20, 20:40] = 1 + (y == 40)
    result = ctc_tool.link(
        masks, pixel_size=1, z_spacing=z_spacing, set=["tracking.divisions=false"]
    )
    (link,) = result.lineage.edges
    start, end = (np.array(result.lineage.nodes[node]["position"]) for node in link)
    assert (end - start).tolist() == [z_step, y_step, 0]


def test_spacing_of_the_files_reaches_the_exports(dataset_directory, tmp_path, fake_network):
    result = ctc_tool.track(dataset_directory / "01", diameter=24, frame_interval=2)
    ctc_tool.save(result, tmp_path / "result")
    for name in ("cells.csv", "graph.geff", "trackmate.xml"):
        ctc_tool.export(tmp_path / "result", tmp_path / name)
    cells, spacing = pd.read_csv(tmp_path / "cells.csv"), [1.5, 0.5, 0.5]
    assert cells.volume_um3.tolist() == pytest.approx(cells.area * 0.375, rel=1e-4)
    positions = cells[["z", "y", "x"]] * spacing
    assert np.allclose(cells[["z_um", "y_um", "x_um"]], positions, atol=0.01)
    steps = np.linalg.norm(positions.groupby(cells.track).diff().dropna(), axis=1)
    assert len(steps) and np.allclose(cells.speed_um_per_min.dropna(), steps / 2, atol=0.01)
    axes = geff.GeffMetadata.read(tmp_path / "graph.geff").axes
    assert [axis.scale for axis in axes] == [2, *spacing]
    spots = ElementTree.parse(tmp_path / "trackmate.xml").iter("Spot")
    spot_z = sorted(float(spot.get("POSITION_Z")) for spot in spots)
    assert spot_z == pytest.approx(sorted(positions.z), abs=0.01)


@pytest.mark.parametrize("command", ["run", "submit"])
def test_challenge_commands_segment_volumes_with_the_dataset_spacing(
    movie, tmp_path, run_cli, fake_network, command
):
    dataset, output_directory = "Fluo-N3DH-SIM+", tmp_path / "out"
    (tmp_path / dataset / "01").mkdir(parents=True)
    for t, image in enumerate(movie.images):
        tifffile.imwrite(tmp_path / dataset / f"01/t{t:03}.tif", image, photometric="minisblack")
    arguments = [dataset, *["01"] * (command == "run"), "--data", tmp_path, "--diameter", 24]
    assert run_cli(command, *arguments, "--out", output_directory)[0] == 0
    (path,) = output_directory.rglob("mask002.tif")
    result = ctc_tool.load(path.parent)
    assert result.metadata.calibration.spacing == (0.2, 0.125, 0.125)
    assert score(result, Source.from_arrays(movie.labels, movie.tracks)).scores["TRA"] > 0.9


@pytest.mark.parametrize("command", ["segment", "batch"])
def test_commands_write_3d_masks(dataset_directory, tmp_path, run_cli, fake_network, command):
    arguments = ["--out", tmp_path / "out", "--diameter", 24, "--workers", 1]
    assert run_cli(command, dataset_directory / "01", *arguments)[0] == 0
    (path,) = (tmp_path / "out").rglob("mask002.tif")
    labels = tifffile.imread(path)
    assert labels.shape == (14, 80, 80) and labels.any()


@pytest.mark.parametrize("assignment", ["tracking.repair=false", "tracking.linker=overlap"])
def test_segmentation_without_hypotheses_works_in_3d(movie, fake_network, assignment):
    # The fake network's marker is relative to a whole component, so it needs a high threshold.
    assignments = [assignment, "segmentation.t_m=0.6"]
    result = ctc_tool.track(movie.images, diameter=24, set=assignments, **CALIBRATION)
    assert score(result, Source.from_arrays(movie.labels, movie.tracks)).scores["TRA"] > 0.9


@pytest.mark.parametrize("method", ["lux", "g-tas", "i-tas", "s-tas"])
def test_2d_methods_refuse_volumes_before_predicting(movie, fake_network, method):
    with pytest.raises(InputError, match=r"is 3D, but segmentation\.seeds = .* requires 2D"):
        ctc_tool.track(movie.images, method=method)
    assert not fake_network.batch_shapes


@pytest.mark.parametrize("shape", [(2, 9, 30, 30), (1, 2, 5, 5), (2, 8, 1, 9), (2, 1, 30, 30)])
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("options", [{}, CALIBRATION])
def test_degenerate_volumes_give_a_result(fake_network, shape, is_constant, options):
    images = np.random.default_rng(0).integers(7, 8 if is_constant else 99, shape, np.uint8)
    images = images if options or shape[1] > 4 else np.tile(images, (1, 5, 1, 1))
    result = ctc_tool.track(images, diameter=12, **options)
    assert result.metadata.frame_count == shape[0]
    assert not (is_constant and len(result.lineage))
