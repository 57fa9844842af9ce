"""PNG, JPEG and BMP files."""

import warnings
from pathlib import Path

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.images.positions import Position
from ctc_tool.io.images.stack import ArrayIndex, Stack


def open_raster_image(path: Path, is_label_image: bool) -> list[Position[Stack]]:
    """Return the image as a stack with the axes YXS."""
    import imageio.v3 as iio
    from imagecodecs import png_decode
    from PIL import Image

    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            image = Image.open(path)
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path} declares a size beyond the limit of {Image.MAX_IMAGE_PIXELS:,} pixels "
            "for its format. If the file is valid, save it as TIFF."
        ) from error
    with image:
        mode, shape, is_png = image.mode, (image.height, image.width), image.format == "PNG"
        image.verify()
    if mode == "P" and not is_label_image:  # Palette indices are not intensities.
        mode = "RGB"
    sample_count = Image.getmodebands(mode)

    def read_region(index: ArrayIndex) -> np.ndarray:
        if is_png and sample_count > 2:  # Pillow would reduce 16-bit colour to 8 bits.
            return png_decode(path.read_bytes())[..., :sample_count][index]
        pixels = iio.imread(path, plugin="pillow", index=0, mode=mode)
        return pixels.reshape(*shape, sample_count)[index]

    return [Position("", lambda: Stack(str(path), "YXS", (*shape, sample_count), read_region))]
