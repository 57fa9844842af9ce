"""Typed settings, one section per stage. docs/parameters.md explains every key."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Fraction = Annotated[float, Field(ge=0, le=1)]
Threshold = Annotated[float, Field(gt=0, lt=1)]
Diameter = Annotated[float, Field(ge=3, le=2000)]
Shift = Annotated[float, Field(ge=-100, le=100)]
Range = Annotated[
    tuple[PositiveFloat, PositiveFloat], AfterValidator(lambda bounds: (min(bounds), max(bounds)))
]
OutputName = Literal[
    "foreground", "marker", "contact", "mother", "daughter", "size_match", "log_size"
]
REQUIRED_OUTPUTS: tuple[OutputName, ...] = ("foreground", "marker")


def _check_outputs(outputs: tuple[OutputName, ...]) -> tuple[OutputName, ...]:
    if outputs[:2] != REQUIRED_OUTPUTS or len(set(outputs)) < len(outputs):
        raise ValueError("must start with foreground and marker, and name each output once")
    return outputs


class Section(BaseModel):
    """Base class of settings: immutable; rejects unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DatasetSettings(Section):
    diameter: Diameter | None = None
    field_of_interest: NonNegativeInt = 0
    pixel_size: PositiveFloat | None = None
    z_spacing: PositiveFloat | None = None
    frame_interval: PositiveFloat | None = None


class NetworkSettings(Section):
    """The settings that the weights depend on. Only training can set them."""

    normalisation: Literal[
        "standard", "noise", "percentile", "equalise", "clahe", "median", "log-equalise"
    ] = "standard"
    illumination: NonNegativeFloat = 0
    diameter: Diameter = 24
    rescale: bool = True
    context: Annotated[int, Field(ge=0, le=4)] = 1
    architecture: Literal["lean", "unet"] = "lean"
    widths: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=6)] = (32, 48, 64, 96)
    separate: bool = False
    log_input: bool = False
    target_input: bool = False
    outputs: Annotated[tuple[OutputName, ...], AfterValidator(_check_outputs)] = REQUIRED_OUTPUTS

    @property
    def input_channel_count(self) -> int:
        """The context frames, then the log-scaled frame and the target flag if enabled."""
        return 2 * self.context + 1 + self.log_input + self.target_input

    @property
    def stride(self) -> int:
        """The total downsampling factor. The input height and width must be multiples of it."""
        return 2 ** (len(self.widths) - (self.architecture == "unet"))


class TrainingSettings(Section):
    steps: NonNegativeInt = 4000
    batch: PositiveInt = 8
    crop: Annotated[int, Field(ge=32, le=2048, multiple_of=16)] = 128
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 8e-3
    final_learning_rate: PositiveFloat = 3e-5
    markers: Literal["distance", "eroded", "weak"] = "distance"
    k: Fraction = 0.5
    weight_a: NonNegativeFloat = 0.3
    weight_d: NonNegativeFloat = 6
    balance: bool = False
    overlap_loss: NonNegativeFloat = 1
    complete: bool = False
    gold_share: Fraction = 0.5
    mistake_share: Fraction = 0
    rigid: bool = True
    scale: Range = (0.75, 1.33)
    elastic: bool = True
    gain: Range = (1, 1)
    intensity: Literal["none", "mild", "strong", "faint", "panteli"] = "mild"
    simulated_movies: PositiveInt = 8
    siamese_steps: PositiveInt = 400


class SegmentationSettings(Section):
    detector: Literal["network", "threshold"] = "network"
    target: Literal["cells", "nuclei"] = "cells"
    seeds: Literal["threshold", "h-dome", "distance"] = "threshold"
    flood: Literal["markers", "foreground", "distance", "random-walker"] = "markers"
    t_c: Annotated[int, Field(ge=0, le=254)] = 127
    t_m: Threshold = 0.5
    h: Annotated[int, Field(ge=1, le=255)] = 30
    opening: Annotated[float, Field(ge=0, le=2000)] = 0
    offset: tuple[Shift, Shift] = (0, 0)
    min_area: Fraction = 0.05
    flips: Literal[1, 2, 4, 8] = 4
    drop_border_cells: bool = False


class ThresholdSettings(Section):
    """The threshold detector. Lengths are in cell diameters, and `level` in image intensities."""

    level: float | None = None
    algorithm: Literal["li", "otsu", "triangle"] = "li"
    min_snr: Annotated[float, Field(ge=0, le=100)] = 5
    objects: Literal["auto", "bright", "dark"] = "auto"
    smoothing: Fraction = 0.06
    background: Annotated[float, Field(ge=0, le=1000)] | None = None
    fill_holes: bool = True
    split: bool = True
    split_depth: Threshold = 0.1


class FilterSettings(Section):
    """Inclusive bounds on the area in pixels, the mean intensity, and the frames of a track."""

    min_area: NonNegativeInt = 0
    max_area: PositiveInt | None = None
    min_intensity: float | None = None
    max_intensity: float | None = None
    min_track_length: NonNegativeInt = 1

    @property
    def has_intensity_bounds(self) -> bool:
        return self.min_intensity is not None or self.max_intensity is not None

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        for name in ("area", "intensity"):
            minimum, maximum = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if None not in (minimum, maximum) and minimum > maximum:
                raise ValueError(f"min_{name} ({minimum:g}) exceeds max_{name} ({maximum:g})")
        return self


class TrackingSettings(Section):
    linker: Literal["global", "overlap", "siamese"] = "global"
    max_gap: Annotated[int, Field(ge=0, le=20)] = 6
    max_distance: PositiveFloat | None = None
    divisions: bool = True
    division_bias: Annotated[float, Field(ge=-20, le=20)] = 0
    collisions: bool = True
    repair: bool = True


class Settings(Section):
    dataset: DatasetSettings = DatasetSettings()
    network: NetworkSettings = NetworkSettings()
    training: TrainingSettings = TrainingSettings()
    segmentation: SegmentationSettings = SegmentationSettings()
    threshold: ThresholdSettings = ThresholdSettings()
    tracking: TrackingSettings = TrackingSettings()
    filter: FilterSettings = FilterSettings()
