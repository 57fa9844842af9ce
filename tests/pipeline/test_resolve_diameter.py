"""The diameter of a run: estimated, checked against a model's, or reported as unknown."""

import numpy as np
import pytest
import tifffile

import ctc_tool
from ctc_tool.config.options import RunOptions
from ctc_tool.pipeline.resolve_config import resolve_run_config
from ctc_tool.segmentation import diameter as diameter_module
from ctc_tool.simulate import simulate

GOWT1 = "Fluo-N2DH-GOWT1"
GOWT1_DIAMETER = 60.4


def simulate_images(diameter):
    return simulate(3, 8 * diameter, 10, seed=8, diameter=diameter).images


def resolve_diameter(images, dataset=None, **options):
    return resolve_run_config(RunOptions(**options), dataset).resolve_diameter(images)


@pytest.mark.parametrize("diameter", [7, 150])
def test_estimate_covers_small_and_large_cells(diameter):
    images = simulate(1, 6 * diameter + 60, 8, seed=3, diameter=diameter).images
    assert resolve_diameter(images) == pytest.approx(diameter, rel=0.2)


def test_static_objects_count_less_than_moving_cells():
    objects = {
        "diameter": np.array([20.0, 30.0]),
        "probability": np.ones(2),
        "contrast": np.ones(2),
        "size_match": np.ones(2),
        "touches_border": np.zeros(2, bool),
    }
    small_moving, large_moving = (
        diameter_module._evaluate_trial(objects | {"change": np.array(change)}, 24.5).diameter
        for change in ([1, 0], [0, 1])
    )
    assert small_moving < 23 < 26 < large_moving


def test_failed_estimate_on_content_exits_with_code_2(run_cli, monkeypatch, tmp_path):
    monkeypatch.setattr(diameter_module, "MIN_SUPPORT", 1)
    tifffile.imwrite("movie.tif", simulate_images(16), photometric="minisblack")
    exit_code, _, stderr = run_cli("track", "movie.tif", "--out", "result")
    assert exit_code == 2
    assert "--diameter" in stderr
    assert not (tmp_path / "result").exists()


def test_empty_well_with_shading_gives_empty_result():
    shading = 800 * np.exp(-np.square(np.indices((160, 160)) - 80).sum(0) / 20_000)
    assert not ctc_tool.track(np.random.default_rng(0).poisson([shading] * 4)).tracks


def test_stored_diameter_is_replaced_for_smaller_cells(caplog):
    assert resolve_diameter(simulate_images(24), model=GOWT1) == pytest.approx(24, rel=0.2)
    assert f"trained on cells of {GOWT1_DIAMETER} px" in caplog.text


def test_stored_diameter_is_kept_for_matching_cells():
    assert resolve_diameter(simulate_images(58), model=GOWT1) == GOWT1_DIAMETER


@pytest.mark.parametrize(
    "arguments",
    [
        {"dataset": GOWT1},
        {"diameter": GOWT1_DIAMETER},
        {"set": [f"dataset.diameter={GOWT1_DIAMETER}"]},
    ],
)
def test_diameter_of_user_or_own_dataset_is_not_checked(arguments):
    assert resolve_diameter(simulate_images(24), model=GOWT1, **arguments) == GOWT1_DIAMETER
