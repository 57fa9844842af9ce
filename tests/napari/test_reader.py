"""The plugin's manifest and reader, without napari."""

import ast
import shutil
import tomllib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import tifffile
import yaml

import ctc_tool
from ctc_tool.napari.reader import get_reader
from ctc_tool.simulate import simulate, write_simulation

ROOT = Path(__file__).parents[2]
MOVIE = simulate(5, 96, 3, seed=2, speed=0.05, cycle=500)


def read_layers(path):
    return get_reader(str(path))(str(path))


def test_entry_point_and_manifest_name_existing_objects():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    package, file_name = project["entry-points"]["napari.manifest"][project["name"]].split(":")
    manifest = yaml.safe_load(ROOT.joinpath(*package.split("."), file_name).read_text())
    assert manifest["name"] == project["name"]
    contributions = manifest["contributions"]
    for command in contributions["commands"]:
        module, name = command["python_name"].split(":")
        statements = ast.parse(Path(find_spec(module).origin).read_text()).body
        assert name in [getattr(statement, "name", None) for statement in statements]
    assert [item["command"] for item in contributions["readers"] + contributions["widgets"]] == [
        command["id"] for command in contributions["commands"]
    ]


def test_reader_accepts_only_results_and_their_track_files(family, tmp_path):
    ctc_tool.save(family, tmp_path / "result")
    assert get_reader(str(tmp_path / "result" / "res_track.txt"))
    assert get_reader(str(tmp_path / "result" / "mask000.tif")) is None
    assert get_reader(str(tmp_path)) is None
    assert get_reader([str(tmp_path / "result")]) is None


@pytest.mark.parametrize("dimensions", [2, 3])
def test_layers_have_labels_graph_scale_and_finite_features(dimensions, make_family, tmp_path):
    result = make_family(dimensions, spacing=(2, 0.5, 0.25), frame_interval=10)
    ctc_tool.save(result, tmp_path / "result")
    labels, tracks = read_layers(tmp_path / "result")
    assert (labels[2], tracks[2]) == ("labels", "tracks")
    assert np.array_equal(labels[0], result.labels)
    assert tracks[1]["graph"] == {4: [1], 5: [1], 6: [4], 7: [6], 8: [6]}
    for _, arguments, _ in (labels, tracks):
        assert arguments["scale"] == (10, *(2, 0.5, 0.25)[-dimensions:])
        assert arguments["units"] == ("minute", *["um"] * dimensions)
    features = tracks[1]["features"]
    assert np.array_equal(features[["track", "frame"]], tracks[0][:, :2])
    assert "speed" in features and np.isfinite(features.to_numpy()).all()


def test_uncalibrated_volume_is_scaled_by_estimated_anisotropy(make_family, tmp_path):
    ctc_tool.save(make_family(3, estimated_anisotropy=4, pixel_size=0.5), tmp_path / "result")
    arguments = read_layers(tmp_path / "result")[0][1]
    assert (arguments["scale"], set(arguments["units"])) == ((1, 4, 1, 1), {"pixel"})


def test_empty_result_has_no_tracks_layer(empty_result, tmp_path):
    ctc_tool.save(empty_result, tmp_path / "result")
    assert [layer[2] for layer in read_layers(tmp_path / "result")] == ["labels"]


def test_channels_are_separate_layers_at_position_of_selection(tmp_path):
    images = np.stack([MOVIE.images // 2, MOVIE.images], 1)
    metadata = {"axes": "TCYX", "Channel": {"Name": ["GFP", "DAPI"]}}
    tifffile.imwrite(tmp_path / "movie.ome.tif", images, metadata=metadata)
    options = {"channel": 1, "frames": "2:5", "crop": "10:90,20:96", "pixel_size": 0.5}
    result = ctc_tool.track(tmp_path / "movie.ome.tif", MOVIE.labels, **options)
    ctc_tool.save(result, tmp_path / "A1")
    layers = read_layers(tmp_path / "A1")
    assert [layer[1]["name"] for layer in layers] == ["A1 GFP", "A1 DAPI", "A1 labels", "A1 tracks"]
    assert {layer[1]["translate"] for layer in layers} == {(2, 5, 10)}
    for channel in range(2):
        assert np.array_equal(layers[channel][0], images[2:5, channel, 10:90, 20:96])


def test_ground_truth_is_opened_with_adjacent_sequence(tmp_path, caplog):
    write_simulation(MOVIE, tmp_path)
    image, labels, _ = read_layers(tmp_path / "01_GT" / "TRA" / "man_track.txt")
    assert np.array_equal(image[0], MOVIE.images)
    assert labels[1]["name"] == "01_GT labels"
    (tmp_path / "01" / "t004.tif").unlink()
    assert [layer[2] for layer in read_layers(tmp_path / "01_GT")] == ["labels", "tracks"]
    assert "Continuing without images" in caplog.text


def test_result_opens_without_its_deleted_movie(tmp_path, caplog):
    write_simulation(MOVIE, tmp_path / "data")
    ctc_tool.save(ctc_tool.track(tmp_path / "data" / "01", MOVIE.labels), tmp_path / "result")
    shutil.rmtree(tmp_path / "data")
    assert [layer[2] for layer in read_layers(tmp_path / "result")] == ["labels", "tracks"]
    assert "which does not exist" in caplog.text


def test_painted_layer_data_is_accepted_by_edit(tmp_path):
    ctc_tool.save(ctc_tool.link(MOVIE.labels), tmp_path / "result")
    data = read_layers(tmp_path / "result")[0][0]
    data[4] = np.where(data[4] == 2, 0, data[4])
    edited = ctc_tool.edit(tmp_path / "result", data)
    assert [track.end for track in edited.tracks] == [4, 3, 4]
    assert np.array_equal(edited.labels, data)
