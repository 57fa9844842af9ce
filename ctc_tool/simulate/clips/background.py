"""Structures in a clip that are no cells, as (y, x) float32 images. Lengths are in pixels."""

import cv2
import numpy as np

from ctc_tool.simulate.clips.fields import (
    FRAME_SIZE,
    blur_image,
    draw_log_uniform,
    draw_noise_field,
    draw_optional,
)


def draw_debris(rng: np.random.Generator, scale: float) -> np.ndarray:
    """Return specks and fibers much smaller than cells. `scale` is the cells' relative size."""
    debris = np.zeros((FRAME_SIZE, FRAME_SIZE), np.float32)
    count = round(draw_optional(rng, 0.6, 0, 1) ** 3 * 120 / max(1, scale))
    max_density = draw_log_uniform(rng, 0.3, 2.5)
    for _ in range(count):
        center = rng.integers(FRAME_SIZE, size=2).tolist()
        axes = (rng.random(2) ** 2 * 3.3 * scale).astype(int).tolist()
        density = max_density * rng.uniform(0.15, 1)
        cv2.ellipse(debris, center, axes, rng.uniform(0, 180), 0, 360, density, -1)
    return debris


def draw_dust_rings(rng: np.random.Generator, scale: float) -> np.ndarray:
    """Return the diffraction rings of dust outside the focal plane, with an amplitude near 1."""
    rings = np.zeros((FRAME_SIZE, FRAME_SIZE), np.float32)
    y, x = np.indices(rings.shape, np.float32)
    for _ in range(round(draw_optional(rng, 0.35, 0.7, 3) ** 2)):
        radius = draw_log_uniform(rng, 4, 30) * scale**0.5
        width = radius * rng.uniform(0.15, 0.5)
        distance = np.hypot(y - rng.uniform(0, FRAME_SIZE), x - rng.uniform(0, FRAME_SIZE))
        offset = (distance - radius * rng.random() ** 0.3) / width
        wave = np.cos(rng.uniform(0, 3.5) * offset + rng.uniform(0, 2 * np.pi))
        rings += rng.uniform(0.3, 1) * np.exp(-np.square(offset) / 2) * wave
    return rings


def draw_walls(rng: np.random.Generator) -> np.ndarray:
    """Return arcs of wells and channels, scratches and aperture edges, of amplitude 0.5."""
    walls = np.zeros((FRAME_SIZE, FRAME_SIZE), np.float32)
    y, x = np.indices(walls.shape, np.float32)
    for _ in range(round(draw_optional(rng, 0.22, 0.5, 3))):
        radius, angle = draw_log_uniform(rng, 70, 1500), rng.uniform(0, 2 * np.pi)
        center = rng.uniform(0, FRAME_SIZE, 2) + radius * np.array([np.sin(angle), np.cos(angle)])
        offset = np.hypot(y - float(center[0]), x - float(center[1])) - radius
        offset /= draw_log_uniform(rng, 0.8, 9)
        if rng.random() < 0.25:
            walls += np.tanh(offset / 3) / 3
        else:
            wave = np.cos(rng.uniform(0, 3) * offset + rng.uniform(-1, 1))
            walls += np.exp(-np.square(offset)) * wave / 2
    return walls


def draw_granules(rng: np.random.Generator, scale: float, frame_count: int) -> list[np.ndarray]:
    """Return, per frame, yolk or stroma of about unit mean that changes slowly."""
    sigma, amplitude = draw_log_uniform(rng, 0.7, 4) * scale, rng.uniform(0.15, 0.6)
    texture = draw_noise_field(rng, sigma)
    if rng.random() < 0.3:  # Fibers.
        length = int(6 * sigma) | 1
        texture = cv2.blur(texture, (length, 1))
        texture = texture / texture.std()
    extent = np.ones_like(texture)
    if rng.random() < 0.55:
        field = draw_noise_field(rng, draw_log_uniform(rng, 10, 50) * scale)
        extent = blur_image((field > rng.uniform(-1.2, 0.3)).astype(np.float32), rng.uniform(1, 9))
    turnover = rng.random() ** 2
    return [
        extent * np.exp(amplitude * ((1 - turnover) ** 0.5 * texture + turnover**0.5 * change))
        for change in (draw_noise_field(rng, sigma) for _ in range(frame_count))
    ]
