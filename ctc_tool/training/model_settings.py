"""The settings of a new model that follow from its training data and its parent."""

from dataclasses import replace

import numpy as np

from ctc_tool.config.options import RunOptions, UserParameters
from ctc_tool.config.parameters import (
    Layer,
    read_method_preset,
    read_user_parameters,
    resolve_training_settings,
)
from ctc_tool.config.settings import REQUIRED_OUTPUTS, DatasetSettings, OutputName, Settings
from ctc_tool.errors import InputError
from ctc_tool.training.targets import DIVISION_OUTPUTS, TRAINABLE_OUTPUTS

DEFAULT_OUTPUTS: tuple[OutputName, ...] = (*REQUIRED_OUTPUTS, "contact")
# The `segmentation` keys that a fine-tuned model takes from its parent, unless they are set.
INHERITED_KEYS = ("target", "flips")
# The cell diameters that a multi-scale model was trained on, relative to `network.diameter`.
TRAINED_SCALE_RANGE = (0.67, 1.4)
# Diameters within this ratio of each other count as one scale.
MAX_SINGLE_SCALE_RATIO = 1.3


def read_training_parameters(options: RunOptions) -> Layer:
    """Return `read_user_parameters`, overridden by `options.target`."""
    target = [f"segmentation.target={options.target}"] if options.target else []
    return read_user_parameters(replace(options, set=[*(options.set or ()), *target]))


def is_paper_method(method: str) -> bool:
    """Return whether the preset `method` trains a published network with its own recipe."""
    return "paper" in read_method_preset(read_method_preset(method).get("trains_as", method))


def resolve_model_settings(
    dataset: str | None,
    method: str,
    parameters: UserParameters,
    parent: Settings | None,
    has_divisions: bool,
) -> Settings:
    """Return `resolve_training_settings`, with the network's outputs and the inherited keys.

    Args:
        has_divisions: Whether the training data has a lineage with divisions.

    Raises:
        InputError: A setting is invalid, or `network.outputs` names an output without a target.
    """
    user_layer = read_user_parameters(RunOptions(parameters=parameters))
    available = set(TRAINABLE_OUTPUTS) - (set() if has_divisions else set(DIVISION_OUTPUTS))
    if outputs := user_layer.get("network", {}).get("outputs"):
        if missing := [name for name in outputs if name not in available]:
            raise InputError(
                f"network.outputs includes {missing[0]!r}, which has no target in this training "
                f"data. Choose from: {', '.join(sorted(available))}. The outputs mother and "
                "daughter need a lineage with divisions."
            )
    elif parent:
        outputs = [name for name in parent.network.outputs if name in available]
    else:
        outputs = REQUIRED_OUTPUTS if is_paper_method(method) else DEFAULT_OUTPUTS
    parent = parent and update_section(parent, "network", outputs=tuple(outputs))
    settings = resolve_training_settings(dataset, method, parameters, parent)
    inherited = {
        key: getattr(parent.segmentation, key)
        for key in INHERITED_KEYS
        if parent and key not in settings.segmentation.model_fields_set
    }
    settings = update_section(settings, "segmentation", **inherited)
    return update_section(settings, "network", outputs=tuple(outputs))


def resolve_diameters(
    settings: Settings, diameters: list[float], parent: Settings | None
) -> Settings:
    """Return `settings` with `dataset.diameter` and `network.diameter` set for the model.

    If the sequences' `diameters` (pixels) have several scales, `dataset.diameter` is None and
    inference estimates it per movie. The field of interest and the calibration are reset, because
    they describe a dataset and not a model.
    """
    is_single_scale = max(diameters) < MAX_SINGLE_SCALE_RATIO * min(diameters)
    diameter = float(np.median(diameters)) if is_single_scale else None
    settings = settings.model_copy(update={"dataset": DatasetSettings(diameter=diameter)})
    if diameter is None:
        return settings
    # Small cells keep their resolution. Large cells are downsampled to a square-root law.
    network_diameter = max(12, min(diameter, 4.2 * diameter**0.5))
    if parent and parent.dataset.diameter is None:
        diameter_range = np.multiply(settings.network.diameter, TRAINED_SCALE_RANGE)
        network_diameter = np.clip(network_diameter, *diameter_range)
    elif "diameter" in settings.network.model_fields_set:
        network_diameter = settings.network.diameter
    return update_section(settings, "network", diameter=round(float(network_diameter), 1))


def inherit_network_settings(settings: Settings, parent: Settings) -> Settings:
    """Return `settings` with the parent's network, and its thresholds unless they are set."""
    explicit_values = settings.segmentation.model_dump(exclude_unset=True)
    segmentation = parent.segmentation.model_copy(update=explicit_values)
    return settings.model_copy(update={"network": parent.network, "segmentation": segmentation})


def update_section(settings: Settings, section: str, **values: object) -> Settings:
    """Return `settings` with `values` in `section`. They are not validated, and count as set."""
    updated_section = getattr(settings, section).model_copy(update=values)
    return settings.model_copy(update={section: updated_section})
