"""The probability maps of a volume, and the spacing of their voxels."""

from dataclasses import dataclass

from ctc_tool.segmentation.probability_maps import ProbabilityMaps


@dataclass(frozen=True)
class VolumeMaps(ProbabilityMaps):
    """(z, y, x) maps. `spacing` is the size of a voxel along each axis, in x pixels."""

    spacing: tuple[float, ...] = (1, 1, 1)


def get_relative_spacing(maps: ProbabilityMaps) -> tuple[float, ...]:
    """Return the size of a pixel of `maps` along each axis, in x pixels."""
    return maps.spacing if isinstance(maps, VolumeMaps) else (1,) * maps.marker.ndim
