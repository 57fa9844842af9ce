"""The pixels of one detection, cropped and bit-packed, in 2D or 3D."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from operator import add, sub

import numpy as np

from ctc_tool.core.run_length import LabelRuns


@dataclass(frozen=True, slots=True)
class Mask:
    """A binary mask. Coordinates are (y, x) or (z, y, x), in pixels.

    Attributes:
        origin: The minimum corner of the bounding box in the frame.
        shape: The size of the bounding box.
        packed_bits: The bounding box's pixels in C order, as `np.packbits` returns them.
        area: The number of pixels.
        position: The centroid in the frame.
    """

    origin: tuple[int, ...]
    shape: tuple[int, ...]
    packed_bits: bytes
    area: int
    position: tuple[float, ...]

    @classmethod
    def from_pixels(cls, pixels: np.ndarray, origin: Iterable[int]) -> "Mask":
        """Create a mask from a boolean array with at least one True, located at `origin`."""
        coordinates, offset = np.array(np.nonzero(pixels)), np.array(tuple(origin))
        box_start, box_stop = coordinates.min(1), coordinates.max(1) + 1
        crop = pixels[tuple(map(slice, box_start, box_stop))]
        position = tuple((coordinates.mean(1) + offset).tolist())
        bits, area = np.packbits(crop).tobytes(), coordinates.shape[1]
        return cls(tuple((offset + box_start).tolist()), crop.shape, bits, area, position)

    @property
    def pixels(self) -> np.ndarray:
        """The bounding box's pixels, as a boolean array of `shape`."""
        bits = np.unpackbits(np.frombuffer(self.packed_bits, np.uint8), count=math.prod(self.shape))
        return bits.view(bool).reshape(self.shape)

    @property
    def box(self) -> tuple[slice, ...]:
        """The bounding box, as slices into the frame."""
        return tuple(map(slice, self.origin, map(add, self.origin, self.shape)))

    def intersects_box(self, box: tuple[slice, ...]) -> bool:
        """Return whether any pixel lies in `box`, given as slices into the frame."""
        local_box = (
            slice(max(0, span.start - offset), max(0, span.stop - offset))
            for span, offset in zip(box, self.origin, strict=True)
        )
        return bool(self.pixels[tuple(local_box)].any())

    def touches_border(self, frame_shape: tuple[int, ...]) -> bool:
        """Return whether the mask touches the frame border in y or x."""
        (y, x), (height, width) = self.origin[-2:], self.shape[-2:]
        return 0 in (y, x, frame_shape[-2] - y - height, frame_shape[-1] - x - width)

    def crop_to_box(self, box: tuple[slice, ...]) -> np.ndarray:
        """Return the mask within `box`, given as slices into the frame, as a boolean array."""
        crop = np.zeros([span.stop - span.start for span in box], bool)
        target_box, source_box = [], []
        for span, mask_span in zip(box, self.box, strict=True):
            start = max(span.start, mask_span.start)
            stop = max(start, min(span.stop, mask_span.stop))
            target_box.append(slice(start - span.start, stop - span.start))
            source_box.append(slice(start - mask_span.start, stop - mask_span.start))
        crop[tuple(target_box)] = self.pixels[tuple(source_box)]
        return crop


def extract_masks_by_label(labels: np.ndarray) -> dict[int, Mask]:
    """Return the masks of a (y, x) or (z, y, x) label image, in raster order of their first pixel.

    This order makes downstream results independent of the label values.
    """
    runs = LabelRuns(labels)
    fields = runs.encode_unions([[region] for region in range(len(runs.labels))])
    return {int(label): Mask(*row) for label, row in zip(runs.labels.tolist(), fields, strict=True)}


def extract_masks(labels: np.ndarray) -> list[Mask]:
    """Return the masks of `extract_masks_by_label` without their labels."""
    return list(extract_masks_by_label(labels).values())


def merge_masks(first: Mask, second: Mask) -> Mask:
    """Return the union of two disjoint masks."""
    box_start = tuple(map(min, first.origin, second.origin))
    box_stop = map(max, *(map(add, mask.origin, mask.shape) for mask in (first, second)))
    pixels = np.zeros(tuple(map(sub, box_stop, box_start)), bool)
    for mask in (first, second):
        offset = tuple(map(sub, mask.origin, box_start))
        pixels[tuple(map(slice, offset, map(add, offset, mask.shape)))] |= mask.pixels
    area = first.area + second.area
    coordinate_pairs = zip(first.position, second.position, strict=True)
    position = tuple((a * first.area + b * second.area) / area for a, b in coordinate_pairs)
    return Mask(box_start, pixels.shape, np.packbits(pixels).tobytes(), area, position)


def render_label_image(
    labelled_masks: Iterable[tuple[int, Mask]], shape: tuple[int, ...], dtype: type = np.int32
) -> np.ndarray:
    """Return a label image of `shape` from (label, mask) pairs. Later masks overwrite earlier."""
    image: np.ndarray = np.zeros(shape, dtype)
    for label, mask in labelled_masks:
        image[mask.box][mask.pixels] = label
    return image


def equivalent_diameter(area: np.ndarray | float, dimensions: int = 2) -> np.ndarray:
    """Return the diameter in pixels of a disc (2D) or sphere (3D) of `area` pixels."""
    return 2 * np.sqrt(area / np.pi) if dimensions == 2 else np.cbrt(6 * area / np.pi)


def compute_overlap_area(first: Mask, second: Mask) -> int:
    """Return the number of pixels in the intersection of two masks."""
    if any(
        a.stop <= b.start or b.stop <= a.start for a, b in zip(first.box, second.box, strict=True)
    ):
        return 0
    return int(np.count_nonzero(first.pixels & second.crop_to_box(first.box)))
