"""Which parameter keys each configuration of a run reads."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ctc_tool.config.options import RunOptions
from ctc_tool.config.parameters import read_user_parameters
from ctc_tool.config.settings import Settings
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunScope:
    """The settings of a run, and the properties of its input and output that select its stages.

    Attributes:
        has_masks: Whether masks are given instead of segmented.
        has_images: False if masks are linked without images.
        is_movie: False for stills.
        outputs_tracks: False if the output is masks only.
    """

    settings: Settings
    has_masks: bool = False
    has_images: bool = True
    is_3d: bool = False
    is_movie: bool = True
    outputs_tracks: bool = True

    @property
    def uses_network(self) -> bool:
        return not self.has_masks and self.settings.segmentation.detector == "network"

    @property
    def can_use_hypotheses(self) -> bool:
        """Whether the `tracking` settings decide on `uses_hypotheses`."""
        return self.uses_network and self.settings.segmentation.seeds == "threshold"

    @property
    def uses_hypotheses(self) -> bool:
        """Whether segmentation proposes overlapping masks, of which some are selected later."""
        tracking = self.settings.tracking
        return self.can_use_hypotheses and tracking.linker == "global" and tracking.repair

    @property
    def uses_linker(self) -> bool:
        """Whether links are needed: for the output, or to select or filter the masks."""
        filters_tracks = self.settings.filter.min_track_length > 1
        return self.is_movie and (self.outputs_tracks or self.uses_hypotheses or filters_tracks)


class _Condition(NamedTuple):
    """A requirement for a key to be read. `reason` explains a failure, and may cite `settings`."""

    is_met: Callable[[RunScope], object]
    reason: str


def _require_value(key: str, *values: object) -> _Condition:
    section, name = key.split(".")
    return _Condition(
        lambda scope: getattr(getattr(scope.settings, section), name) in values,
        f"{key} is {{settings.{key}}}",
    )


_SEGMENTATION = (_Condition(lambda scope: not scope.has_masks, "the masks are given"),)
_NETWORK = (*_SEGMENTATION, _require_value("segmentation.detector", "network"))
_THRESHOLD = (*_SEGMENTATION, _require_value("segmentation.detector", "threshold"))
_AUTOMATIC_THRESHOLD = (*_THRESHOLD, _require_value("threshold.level", None))
_SEEDS = (
    *_NETWORK,
    _Condition(
        lambda scope: not scope.uses_hypotheses,
        "the masks are selected among segmentation hypotheses",
    ),
)
_H_DOME = (*_SEEDS, _require_value("segmentation.seeds", "h-dome"))
_TARGET_INPUT = _Condition(
    lambda scope: scope.settings.network.target_input,
    "the model has no target input, and segments the structure that it was trained on",
)
_IMAGES = (_Condition(lambda scope: scope.has_images, "there are no images"),)
_MOVIE = (_Condition(lambda scope: scope.is_movie, "stills are not linked"),)
_NO_LINKS = "this run does not link masks"
_LINKER = (*_MOVIE, _Condition(lambda scope: scope.uses_linker, _NO_LINKS))
_GLOBAL = _require_value("tracking.linker", "global")

# The conditions under which a run reads a key. A section's row applies to its unlisted keys.
KEY_CONDITIONS: dict[str, tuple[_Condition, ...]] = {
    "dataset.diameter": _SEGMENTATION,
    "dataset.field_of_interest": _SEGMENTATION,
    "dataset.pixel_size": (),
    "dataset.z_spacing": (_Condition(lambda scope: scope.is_3d, "the images are 2D"),),
    "dataset.frame_interval": _MOVIE,
    "network": _NETWORK,
    "training": (_Condition(lambda scope: False, "this run does not train"),),
    "segmentation.detector": _SEGMENTATION,
    "segmentation.target": (*_NETWORK, _TARGET_INPUT),
    "segmentation.seeds": _NETWORK,
    "segmentation.flood": _SEEDS,
    "segmentation.t_c": _NETWORK,
    "segmentation.t_m": (*_SEEDS, _require_value("segmentation.seeds", "threshold", "h-dome")),
    "segmentation.h": _H_DOME,
    "segmentation.opening": _H_DOME,
    "segmentation.offset": _NETWORK,
    "segmentation.min_area": _SEGMENTATION,
    "segmentation.flips": _NETWORK,
    "segmentation.drop_border_cells": _SEGMENTATION,
    "threshold": _THRESHOLD,
    "threshold.algorithm": _AUTOMATIC_THRESHOLD,
    "threshold.min_snr": _AUTOMATIC_THRESHOLD,
    "threshold.split_depth": (*_THRESHOLD, _require_value("threshold.split", True)),
    "tracking.linker": (
        _Condition(lambda scope: scope.uses_linker or scope.can_use_hypotheses, _NO_LINKS),
    ),
    "tracking.max_gap": (*_LINKER, _require_value("tracking.linker", "global", "overlap")),
    "tracking.max_distance": (*_LINKER, _GLOBAL),
    "tracking.divisions": _LINKER,
    "tracking.division_bias": (*_LINKER, _GLOBAL, _require_value("tracking.divisions", True)),
    "tracking.collisions": (*_LINKER, _require_value("tracking.linker", "siamese"), *_SEGMENTATION),
    "tracking.repair": (
        _GLOBAL,
        _Condition(
            lambda scope: scope.outputs_tracks or scope.can_use_hypotheses,
            "this run has no segmentation hypotheses and interpolates no masks",
        ),
    ),
    "filter.min_area": (),
    "filter.max_area": (),
    "filter.min_intensity": _IMAGES,
    "filter.max_intensity": _IMAGES,
    "filter.min_track_length": _MOVIE,
}
# The key that each field of `RunOptions` sets.
_KEY_BY_OPTION = {
    "diameter": "dataset.diameter",
    "z_spacing": "dataset.z_spacing",
    "frame_interval": "dataset.frame_interval",
    "fast": "segmentation.flips",
    "target": "segmentation.target",
}


def explain_ignored_key(key: str, scope: RunScope) -> str | None:
    """Return why a run ignores `key`, given as `section.name`; None if it reads the key."""
    conditions = KEY_CONDITIONS[key if key in KEY_CONDITIONS else key.partition(".")[0]]
    reasons = (condition.reason for condition in conditions if not condition.is_met(scope))
    return next((reason.format(settings=scope.settings) for reason in reasons), None)


def warn_of_ignored_keys(options: RunOptions, scope: RunScope) -> None:
    """Log a warning for the keys that `options` sets and the run ignores, grouped by reason."""
    key_by_name = {
        f"{section}.{name}": f"{section}.{name}"
        for section, values in read_user_parameters(options).items()
        for name in values
    } | {format_argument(name): key for name, key in _KEY_BY_OPTION.items() if vars(options)[name]}
    names_by_reason = defaultdict(list)
    for name, key in key_by_name.items():
        if reason := explain_ignored_key(key, scope):
            names_by_reason[reason].append(name)
    for reason, names in names_by_reason.items():
        verb = "has" if len(names) == 1 else "have"
        logger.warning(f"{', '.join(names)} {verb} no effect, because {reason}.")
