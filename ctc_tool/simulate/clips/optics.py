"""Image formation for a clip: the contrast method, shading, dust and noise."""

import numpy as np

from ctc_tool.simulate.clips.background import draw_dust_rings, draw_walls
from ctc_tool.simulate.clips.fields import (
    blur_image,
    draw_log_uniform,
    draw_noise_field,
    draw_optional,
)

MODALITY_PROBABILITIES = {
    "fluorescence": 0.42,
    "stain": 0.08,
    "phase": 0.26,
    "dic": 0.1,
    "bright_field": 0.14,
}


class Microscope:
    """A random microscope.

    Attributes:
        is_labeled: Whether a dye or a stain makes the contrast.
    """

    def __init__(self, rng: np.random.Generator, scale: float) -> None:
        """Draw the optics for cells of the relative size `scale`."""
        self.rng = rng
        probabilities = list(MODALITY_PROBABILITIES.values())
        self.modality = str(rng.choice(list(MODALITY_PROBABILITIES), p=probabilities))
        self.is_labeled = self.modality in ("fluorescence", "stain")
        self.focus_sigma = draw_log_uniform(rng, 0.4, 1.6 if self.is_labeled else 1.3)
        self.focus_sigma *= scale ** rng.random()
        self.halo_sigma = draw_log_uniform(rng, 1.2, 8) * scale ** rng.uniform(0.4, 1)
        self.coefficients = rng.random(3).tolist()
        self.shear_angle = rng.uniform(0, 2 * np.pi)
        amplitude = 0.3 if self.is_labeled else 1
        self.shading = draw_walls(rng) * rng.uniform(-3, 3) * amplitude**2
        self.shading += draw_dust_rings(rng, scale) * draw_log_uniform(rng, 0.05, 0.6) * amplitude
        self.shading += draw_noise_field(rng, 45) * draw_optional(rng, 0.7, 0, 0.8) * amplitude
        texture = draw_noise_field(rng, draw_log_uniform(rng, 0.7, 8))
        self.shading += draw_log_uniform(rng, 0.003, 0.05) * texture
        self.noise_level = draw_log_uniform(rng, 0.01, 0.4 if self.is_labeled else 0.2)
        self.noise_sigma = max(0.1, draw_optional(rng, 0.3, 0.5, 1.2))
        self.saturation_quantile = rng.uniform(0.4, 0.95) if rng.random() < 0.15 else 1

    def render_frame(self, density: np.ndarray, is_cell: np.ndarray) -> np.ndarray:
        """Return a (y, x) float32 frame in which cells have a contrast of about 1."""
        image = getattr(self, f"_render_{self.modality}")(blur_image(density, self.focus_sigma))
        noise = draw_noise_field(self.rng, self.noise_sigma) * self.noise_level
        if self.modality == "fluorescence":
            noise *= np.sqrt(1 + 3 * self.coefficients[2] * image.clip(0))
        elif is_cell.any():
            image /= 2 * np.sqrt(np.mean(np.square(image[is_cell]))) + 1e-6
        image = image + self.shading + noise
        if is_cell.any() and self.saturation_quantile < 1:
            level = float(np.quantile(image[is_cell], self.saturation_quantile))
            image = np.minimum(image, max(level, 0.8))
        return image.astype(np.float32)

    def _render_fluorescence(self, density: np.ndarray) -> np.ndarray:
        return density + 0.7 * self.coefficients[0] ** 2 * blur_image(
            density, 1.5 * self.halo_sigma
        )

    def _render_stain(self, density: np.ndarray) -> np.ndarray:
        return np.exp(-(0.15 + self.coefficients[0]) * density) - 1

    def _render_phase(self, density: np.ndarray) -> np.ndarray:
        """Dark detail within a bright halo; thick parts wrap around to bright."""
        shade_off, halo_gain, wrap_gain = self.coefficients
        detail = density - (0.45 + 0.55 * shade_off**0.5) * blur_image(density, self.halo_sigma)
        halo = (1 + 2 * halo_gain) * np.maximum(-detail, 0)
        return halo - detail.clip(0) + 4 * max(0, 1.4 * wrap_gain - 0.4) ** 2 * detail.clip(0) ** 2

    def _render_dic(self, density: np.ndarray) -> np.ndarray:
        dy, dx = np.gradient(density)
        relief = float(np.sin(self.shear_angle)) * dy + float(np.cos(self.shear_angle)) * dx
        return relief + 0.1 * (self.coefficients[0] - 0.6) * density

    def _render_bright_field(self, density: np.ndarray) -> np.ndarray:
        """Fringes of either sign, as on either side of the focus, scattering and absorption."""
        defocus, scattering, absorption = self.coefficients
        fringes = blur_image(density, 0.5 + self.halo_sigma / 4) - density
        edges = blur_image(np.hypot(*np.gradient(density)), 0.7)
        sign = 1 if defocus > 0.5 else -1
        return sign * fringes - 1.5 * scattering**2 * edges - 0.3 * absorption**2 * density
