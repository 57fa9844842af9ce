"""The single pass over a result's frames, which measures everything that depends on pixels."""

from dataclasses import dataclass

import numpy as np

from ctc_tool.core.mask import Mask, equivalent_diameter
from ctc_tool.core.moments import MaskPixels
from ctc_tool.core.pixels import split_into_chunks
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.core.spacing import get_relative_spacing, get_spacing
from ctc_tool.core.table import Table, concatenate_tables, select_rows
from ctc_tool.io.images.movie import Movie
from ctc_tool.measurement import boundary, convex_hull, intensity, stage_motion
from ctc_tool.measurement.shape import measure_ellipsoids
from ctc_tool.utils.parallel import count_usable_cores, map_in_order, max_concurrent_frames
from ctc_tool.utils.progress import track_progress

RING_WIDTH_IN_DIAMETERS = 0.25
# A constant border is padding, not background, if its value is rare in the remaining pixels and
# those are noisy: this fraction of them differs from its neighbour.
MAX_PADDING_VALUE_FRACTION, MIN_NOISE_FRACTION = 0.1, 0.25


@dataclass(frozen=True)
class _FrameMeasurer:
    """The settings of `measure_frames`. `diameter` and `ring_width` are in pixels along x."""

    metadata: RunMetadata
    movie: Movie | None
    extended: bool
    diameter: float
    ring_width: float

    def measure_frame(
        self, t: int, masks: list[Mask]
    ) -> tuple[Table | None, stage_motion.Background | None]:
        """Return the columns of a frame's masks (None without masks), and its background."""
        if self.movie is None:
            return self.measure_masks(masks, {}) if masks else None, None
        movie = self.movie
        channels = dict(zip(movie.channel_numbers, movie.read_channels(t), strict=True))
        image = channels[movie.channel if movie.channel in channels else movie.channel_numbers[0]]
        is_cell, is_padding = np.zeros(image.shape, bool), _find_padding(image)
        table = self.measure_masks(masks, channels, is_cell, is_padding) if masks else None
        return table, stage_motion.extract_background(image, is_cell, is_padding, self.diameter)

    def measure_masks(
        self,
        masks: list[Mask],
        channels: dict[int, np.ndarray],
        is_cell: np.ndarray | None = None,
        is_padding: np.ndarray | bool = False,
    ) -> Table:
        """Return the columns of at least one mask, and mark the masks' pixels in `is_cell`."""
        tables = []
        for chunk in split_into_chunks([mask.area for mask in masks]):
            pixels = MaskPixels(masks[chunk], self.metadata.shape)
            tables.append(self._measure_shape(masks[chunk], pixels))
            for number, image in channels.items():
                statistics = intensity.measure_intensity(pixels, image, self.extended)
                tables[-1] |= _name_intensity_columns(statistics, number)
            if is_cell is not None:
                is_cell.ravel()[pixels.indices] = True
        table = concatenate_tables(tables)
        if is_cell is not None and self.extended:
            is_background, spacing = ~(is_cell | is_padding), get_relative_spacing(self.metadata)
            rings = intensity.find_rings(masks, is_background, self.ring_width, spacing)
            for number, image in channels.items():
                statistics = intensity.measure_surroundings(image, is_background, rings, len(masks))
                table |= _name_intensity_columns(statistics, number)
        return table

    def _measure_shape(self, masks: list[Mask], pixels: MaskPixels) -> Table:
        shape, spacing = self.metadata.shape, get_spacing(self.metadata)
        table = measure_ellipsoids(pixels.compute_covariances(), spacing)
        if not self.extended:
            return table
        if len(shape) == 2:
            counts = boundary.count_perimeter_steps(pixels, shape)
            table["perimeter"] = boundary.compute_perimeters(counts, np.ones(2))
            if spacing is not None:
                table["perimeter_um"] = boundary.compute_perimeters(counts, spacing)
            hull_areas = convex_hull.compute_hull_areas(pixels, shape[1])
        else:
            counts = np.array([boundary.count_surface_crossings(mask) for mask in masks])
            table["surface_area"] = boundary.compute_surface_areas(counts, np.ones(3))
            if spacing is not None:
                table["surface_area_um2"] = boundary.compute_surface_areas(counts, spacing)
            hull_areas = np.array([convex_hull.compute_hull_volume(mask) for mask in masks])
        return table | {"solidity": pixels.areas / hull_areas}


def measure_frames(
    metadata: RunMetadata,
    frames: np.ndarray,
    masks: list[Mask],
    movie: Movie | None,
    extended: bool,
    ring_width: float | None,
) -> tuple[Table, np.ndarray]:
    """Measure the masks, and the stage motion.

    Args:
        metadata: The result's metadata.
        frames: (masks,) the sorted frame indices of `masks`.
        masks: All masks of the result.
        movie: The result's images, or None.
        extended: See `build_cell_table`.
        ring_width: See `build_cell_table`.

    Returns:
        The shape and intensity columns, and the (frames, 2) offset of the background in y and x
        from the first frame, in pixels. The offset is 0 without `movie`.
    """
    diameter = _compute_median_diameter(masks, metadata)
    ring_width = ring_width or max(RING_WIDTH_IN_DIAMETERS * diameter, 1)
    measurer = _FrameMeasurer(metadata, movie, extended, diameter, ring_width)
    frame_count = metadata.frame_count
    bounds = np.searchsorted(frames, np.arange(frame_count + 1))
    outputs = map_in_order(
        lambda t: measurer.measure_frame(t, masks[bounds[t] : bounds[t + 1]]),
        range(frame_count),
        max_concurrent_frames(metadata.shape, count_usable_cores()),
    )
    tables, stage = [], stage_motion.StageTracker()
    for t, (table, background) in enumerate(track_progress(outputs, "Measuring", frame_count)):
        tables += [table] if table else []
        if background is not None:
            stage.add_background(t, background)
    if not tables:  # One pixel is measured, to get the names of the columns.
        dimensions = len(metadata.shape)
        pixel = Mask.from_pixels(np.ones((1,) * dimensions, bool), (0,) * dimensions)
        tables = [select_rows(measurer.measure_frame(0, [pixel])[0] or {}, slice(0))]
    return concatenate_tables(tables), stage.compute_offsets(frame_count)


def _compute_median_diameter(masks: list[Mask], metadata: RunMetadata) -> float:
    """Return the equivalent diameter of the median mask, in pixels along x."""
    area = np.median([mask.area for mask in masks] or [1]) * get_relative_spacing(metadata).prod()
    return float(equivalent_diameter(area, len(metadata.shape)))


def _name_intensity_columns(statistics: Table, channel_number: int) -> Table:
    return {
        intensity.format_intensity_column(statistic, channel_number): column
        for statistic, column in statistics.items()
    }


def _find_padding(image: np.ndarray) -> np.ndarray:
    """Return a (y, x) mask of the constant rows and columns that registration leaves at borders."""
    plane = image[len(image) // 2] if image.ndim == 3 else image
    is_padding = np.zeros(plane.shape, bool)
    for edge in (plane[0], plane[-1], plane[:, 0], plane[:, -1]):
        if edge.min() == edge.max():
            is_constant = plane == edge[0]
            is_candidate = is_constant.all(axis=0) | is_constant.all(axis=1)[:, None]
            inner = plane[~is_candidate]
            is_rare = (inner == edge[0]).sum() < MAX_PADDING_VALUE_FRACTION * len(inner)
            if is_rare and (inner[1:] != inner[:-1]).sum() > MIN_NOISE_FRACTION * len(inner):
                return is_candidate
    return is_padding
