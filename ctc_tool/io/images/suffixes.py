"""The file name suffixes of supported image formats, in lower case."""

import re

TIFF_SUFFIXES = {".tif", ".tiff", ".btf", ".tf8"}
RASTER_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp"}
IMAGE_FILE_SUFFIXES = TIFF_SUFFIXES | RASTER_IMAGE_SUFFIXES
VIDEO_SUFFIXES = {".avi", ".mp4", ".m4v", ".mov"}
MICROSCOPE_SUFFIXES = {".nd2", ".czi", ".lif"}
ZARR_SUFFIX = ".zarr"
OME_COMPANION_SUFFIX = ".ome"


def strip_image_suffix(name: str) -> str:
    """Return a file name without its image suffix and a preceding `.ome`, in any letter case."""
    suffixes = {*IMAGE_FILE_SUFFIXES, *VIDEO_SUFFIXES, *MICROSCOPE_SUFFIXES, ZARR_SUFFIX}
    alternatives = "|".join(map(re.escape, suffixes))
    return re.sub(rf"(\.ome)?({alternatives})$", "", name, flags=re.IGNORECASE)
