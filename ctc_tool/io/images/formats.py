"""The choice of a reader for a file or Zarr store."""

from pathlib import Path

from ctc_tool.io.images.image_file import translate_decoder_errors
from ctc_tool.io.images.positions import Position
from ctc_tool.io.images.readers.czi import open_czi
from ctc_tool.io.images.readers.lif import open_lif
from ctc_tool.io.images.readers.nd2 import open_nd2
from ctc_tool.io.images.readers.raster import open_raster_image
from ctc_tool.io.images.readers.tiff import open_tiff
from ctc_tool.io.images.readers.video import open_video
from ctc_tool.io.images.readers.zarr import is_zarr, open_zarr
from ctc_tool.io.images.stack import Stack
from ctc_tool.io.images.suffixes import RASTER_IMAGE_SUFFIXES, VIDEO_SUFFIXES

READER_BY_SUFFIX = {
    ".nd2": open_nd2,
    ".czi": open_czi,
    ".lif": open_lif,
    **dict.fromkeys(VIDEO_SUFFIXES, open_video),
}


def open_positions(path: Path, is_label_image: bool) -> list[Position[Stack]]:
    """Return the positions of a file or of the dataset that it belongs to. Reads only headers.

    Call `open_content` inside `translate_decoder_errors`.
    """
    suffix = path.suffix.lower()
    with translate_decoder_errors(path):
        if is_zarr(path):
            return open_zarr(path)
        if suffix in RASTER_IMAGE_SUFFIXES:
            return open_raster_image(path, is_label_image)
        return READER_BY_SUFFIX.get(suffix, open_tiff)(path)
