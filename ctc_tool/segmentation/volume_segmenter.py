"""A 2D model applied to a 3D movie, frame by frame."""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from ctc_tool.config.settings import Settings
from ctc_tool.errors import InputError
from ctc_tool.models.runtime.predictor import Predictor
from ctc_tool.segmentation.axial_blur import find_defocused_voxels
from ctc_tool.segmentation.normalization import build_context_window, compute_scale
from ctc_tool.segmentation.padding import Bounds
from ctc_tool.segmentation.prediction import MapPredictor
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.segmentation.volume_maps import VolumeMaps
from ctc_tool.segmentation.volume_normalization import normalize_volume
from ctc_tool.segmentation.volume_resizing import resize_volume
from ctc_tool.segmentation.volume_views import predict_fused_maps, select_views
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.parallel import max_concurrent_frames

# In diameters. Smoothing removes the peaks that arise where the views' markers disagree.
MARKER_SIGMA = 1 / 12
# Larger frames are read and normalized again for each use, to bound the memory.
MAX_CACHED_FRAME_VOXELS = 2**27
SUPPORTED_SETTINGS = {
    "segmentation.seeds": ("threshold",),
    "segmentation.flood": ("markers", "foreground"),
    "tracking.linker": ("global", "overlap"),
}


def check_volume_settings(settings: Settings, movie_name: str) -> None:
    """Raise `InputError` if `settings` select a stage that exists only in 2D."""
    for key, supported_values in SUPPORTED_SETTINGS.items():
        section, name = key.split(".")
        if (value := getattr(getattr(settings, section), name)) not in supported_values:
            raise InputError(
                f"{movie_name} is 3D, but {key} = {value} requires 2D images. Use "
                f"{format_argument('method', 'default')} without this setting, or select a slice "
                f"or a projection with {format_argument('z')}."
            )
    if settings.network.normalisation == "clahe":
        raise InputError(
            f"{movie_name} is 3D, but the model's clahe normalisation requires 2D images. Use "
            f"another model, or select a slice or a projection with {format_argument('z')}."
        )


class VolumeSegmenter:
    """Predicts the probability maps of a 3D movie's frames, as `Segmenter` does in 2D. Thread-safe.

    The views are fused on a grid that is nowhere finer than the frames or the network's pixels.

    Attributes:
        diameter: The cell diameter in x pixels.
        spacing: The size of a voxel along (z, y, x), in x pixels.
        estimated_anisotropy: `spacing[0]` if it is an estimate, else None.
        scale: Network pixels per x pixel.
        views: The slices that the network sees.
        read_frame: Returns the raw (z, y, x) frame at an index, from the cache if possible.
    """

    def __init__(
        self,
        frames: Sequence[np.ndarray],
        predictor: Predictor,
        settings: Settings,
        diameter: float,
        spacing: tuple[float, float, float],
        workers: int = 1,
        is_anisotropy_estimated: bool = False,
    ) -> None:
        self.settings, self.diameter, self.spacing = settings, diameter, spacing
        self.estimated_anisotropy = spacing[0] if is_anisotropy_estimated else None
        self.frame_count, self.shape = len(frames), frames[0].shape
        network = settings.network
        self.scale = compute_scale(diameter, network)
        extent = np.multiply(self.shape, spacing)
        grid_shape = tuple(np.rint(extent * self.scale).clip(1, self.shape).astype(int).tolist())
        grid_spacing = (extent / grid_shape).tolist()
        self._grid_diameters = [diameter / step for step in grid_spacing]
        self.views = select_views(grid_shape, grid_spacing, diameter, self.scale)
        # Side views take the place of three in four flips. Upsampling halves them as in 2D.
        halvings = int(2 * math.log2(max(1, self.scale))) + len(self.views) - 1
        flip_count = max(1, settings.segmentation.flips >> halvings)
        self._map_predictor = MapPredictor(
            predictor, network, flip_count, target=settings.segmentation.target
        )
        frame_workers = max_concurrent_frames(self.shape, min(workers, self.frame_count))
        self._slice_workers = workers // frame_workers
        is_cached = math.prod(self.shape) <= MAX_CACHED_FRAME_VOXELS
        cache_size = is_cached * (2 * network.context + 2 * frame_workers - 1)
        self.read_frame = lru_cache(cache_size)(frames.__getitem__)
        self._get_normalized_frame = lru_cache(cache_size)(
            lambda t: normalize_volume(self.read_frame(t), grid_shape, network)
        )

    def predict_maps(self, t: int) -> VolumeMaps:
        """Return the maps of frame `t`, translated by `segmentation.offset`; 0 on any padding."""
        maps, bounds = self._predict_grid_maps(t)
        for name in maps:
            maps[name] = resize_volume(maps[name], self.shape)
        offset = self.settings.segmentation.offset
        for z, (top, bottom, left, right) in enumerate(bounds):
            slice_maps = ProbabilityMaps(**{name: volume[z] for name, volume in maps.items()})
            slice_maps = slice_maps.translate(offset)
            for name, volume in maps.items():
                volume[z] = getattr(slice_maps, name)
                volume[z, :top] = volume[z, bottom:] = 0
                volume[z, :, :left] = volume[z, :, right:] = 0
        return VolumeMaps(**maps, spacing=self.spacing)

    def _predict_grid_maps(self, t: int) -> tuple[dict[str, np.ndarray], list[Bounds]]:
        """Return the fused maps on the grid, and the recorded part of each raw slice."""
        voxels, bounds = self._get_normalized_frame(t)
        window = build_context_window(
            lambda index: voxels if index == t else self._get_normalized_frame(index).voxels,
            t,
            self.frame_count,
            self.settings.network.context,
        )
        maps = predict_fused_maps(window, self.views, self._map_predictor, self._slice_workers)
        del window
        foreground, marker = maps["foreground"], maps["marker"]
        is_defocused = find_defocused_voxels(voxels, foreground, marker, self._grid_diameters)
        if is_defocused is not None:
            np.putmask(foreground, is_defocused, 0)
            np.putmask(marker, is_defocused, 0)
        _smooth_volume(marker, [MARKER_SIGMA * size for size in self._grid_diameters])
        return maps, bounds


def _smooth_volume(volume: np.ndarray, sigmas: Sequence[float]) -> None:
    """Apply a Gaussian filter with these (z, y, x) standard deviations in voxels, in place."""
    for image in volume:
        image[:] = cv2.GaussianBlur(image, (0, 0), sigmas[2], sigmaY=sigmas[1])
    for image in volume.swapaxes(0, 1):
        image[:] = cv2.GaussianBlur(
            image, (1, 0), 1, sigmaY=sigmas[0], borderType=cv2.BORDER_REFLECT
        )
