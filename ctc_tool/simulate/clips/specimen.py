"""The contents of a clip's cells: dye under fluorescence, and otherwise optical thickness."""

import cv2
import numpy as np

from ctc_tool.simulate.clips.fields import (
    FRAME_SIZE,
    REFERENCE_DIAMETER,
    blur_image,
    draw_log_uniform,
    draw_noise_field,
    draw_optional,
)
from ctc_tool.simulate.clips.scene import Scene
from ctc_tool.simulate.clips.shapes import CellShape


class Specimen:
    """A random cell type.

    Attributes:
        nucleus_contrast: Density of the nucleus over that of the cytoplasm; 1 if it is invisible.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        cells: list[CellShape],
        morphology: str,
        diameter: float,
        is_labeled: bool,
    ) -> None:
        """Draw the type. `is_labeled` says whether a dye or a stain makes the contrast."""
        self.rng, self.scale = rng, diameter / REFERENCE_DIAMETER
        count, scale = len(cells) + 1, self.scale
        is_microbe = morphology in ("rod", "budding")
        self.dome_fraction = draw_optional(rng, 0.75, 0, 0.7 if is_microbe else 0.93)
        self.dome_exponent = rng.uniform(0.5, 2)
        rim_probability = {"epithelial": 0.6, "budding": 0.6, "rod": 0.12}.get(morphology, 0.22)
        self.rim_density = draw_optional(rng, rim_probability, 0.2, 3)
        self.rim_width = draw_log_uniform(rng, 0.8, 2.5) * scale**0.7
        self.seam_depth = draw_optional(rng, 1 if is_microbe else 0.8, 0.15, 0.7) + 0.3 * is_microbe
        self.seam_depth *= self.rim_density < 1
        self.seam_width = draw_log_uniform(rng, 0.6, 1.6) * scale**0.7
        self.nucleus_contrast = 1.0
        has_cytoplasm = morphology not in ("rod", "oval", "round")
        if morphology != "rod" and rng.random() < (0.75 if has_cytoplasm else 0.3):
            is_bright = is_labeled and rng.random() < 0.65
            self.nucleus_contrast = draw_log_uniform(rng, *((1.6, 9) if is_bright else (0.25, 1.7)))
        self.perinuclear_density = draw_optional(rng, 0.4 * has_cytoplasm, 0.3, 2.5)
        semi_axes = np.array([[1, 1], *(cell.semi_axes for cell in cells)], np.float32)
        radius = np.sqrt(semi_axes.prod(1, keepdims=True))
        nucleus_radius = rng.uniform(0.28, 0.6) * rng.uniform(0.85, 1.15, (count, 2))
        self.nucleus_axes = (nucleus_radius * radius**0.6 * semi_axes**0.4).astype(np.float32)
        self.nucleus_offset = (rng.normal(0, 0.1, (count, 2)) * semi_axes).astype(np.float32)
        # Cells differ far more in their dye than in their thickness.
        gain = rng.lognormal(0, rng.uniform(0.05, 0.75), count).clip(0.22, 4.5)
        gain **= 1 if is_labeled else 0.1 if is_microbe else 0.4
        is_mitotic = np.array([False, *(cell.is_mitotic for cell in cells)])
        self.gain = (gain * np.where(is_mitotic, rng.uniform(1, 2.8), 1)).astype(np.float32)
        self.texture_origins = rng.uniform(0, FRAME_SIZE, (count, 2)).astype(np.float32)
        self.texture_turnover = rng.random()
        self.texture_bands = [
            (sigma, amplitude * draw_log_uniform(rng, 0.08, 1.3) * (0.4 if is_microbe else 1))
            for sigma, amplitude in (
                (draw_log_uniform(rng, 0.5, 1.2) * scale**0.5, 0.3),
                (draw_log_uniform(rng, 1.5, 4) * scale, 0.25),
            )
        ]
        self.texture = self._draw_texture()
        organelles = draw_noise_field(rng, draw_log_uniform(rng, 0.9, 2.8) * scale ** rng.random())
        organelles = (organelles > rng.uniform(1.1, 2)).astype(np.float32)
        self.organelles = 1 + organelles * draw_optional(rng, 0.55 - 0.35 * is_microbe, -0.85, 1.4)

    def render_density(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        """Return the (y, x) density, about 1 in cytoplasm and 0 outside, and nucleus labels."""
        labels, scale = scene.labels, self.scale
        depth, seam_distance = _compute_edge_distances(labels)
        window = np.ones((int(19 * scale) | 1,) * 2, np.uint8)
        relative_depth = np.minimum(depth / np.maximum(cv2.dilate(depth, window), 2.5 * scale), 1)
        dome = 1.3 * blur_image(relative_depth, scale) ** self.dome_exponent
        density = 1 - self.dome_fraction + self.dome_fraction * dome
        local = (scene.cell_coordinates - self.nucleus_offset[labels]) / self.nucleus_axes[labels]
        nucleus_radius = np.hypot(local[..., 0], local[..., 1])
        is_nucleus = (nucleus_radius < 1) & (depth > scale)
        density *= 1 + self.perinuclear_density * np.exp(-np.square(nucleus_radius - 1) * 2)
        nucleus = blur_image(is_nucleus.astype(np.float32), 0.6 * scale**0.5)
        density *= 1 + (self.nucleus_contrast - 1) * nucleus
        turnover = self.texture_turnover
        current = (1 - turnover) ** 0.5 * self.texture + turnover**0.5 * self._draw_texture()
        coordinates = scene.cell_coordinates + self.texture_origins[labels]
        texture, organelles = (
            cv2.remap(image, coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)  # type: ignore[call-overload]
            for image in (np.exp(current), self.organelles)
        )
        density *= np.where(depth > 2.5 * scale, organelles, 1)
        density *= 1 - self.seam_depth * np.exp(-seam_distance / self.seam_width)
        density += self.rim_density * np.exp(-np.square(depth / self.rim_width))
        density *= texture * self.gain[labels] * (labels > 0)
        return density.astype(np.float32), labels * is_nucleus

    def _draw_texture(self) -> np.ndarray:
        bands = [gain * draw_noise_field(self.rng, sigma) for sigma, gain in self.texture_bands]
        return bands[0] + bands[1]


def _compute_edge_distances(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's distance to the nearest outline, and to the nearest cell-cell contact."""
    image, cross = labels.astype(np.float32), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    highest = cv2.dilate(image, cross)
    is_edge = highest != cv2.erode(image, cross)
    is_seam = (labels > 0) & (highest != cv2.erode(np.where(labels, image, highest.max()), cross))
    depth, seam_distance = (
        np.minimum(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5), FRAME_SIZE)
        for mask in (is_edge, is_seam)
    )
    return (depth + 0.5) * (labels > 0), seam_distance
