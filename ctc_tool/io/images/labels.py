"""Label images: reading, writing and detection of binary masks."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
import tifffile

from ctc_tool.errors import InputError
from ctc_tool.io.images.image_file import read_image


def read_labels(path: Path) -> np.ndarray:
    """Read a (y, x) or (z, y, x) integer label image from a TIFF file; 0 is background."""
    return convert_to_labels(read_image(path), path)


def write_labels(path: Path | IO[bytes], labels: np.ndarray) -> None:
    """Write an LZW-compressed TIFF with one page per slice, like the CTC reference files."""
    tifffile.imwrite(path, labels, compression="lzw", photometric="minisblack", maxworkers=1)


def convert_to_labels(image: np.ndarray, name: object) -> np.ndarray:
    """Return `image` with an integer dtype.

    Raises:
        InputError: A value is negative, fractional or NaN. The message starts with `name`.
    """
    if image.dtype.kind == "u":
        return image
    if image.dtype.kind == "b":
        return image.astype(np.uint8)
    with np.errstate(invalid="ignore"):
        labels = image if image.dtype.kind == "i" else image.astype(np.int64)
    if labels.min() < 0 or (labels is not image and not np.array_equal(labels, image)):
        raise InputError(
            f"{name} holds negative, fractional or NaN values, so it is not a label image. "
            "Save masks with 0 for background and a positive integer for each cell."
        )
    return labels


def find_extreme_labels(labels: np.ndarray) -> set[int]:
    """Return the smallest and the largest nonzero label; none for an empty image."""
    foreground = labels[labels != 0]
    return {int(foreground.min()), int(foreground.max())} if foreground.size else set()


def are_masks_binary(extreme_labels: Iterable[set[int]]) -> bool:
    """Return whether all frames share one nonzero value, from each one's `find_extreme_labels`.

    Stops at the second value, which for label images is usually in the first frame.
    """
    values: set[int] = set()
    for frame_values in extreme_labels:
        values |= frame_values
        if len(values) > 1:
            return False
    return True


def label_binary_mask(mask: np.ndarray) -> np.ndarray:
    """Return one label per connected component. Diagonal neighbours are not connected."""
    from scipy import ndimage

    return ndimage.label(mask)[0]
