"""Merging of parameter files into settings. Later layers override earlier ones."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ctc_tool.config.options import CALIBRATION_OPTIONS, RunOptions, UserParameters
from ctc_tool.config.settings import Settings
from ctc_tool.errors import InputError
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.resources import PARAMETERS_DIRECTORY

# A parsed parameter file or a part of one: {section: {key: value}}.
Layer = dict[str, Any]

# Fine-tuning uses a lower learning rate and a wide gain range, so that the model keeps the parent's
# accuracy on bright cells even if the few annotated cells are all dim.
FINE_TUNING_DEFAULTS: Layer = {"training": {"learning_rate": 4e-3, "gain": (0.4, 7)}}
# A model stores these keys of its training parameters, but does not impose them on its runs.
RUN_ONLY_KEYS: Layer = {
    "segmentation": {"detector", "drop_border_cells"},
    "threshold": True,
    "filter": True,
}


def resolve_run_settings(
    model_settings: Settings,
    options: RunOptions,
    dataset: str | None = None,
    sequence: str | None = None,
) -> Settings:
    """Return the settings for a run.

    The layers, in ascending precedence: `model_settings`, the parameter file of `dataset`, its
    section for `sequence`, the method preset, `read_user_parameters`, and the other `options`.

    Raises:
        InputError: A layer is invalid, or changes a `network` key of `model_settings`.
    """
    dataset_file = _read_dataset_file(dataset)
    option_values: Layer = {
        "segmentation": {"flips": 1 if options.fast else None, "target": options.target},
        "dataset": {key: getattr(options, key) for key in ("diameter", *CALIBRATION_OPTIONS)},
    }
    overrides = {
        section: {key: value for key, value in values.items() if value is not None}
        for section, values in option_values.items()
    }
    settings = _merge_layers(
        model_settings.model_dump(exclude=RUN_ONLY_KEYS),
        _select_sections(dataset_file, "dataset"),
        dataset_file.get("sequences", {}).get(sequence, {}),
        _select_sections(read_method_preset(options.method), "segmentation", "tracking"),
        read_user_parameters(options),
        _validate_layer(overrides, "The options"),
    )
    _check_network_unchanged(settings, model_settings, None if options.set else options.parameters)
    return settings


def resolve_training_settings(
    dataset: str | None, method: str, parameter_file: UserParameters, parent: Settings | None
) -> Settings:
    """Return the settings for training.

    Args:
        dataset: The dataset name; None when training on several datasets.
        method: The name of a method preset.
        parameter_file: The user's TOML file, or the output of `read_user_parameters`. It has the
            highest precedence.
        parent: The settings of the model to fine-tune. Its `network` section is inherited.
    """
    dataset_file, preset = _read_dataset_file(dataset), read_method_preset(method)
    if preset.get("segmentation", {}).get("detector") == "threshold":
        raise InputError(
            f"{format_argument('method', method)} has no network to train. Choose another method."
        )
    preset = read_method_preset(preset.get("trains_as", method))
    if "paper" in preset:
        dataset_overrides = dataset_file.get("paper", {}) if preset.get("per_dataset", True) else {}
        training_layers = [
            _select_sections(preset, "segmentation"),
            preset["paper"],
            dataset_overrides,
        ]
    else:
        training_layers = [
            _select_sections(dataset_file, "network", "training", "segmentation", "tracking")
        ]
    parent_layer = {"network": parent.network.model_dump()} if parent else {}
    user_layer, origin = _read_user_layer(parameter_file), _format_origin(parameter_file)
    settings = _merge_layers(
        _select_sections(dataset_file, "dataset"),
        FINE_TUNING_DEFAULTS if parent else {},
        *training_layers,
        parent_layer,
        user_layer,
    )
    if settings.training.intensity == "faint" and settings.network.normalisation != "noise":
        if user_layer.get("training", {}).get("intensity") == "faint":
            raise InputError(
                f"{origin}: training.intensity 'faint' needs network.normalisation 'noise'."
            )
        settings = _merge_layers(
            settings.model_dump(exclude_unset=True), {"training": {"intensity": "mild"}}
        )
    if settings.training.crop % settings.network.stride:
        raise InputError(
            f"{origin}: training.crop must be a multiple of {settings.network.stride} "
            "for these network.widths."
        )
    if parent:
        _check_network_unchanged(settings, parent, parameter_file)
    return settings


def read_user_parameters(options: RunOptions) -> Layer:
    """Return the validated keys of `options.parameters`, overridden by `options.set`."""
    assignments = map(_parse_assignment, options.set or ())
    merged = _merge_sections(_read_user_layer(options.parameters), *assignments)
    return _validate_layer(merged, "The parameters")


def read_method_preset(name: str) -> Layer:
    """Return the content of `parameters/methods/<name>.toml`."""
    files = {path.stem: path for path in (PARAMETERS_DIRECTORY / "methods").glob("*.toml")}
    if name not in files:
        raise InputError(f"There is no method {name!r}. Choose from: {', '.join(sorted(files))}.")
    return _read_toml(files[name])


def _read_dataset_file(name: str | None) -> Layer:
    """Return the shipped parameters of a dataset (case-insensitive), or {} if there are none."""
    files = {path.stem.lower(): path for path in (PARAMETERS_DIRECTORY / "datasets").glob("*.toml")}
    return _read_toml(files[name.lower()]) if name and name.lower() in files else {}


def _read_user_layer(parameters: UserParameters) -> Layer:
    if parameters is None:
        return {}
    layer = dict(parameters) if isinstance(parameters, Mapping) else _read_toml(Path(parameters))
    return _validate_layer(layer, _format_origin(parameters))


def _format_origin(parameters: UserParameters) -> str:
    """Return the start of an error message about `parameters`."""
    return str(parameters) if isinstance(parameters, str | Path) else "The parameters"


def _parse_assignment(assignment: str) -> Layer:
    """Convert "SECTION.KEY=VALUE". The value has TOML syntax; strings need no quotes."""
    name, separator, text = (part.strip() for part in assignment.partition("="))
    section, _, key = name.partition(".")
    origin = format_argument("set", assignment)
    if not (separator and key):
        raise InputError(f"{origin}: expected SECTION.KEY=VALUE, such as tracking.max_gap=3.")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        value = text
    return _validate_layer({section: {key: value}}, origin)


def _read_toml(path: Path) -> Layer:
    try:
        # The utf-8-sig codec would read a file that ends inside its BOM as empty.
        return tomllib.loads(path.read_text(encoding="utf-8").removeprefix("\ufeff"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} cannot be read as a UTF-8 TOML file: {error}. "
            "docs/parameters.md has an example."
        ) from error


def _validate_layer(layer: Layer, origin: str) -> Layer:
    """Return `layer`, or raise an `InputError` that names `origin` and every invalid key."""
    message_by_error_type = {
        "extra_forbidden": "no such key",
        "model_type": "should be one [section] of keys",
    }
    try:
        settings = Settings.model_validate(layer)
    except ValidationError as error:
        errors = [
            (detail["loc"], message_by_error_type.get(detail["type"], detail["msg"].lower()))
            for detail in error.errors()
        ]
    else:  # pydantic coerces booleans to numbers, so those are checked here.
        errors = [
            ((section, key), "input should be a number")
            for section, values in layer.items()
            for key, value in values.items()
            if isinstance(value, bool) and getattr(getattr(settings, section), key) is not value
        ]
    if errors:
        # repr escapes the line breaks and control characters that a quoted key may contain.
        error_list = "; ".join(
            f"{repr('.'.join(map(str, location)))[1:-1]}: {reason}" for location, reason in errors
        )
        raise InputError(f"{origin}: {error_list}. docs/parameters.md lists the keys.")
    return layer


def _select_sections(layer: Layer, *names: str) -> Layer:
    return {name: layer[name] for name in names if name in layer}


def _merge_layers(*layers: Layer) -> Settings:
    return Settings.model_validate(_merge_sections(*layers))


def _merge_sections(*layers: Layer) -> Layer:
    merged: Layer = {}
    for layer in layers:
        for section, values in layer.items():
            merged[section] = merged.get(section, {}) | values
    return merged


def _check_network_unchanged(
    settings: Settings, model_settings: Settings, parameters: UserParameters
) -> None:
    """Raise `InputError` if a `network` key differs from the value in `model_settings`."""
    for key, value in model_settings.network:
        if getattr(settings.network, key) != value:
            raise InputError(
                f"{_format_origin(parameters)}: network.{key} is {value!r} in the model's "
                "weights. Remove the key, or train a new model with it."
            )
