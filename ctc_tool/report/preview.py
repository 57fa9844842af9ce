"""A contact sheet of a few segmented images, with outlines and the cell diameter that was used."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ctc_tool.core.mask import Mask, render_label_image
from ctc_tool.report.display_frames import create_display_frames, resize_image
from ctc_tool.report.style import get_lineage_color

MAX_PANEL_COUNT = 6
COLUMN_COUNT = 3
# In pixels of the preview.
PANEL_SIDE = 640
CAPTION_HEIGHT = 44
MARGIN = 6
FONT_SIZE = 15
# If cells would be narrower than this, a panel shows only a part of its image.
MIN_DISPLAYED_DIAMETER = 9


class Panel(NamedTuple):
    """A (y, x) or (z, y, x) image, its masks, and the cell diameter in pixels."""

    title: str
    image: np.ndarray
    masks: list[Mask]
    diameter: float


def select_panel_indices(image_count: int) -> list[int]:
    """Return up to `MAX_PANEL_COUNT` evenly spaced indices, with the first and the last."""
    return np.unique(np.linspace(0, image_count - 1, MAX_PANEL_COUNT).round().astype(int)).tolist()


def render_panel(panel: Panel) -> Image.Image:
    """Return the image with outlines, a circle of the cell diameter, and a caption."""
    image, labels = panel.image, render_label_image(enumerate(panel.masks, 1), panel.image.shape)
    title = panel.title
    if image.ndim == 3:
        z = int(np.count_nonzero(labels, (1, 2)).argmax()) if panel.masks else len(image) // 2
        image, labels, title = image[z], labels[z], f"{title}, z {z}"
    side = math.ceil(PANEL_SIDE * max(1, panel.diameter / MIN_DISPLAYED_DIAMETER))
    if max(image.shape) > side:
        rows, columns = box = _select_detail(image.shape, panel.masks, side)
        image, labels = image[box], labels[box]
        title += f", detail {rows.start}:{rows.stop},{columns.start}:{columns.stop}"
    scale = PANEL_SIDE / max(image.shape)
    pixels = _draw_outlines(resize_image(create_display_frames([image])(0), scale), labels)
    output = Image.new("RGB", (PANEL_SIDE, CAPTION_HEIGHT + len(pixels)))
    output.paste(Image.fromarray(pixels), (0, CAPTION_HEIGHT))
    draw, font = ImageDraw.Draw(output), ImageFont.load_default(FONT_SIZE)
    # The font has Latin letters only, and the end of a long name is its distinctive part.
    title = title.encode("ascii", "replace").decode().replace("\n", " ")[-75:]
    noun = "cell" if len(panel.masks) == 1 else "cells"
    summary = f"{len(panel.masks)} {noun}, diameter {panel.diameter:g} px (white circle)"
    draw.text((0, 2), f"{title}\n{summary}", "white", font)
    radius = panel.diameter * scale / 2
    center = MARGIN + radius, CAPTION_HEIGHT + MARGIN + radius
    draw.circle(center, radius + 1, outline="black", width=4)
    draw.circle(center, radius, outline="white", width=2)
    return output


def arrange_panels(panels: Sequence[Image.Image]) -> Image.Image:
    """Return the outputs of `render_panel` in a grid, row by row."""
    row_count = math.ceil(len(panels) / COLUMN_COUNT)
    column_count = math.ceil(len(panels) / row_count)
    width, height = PANEL_SIDE + MARGIN, max(panel.height for panel in panels) + MARGIN
    sheet = Image.new("RGB", (MARGIN + column_count * width, MARGIN + row_count * height))
    for index, panel in enumerate(panels):
        row, column = divmod(index, column_count)
        sheet.paste(panel, (MARGIN + column * width, MARGIN + row * height))
    return sheet


def _select_detail(shape: tuple[int, ...], masks: list[Mask], side: int) -> tuple[slice, ...]:
    """Return a box of at most `side` pixels around the mask that is nearest to the median one."""
    positions = np.array([mask.position[-2:] for mask in masks] or [(shape[0] / 2, shape[1] / 2)])
    center = positions[np.abs(positions - np.median(positions, 0)).sum(1).argmin()]
    starts = np.clip(center.astype(int) - side // 2, 0, np.maximum(np.subtract(shape, side), 0))
    return tuple(
        slice(start, min(size, start + side))
        for start, size in zip(starts.tolist(), shape, strict=True)
    )


def _draw_outlines(display_image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the uint8 (y, x) image as RGB, with the inner boundary of each label in its color."""
    size = display_image.shape[::-1]
    resized = cv2.resize(labels.astype(np.float32), size, interpolation=cv2.INTER_NEAREST_EXACT)
    kernel = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    is_outline = (cv2.morphologyEx(resized, cv2.MORPH_GRADIENT, kernel) > 0) & (resized > 0)
    values, indices = np.unique(resized[is_outline].astype(int), return_inverse=True)
    colors = np.array(list(map(get_lineage_color, values.tolist())), np.uint8).reshape(-1, 3)
    pixels = np.dstack([display_image] * 3)
    pixels[is_outline] = colors[indices]
    return pixels
