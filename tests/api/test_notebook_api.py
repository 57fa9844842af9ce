"""The Python API as a notebook uses it."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ctc_tool
from ctc_tool.errors import InputError
from ctc_tool.simulate import simulate

NOTEBOOK = Path(__file__).parents[2] / "docs" / "compare_conditions.ipynb"


def test_dir_lists_the_api_and_every_name_resolves():
    assert {"track", "export", "train", "report", "Result"} <= set(dir(ctc_tool))
    assert all(getattr(ctc_tool, name) for name in dir(ctc_tool))


@pytest.mark.parametrize("name", ["track", "segment", "link", "export", "train"])
def test_every_argument_is_explicit_and_documented(name):
    function = getattr(ctc_tool, name)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert f"{parameter.name}: " in function.__doc__


def test_repr_is_one_short_line(family):
    assert repr(family) == "<Result: 7 frames of 33 x 47, 12 detections, 2 divisions>"
    assert repr(family.labels) == "<LabelStack: shape (7, 33, 47)>"


@pytest.mark.parametrize("table", ["cells", "cycles", "tracks", "msd"])
def test_dataframe_equals_the_export(make_family, frames, tmp_path, table):
    result, path = make_family(pixel_size=0.5, frame_interval=10), tmp_path / "a.csv"
    ctc_tool.export(result, path, "csv" if table == "cells" else table, images=frames[:7])
    expected = pd.read_csv(path).drop(columns="movie").fillna({"link_kind": ""})
    pd.testing.assert_frame_equal(
        result.to_dataframe(table, frames[:7]), expected, check_dtype=False
    )


@pytest.mark.parametrize("table", ["cells", "cycles", "tracks", "msd"])
def test_dataframe_of_an_empty_result_has_the_usual_columns(empty_result, family, table):
    assert empty_result.to_dataframe(table).shape == (0, family.to_dataframe(table).shape[1])


def test_unknown_table_lists_the_choices(family):
    with pytest.raises(InputError, match=r"`table='csv'` is unknown.*cells, cycles, tracks, msd"):
        family.to_dataframe("csv")


def test_napari_features_and_scale_match_the_rows(make_family):
    result = make_family(3, spacing=(2, 0.5, 0.25), frame_interval=10)
    data, _, features, scale = result.napari_tracks(features=True, scale=True)
    assert np.array_equal(features[["track", "frame", "z", "y", "x"]], data)
    assert "volume_um3" in features
    assert scale == (10, 2, 0.5, 0.25)
    assert make_family(3, pixel_size=0.5).napari_tracks(scale=True)[2] == (1, 1, 1, 1)


def test_parameters_may_be_a_dict(family):
    result = ctc_tool.link(np.asarray(family.labels), parameters={"tracking": {"max_gap": 1}})
    assert result.metadata.settings["tracking"]["max_gap"] == 1


def test_array_with_channels_asks_for_the_channel_argument(fake_network):
    images = simulate(3, 64, 2).images
    channels = np.stack([~images, images], 1)
    with pytest.raises(InputError, match="`channel`"):
        ctc_tool.track(channels)
    result = ctc_tool.track(channels, channel=1, diameter=24)
    assert "mean_intensity_c1" in result.to_dataframe(images=channels)


def test_train_rejects_invalid_arguments_by_their_python_names(tmp_path):
    with pytest.raises(InputError, match="`datasets='missing'` must be existing directories"):
        ctc_tool.train("missing", tmp_path / "model")
    with pytest.raises(InputError, match="`minutes` is 0"):
        ctc_tool.train(tmp_path, tmp_path / "model", minutes=0)


@pytest.mark.slow
def test_train_passes_its_arguments_to_the_training_pipeline(tmp_path, monkeypatch):
    from ctc_tool.training import train

    calls, signature = [], inspect.signature(train.train_model)
    monkeypatch.setattr(train, "train_model", lambda *args: calls.append(signature.bind(*args)))
    parameters = {"training": {"steps": 3}}
    arguments = {"sequences": [1], "base_model": "general", "parameters": parameters, "seed": 4}
    assert ctc_tool.train(str(tmp_path), "model", **arguments) == Path("model")
    expected = {"datasets": [tmp_path], "sequences": ["01"], "parent": "general", "seed": 4}
    assert expected | {"parameters": parameters} == {
        name: calls[0].arguments[name] for name in (*expected, "parameters")
    }


@pytest.mark.slow
def test_lazy_names_work_in_a_new_interpreter(family, tmp_path):
    ctc_tool.save(family, tmp_path)
    script = (
        "import sys, ctc_tool; assert 'numpy' not in sys.modules;"
        "from ctc_tool.io.results import load_result;"
        "assert len(load_result(sys.argv[1]).to_dataframe()) == 12; ctc_tool.report.write_report"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, cwd=NOTEBOOK.parents[1])


@pytest.mark.slow
def test_example_notebook_finds_the_simulated_effect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {}
    for cell in json.loads(NOTEBOOK.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    speeds = namespace["speeds"].groupby("condition").speed_um_per_min.mean()
    assert speeds["drug"] / speeds["control"] == pytest.approx(0.5, abs=0.12)
    assert Path("plate.html").exists()
