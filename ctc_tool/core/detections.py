"""A movie's detections as arrays, with named features."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ctc_tool.core.calibration import Calibration
from ctc_tool.core.detection_features import (
    ELONGATION_FEATURES,
    INTENSITY_FEATURES,
    get_spread_features,
)
from ctc_tool.core.mask import Mask, equivalent_diameter
from ctc_tool.core.table import Table, concatenate_tables, select_rows, stack_columns

# The feature that hypotheses of one frame have in addition to `superpixel_count`. Each covers that
# many consecutive superpixels from this index on, so two overlap exactly if their ranges do.
FIRST_SUPERPIXEL_FEATURE = "first_superpixel"
# The columns of `Detections.appearance_features`.
APPEARANCE_FEATURES = ("size", "brightness", "contrast", "elongation", "compactness")


@dataclass(frozen=True)
class Detections:
    """Detections in order of time. Masks of one frame may overlap while they are hypotheses.

    Attributes:
        shape: The shape of a frame, (y, x) or (z, y, x).
        t: (n,) frame indices.
        features: (n,) arrays by name: those of `measure_masks`, and those of the hypotheses if
            the masks were proposed by segmentation.
        calibration: The physical scale of the movie.
        frame_offsets: (frames, axes) translation of each frame's content from the first frame's,
            in pixels. None before registration.
        flow: (n, axes) local common motion to the next frame after that translation, in pixels.
    """

    shape: tuple[int, ...]
    frame_count: int
    t: np.ndarray
    masks: list[Mask]
    features: Table
    calibration: Calibration = field(default_factory=Calibration)
    frame_offsets: np.ndarray | None = None
    flow: np.ndarray | None = None

    @classmethod
    def from_frames(
        cls,
        frames: Sequence[tuple[list[Mask], Table]],
        shape: tuple[int, ...],
        calibration: Calibration | None = None,
    ) -> "Detections":
        """Concatenate the masks and features of each frame."""
        t = np.repeat(np.arange(len(frames)), [len(masks) for masks, _ in frames])
        masks = [mask for masks, _ in frames for mask in masks]
        features = concatenate_tables([features for _, features in frames])
        return cls(shape, len(frames), t, masks, features, calibration or Calibration())

    def __len__(self) -> int:
        return len(self.masks)

    def select(self, indices: np.ndarray) -> "Detections":
        """Return the detections at these rising indices."""
        masks = [self.masks[index] for index in indices]
        features = select_rows(self.features, indices)
        flow = None if self.flow is None else self.flow[indices]
        return replace(self, t=self.t[indices], masks=masks, features=features, flow=flow)

    def get_frame_indices(self, t: int) -> range:
        """Return the indices of the detections in frame `t`."""
        return range(*np.searchsorted(self.t, [t, t + 1]))

    @cached_property
    def area(self) -> np.ndarray:
        """(n,) pixel counts."""
        return np.array([mask.area for mask in self.masks], float)

    @property
    def has_hypotheses(self) -> bool:
        """Whether the masks are alternatives to select from."""
        return FIRST_SUPERPIXEL_FEATURE in self.features

    @cached_property
    def position(self) -> np.ndarray:
        """(n, axes) centroids in the pixels of their own frame."""
        return np.array([mask.position for mask in self.masks]).reshape(-1, len(self.shape))

    @cached_property
    def scaled_position(self) -> np.ndarray:
        """(n, axes) centroids without the frames' translations, in median cell diameters."""
        offsets = 0 if self.frame_offsets is None else self.frame_offsets[self.t]
        return (self.position - offsets) / self.pixels_per_diameter

    @cached_property
    def border_distance(self) -> np.ndarray:
        """(n,) distances from the centroid to the nearest frame border in y or x, in diameters."""
        return self.compute_border_distance(0)

    def compute_border_distance(self, frame_step: int) -> np.ndarray:
        """Return `border_distance` in the view `frame_step` frames later; negative outside it."""
        position = self.position
        if frame_step and self.frame_offsets is not None:
            other_t = (self.t + frame_step).clip(0, self.frame_count - 1)
            position = position + self.frame_offsets[other_t] - self.frame_offsets[self.t]
        distance = np.minimum(position, self.shape - position) / self.pixels_per_diameter
        return distance[:, -2:].min(1)

    @cached_property
    def elongation(self) -> np.ndarray:
        """(n, 2) log aspect ratios, as vectors at twice the angle of the major axis."""
        return stack_columns(self.features, ELONGATION_FEATURES)

    @cached_property
    def typical_area(self) -> float:
        """The median area in pixels. Of hypotheses, each counts by its probability."""
        if "hypothesis_logit" not in self.features:
            return float(np.median(self.area))
        weights = 1 / (1 + np.exp(-self.features["hypothesis_logit"].astype(float)))
        return float(np.quantile(self.area, 0.5, weights=weights, method="inverted_cdf"))

    @cached_property
    def appearance_features(self) -> Table:
        """`APPEARANCE_FEATURES`. Size and intensity are relative to the movie's medians."""
        table = {"size": np.log(self.area / self.typical_area)}
        for name in INTENSITY_FEATURES:
            deviation = self.features[name] - np.median(self.features[name])
            table[name] = np.arcsinh(deviation / (1.5 * np.abs(deviation).mean() + 0.02))
        table["elongation"] = np.linalg.norm(self.elongation, axis=1)
        table["compactness"] = self.features["compactness"]
        return table

    @cached_property
    def pixels_per_diameter(self) -> np.ndarray:
        """(axes,). If the z spacing is unknown, cells are assumed to be spherical."""
        axis_count = len(self.shape)
        x_spacing = self.calibration.spacing[-1]
        # Pixels along each axis for the length of one pixel along x.
        density = np.array(
            [x_spacing / s if x_spacing and s else 1.0 for s in self.calibration.spacing]
        )[-axis_count:]
        if axis_count == 3 and not (x_spacing and self.calibration.spacing[0]):
            spread = np.median(stack_columns(self.features, get_spread_features(3)), 0)
            density[0] = spread[0] / (spread / density)[1:].mean()
        return equivalent_diameter(self.typical_area / density.prod(), axis_count) * density
