from pathlib import Path

import pytest

from ctc_tool.config.options import RunOptions
from ctc_tool.config.parameters import resolve_run_settings, resolve_training_settings
from ctc_tool.config.settings import Settings
from ctc_tool.errors import InputError
from ctc_tool.utils.resources import PARAMETERS_DIRECTORY

KEYS = [(section, key) for section, values in Settings() for key, _ in values]


def resolve_with_file(path, content, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve_run_settings(
        Settings(), RunOptions(parameters=path, **options), "Fluo-C2DL-MSC", "02"
    )


def test_later_layers_override_earlier_layers(tmp_path):
    text = "\ufeff[segmentation]\r\nt_m = 0.4\r\nflips = 8\r\n[dataset]\r\ndiameter = 50\r\n"
    settings = resolve_with_file(tmp_path / "p.toml", text, method="lux", fast=True, diameter=30)
    assert (
        settings.segmentation.seeds,
        settings.segmentation.t_m,
        settings.segmentation.flips,
    ) == (
        "h-dome",
        0.4,
        1,
    )
    assert settings.dataset.model_dump() == {
        "diameter": 30,
        "field_of_interest": 50,
        "pixel_size": 0.3977,
        "z_spacing": None,
        "frame_interval": 30,
    }


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("[segmentation]\ntm = 0.5", "segmentation.tm: no such key"),
        ("[segmentaton]\nt_m = 0.5", "segmentaton: no such key"),
        ("t_m = 0.5", "t_m: no such key"),
        ("[segmentation]\nt_m = 1.5", "segmentation.t_m"),
        ("[dataset]\ndiameter = nan", "dataset.diameter"),
        ("[network]\ncontext = 3", "network.context is 1 in the model"),
        ("[tracking]\nmax_gap = true", "tracking.max_gap: input should be a number"),
        (b"\xff\xfe[", "cannot be read as a UTF-8 TOML file"),
        (b"\xef\xbb", "cannot be read as a UTF-8 TOML file"),
        ("[segmentation]\nt_m = 0,5", "line 2"),
    ],
)
def test_invalid_file_error_names_key_or_line(tmp_path, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        resolve_with_file(tmp_path / "p.toml", content)


@pytest.mark.parametrize(
    ("key", "literal", "expected"),
    [
        ("dataset.field_of_interest", "0", 0),
        ("dataset.pixel_size", "2", 2.0),
        ("network.context", "1", 1),
        ("training.scale", "[2, 1]", (1, 2)),
        ("segmentation.offset", "[-1, 2]", (-1, 2)),
        ("segmentation.seeds", "'distance'", "distance"),
        ("tracking.division_bias", "-1", -1),
        ("tracking.repair", "false", False),
    ],
)
def test_valid_value_changes_only_its_key(tmp_path, key, literal, expected):
    section, name = key.split(".")
    expected_settings = resolve_with_file(tmp_path / "p.toml", "").model_dump()
    expected_settings[section][name] = expected
    settings = resolve_with_file(tmp_path / "p.toml", f"[{section}]\n{name} = {literal}")
    assert settings.model_dump() == expected_settings


@pytest.mark.parametrize(
    ("key", "literal"),
    {
        "normalisation": "'noise'",
        "illumination": "50",
        "diameter": "30",
        "rescale": "false",
        "context": "3",
        "architecture": "'unet'",
        "widths": "[1, 2]",
        "separate": "true",
    }.items(),
)
def test_run_cannot_override_network_key(tmp_path, key, literal):
    with pytest.raises(InputError, match=rf"p\.toml: network\.{key} is .* in the model"):
        resolve_with_file(tmp_path / "p.toml", f"[network]\n{key} = {literal}")


@pytest.mark.parametrize(
    "method", [path.stem for path in PARAMETERS_DIRECTORY.glob("methods/*.toml")]
)
def test_every_shipped_parameter_file_loads(method):
    for path in PARAMETERS_DIRECTORY.glob("datasets/*.toml"):
        training_method = "default" if method == "threshold" else method
        model_settings = resolve_training_settings(path.stem, training_method, None, None)
        assert (
            resolve_run_settings(model_settings, RunOptions(method=method), path.stem, "01").network
            == model_settings.network
        )


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        ("DIC-C2DH-HeLa", ("equalise", "eroded", 216, 5)),
        ("Fluo-N2DH-SIM+", ("equalise", "eroded", 229, 30)),
        ("PhC-C2DL-PSC", ("median", "weak", 156, 3)),
    ],
)
def test_lux_training_uses_published_table_2_and_schedule(dataset, expected):
    settings = resolve_training_settings(dataset, "lux", None, None)
    assert (
        settings.network.normalisation,
        settings.training.markers,
        settings.segmentation.t_c,
        settings.segmentation.h,
    ) == expected
    assert (settings.training.steps, settings.training.batch, settings.training.learning_rate) == (
        12800,
        8,
        3e-4,
    )


def test_manual_documents_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "parameters.md").read_text()
    assert [key for _, key in KEYS if f"`{key}`" not in manual] == []


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('[training]\nintensity = "faint"', "needs network.normalisation"),
        ("[training]\ncrop = 80\n[network]\nwidths = [8, 8, 8, 8, 8]", "multiple of 32"),
    ],
)
def test_inconsistent_training_settings_are_rejected(tmp_path, text, expected_message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        resolve_training_settings(None, "default", tmp_path / "p.toml", None)


def test_model_tracking_settings_apply_to_runs_but_not_fine_tuning():
    parameters = {"tracking": {"division_bias": 2}}
    model_settings = resolve_training_settings("PhC-C2DL-PSC", "default", parameters, None)
    assert resolve_run_settings(model_settings, RunOptions()).tracking.division_bias == 2
    assert (
        resolve_training_settings(None, "default", None, model_settings).tracking.division_bias == 0
    )


def test_parent_normalisation_overrides_dataset_training_settings():
    fine_tuned_settings = resolve_training_settings("Fluo-N2DH-SIM+", "default", None, Settings())
    assert (fine_tuned_settings.network.normalisation, fine_tuned_settings.training.intensity) == (
        "standard",
        "mild",
    )
