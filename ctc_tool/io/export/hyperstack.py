"""The image that Fiji opens with a TrackMate file.

TrackMate draws spots in the axes and calibration that ImageJ reads from the image, and ignores
those in the XML file. A source that ImageJ would read differently is therefore copied.
"""

import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.io.atomic import atomic_write_file
from ctc_tool.io.images.movie import Movie
from ctc_tool.utils.progress import track_progress

logger = logging.getLogger(__name__)

SOFTWARE_TAG = "hyperstack-by-ctc-tool"
MICROMETRE_UNITS = {"micron", "microns", "um", "µm", "\\u00B5m"}


def provide_hyperstack(
    xml_path: Path, movie: Movie, metadata: RunMetadata, spacing: np.ndarray | None
) -> tuple[Path, tuple[int, ...]]:
    """Return the source if ImageJ opens it as required; else write `NAME_hyperstack.tif`.

    Args:
        xml_path: The TrackMate file, `NAME.xml`.
        movie: The result's images.
        metadata: The result's metadata.
        spacing: The micrometres per pixel along each axis, or None for an uncalibrated image.

    Returns:
        The image file, and its (t, z, y, x) shape.
    """
    if shape := _read_matching_shape(movie, metadata, spacing):
        return movie.files[0], shape
    path = xml_path.with_name(f"{xml_path.stem}_hyperstack.tif")
    shape = get_source_extent(metadata)
    with atomic_write_file(path, _is_previous_output) as pending_path:
        _write_hyperstack(pending_path, movie, metadata, spacing)
    logger.info(f"Wrote {path}, the image that Fiji opens with {xml_path.name}.")
    return path, shape


def get_source_extent(metadata: RunMetadata) -> tuple[int, ...]:
    """Return the (t, z, y, x) shape from the source's origin to the end of the selection."""
    frame_shape = np.add(metadata.coordinate_offset, metadata.shape).tolist()
    return metadata.frame_offset + metadata.frame_count, *[1, *frame_shape][-3:]


def _read_matching_shape(
    movie: Movie, metadata: RunMetadata, spacing: np.ndarray | None
) -> tuple[int, ...] | None:
    """Return the (t, z, y, x) shape of a plain ImageJ file with the result's axes and scale."""
    if len(movie.files) != 1 or movie.files[0].suffix.lower() not in (".tif", ".tiff"):
        return None
    with tifffile.TiffFile(movie.files[0]) as file:
        page, header = file.pages.first, file.imagej_metadata or {}
        is_plain = not (file.is_ome or file.is_micromanager or file.is_bigtiff or page.is_tiled)
        is_plain &= (page.compression, page.samplesperpixel, page.resolutionunit) == (1, 1, 1)
        is_plain &= page.dtype in (np.uint8, np.uint16, np.float32)
        shape = header.get("frames", 1), header.get("slices", 1), *page.shape[:2]
        scale = header.get("spacing", 1), *(1 / np.array(page.resolution[::-1]))
    expected_shape = get_source_extent(metadata)
    has_same_axes = shape[0] >= expected_shape[0] and shape[1] == expected_shape[1]
    has_same_scale = (
        (spacing is None or header.get("unit") in MICROMETRE_UNITS)
        and np.allclose(scale[-len(metadata.shape) :], 1 if spacing is None else spacing, 1e-5)
        and header.keys().isdisjoint({"xorigin", "yorigin", "zorigin", "yunit", "zunit"})
        and np.isclose(
            movie.calibration.frame_interval or 0, metadata.calibration.frame_interval or 0
        )
    )
    return shape if header and is_plain and has_same_axes and has_same_scale else None


def _write_hyperstack(
    path: Path, movie: Movie, metadata: RunMetadata, spacing: np.ndarray | None
) -> None:
    """Write all channels at their source position. Earlier frames, rows and columns are 0."""
    frame_count, depth, height, width = get_source_extent(metadata)
    *_, top, left = metadata.coordinate_offset
    channel_count, dtype = len(movie.channel_numbers), movie.read_channels(0).dtype
    dtype = dtype if dtype in (np.uint8, np.uint16) else np.dtype(np.float32)

    def generate_planes() -> Iterator[np.ndarray]:
        for t in track_progress(range(frame_count), "Writing hyperstack", frame_count):
            volume = np.zeros((depth, channel_count, height, width), dtype)
            if t >= metadata.frame_offset:
                channels = movie.read_channels(t - metadata.frame_offset)
                channels = channels.reshape(channel_count, depth, *movie.shape[-2:])
                volume[..., top:, left:] = channels.swapaxes(0, 1)
            yield from volume.reshape(-1, height, width)

    header: dict[str, object] = {"axes": "TZCYX"}
    if spacing is not None:
        header |= {"unit": "micron"} | ({"spacing": spacing[0]} if len(spacing) == 3 else {})
    if frame_interval := metadata.calibration.frame_interval:
        header |= {"finterval": frame_interval, "tunit": "min"}
    with warnings.catch_warnings():
        # Beyond 4 GB, ImageJ's format has only one page header, which tifffile warns about.
        warnings.filterwarnings("ignore", ".*truncating ImageJ file")
        tifffile.imwrite(
            path,
            generate_planes(),
            shape=(frame_count, depth, channel_count, height, width),
            dtype=dtype,
            imagej=True,
            resolution=(1, 1) if spacing is None else (1 / spacing[-1], 1 / spacing[-2]),
            metadata=header,
            software=SOFTWARE_TAG,
        )


def _is_previous_output(path: Path) -> bool:
    with path.open("rb") as file:
        return SOFTWARE_TAG.encode() in file.read(2**12)
