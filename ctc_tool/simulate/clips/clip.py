"""One clip: a random cell type, background and microscope.

No single clip has to be realistic. Their variety leaves a network only the features that all cells
have in common.
"""

from dataclasses import dataclass

import numpy as np

from ctc_tool.simulate.clips.background import draw_debris, draw_granules
from ctc_tool.simulate.clips.fields import (
    REFERENCE_DIAMETER,
    draw_log_uniform,
    draw_noise_field,
    draw_optional,
)
from ctc_tool.simulate.clips.optics import Microscope
from ctc_tool.simulate.clips.scene import rasterize_cells
from ctc_tool.simulate.clips.shapes import MORPHOLOGIES, draw_cells
from ctc_tool.simulate.clips.specimen import Specimen

FRAME_COUNT = 3
EMPTY_PROBABILITY = 0.03
# A nucleus is visible if its density differs from the cytoplasm's by this factor.
MIN_NUCLEUS_CONTRAST = 1.5


@dataclass(frozen=True)
class Clip:
    """Three consecutive frames, and the truth of the middle one.

    Attributes:
        frames: (y, x) float32 images.
        cells: (y, x) labels of whole cells.
        nuclei: (y, x) labels of nuclei; equal to `cells` if the objects can be stained nuclei.
            None if no nuclei are visible.
    """

    frames: list[np.ndarray]
    cells: np.ndarray
    nuclei: np.ndarray | None


def simulate_clip(seed: int, diameter: float = REFERENCE_DIAMETER) -> Clip:
    """Return the clip of `seed`, with cells of about `diameter` pixels."""
    rng, scale = np.random.default_rng(seed), diameter / REFERENCE_DIAMETER
    microscope = Microscope(rng, scale)
    probabilities = [morphology.probability for morphology in MORPHOLOGIES.values()]
    morphology = str(rng.choice(list(MORPHOLOGIES), p=probabilities))
    if microscope.modality == "stain" and rng.random() < 0.8:
        morphology = "oval"
    cells = [] if rng.random() < EMPTY_PROBABILITY else draw_cells(rng, morphology, diameter)
    specimen = Specimen(rng, cells, morphology, diameter, microscope.is_labeled)
    is_compact = morphology in ("round", "oval")
    debris = draw_debris(rng, scale)
    granules = draw_granules(rng, scale, FRAME_COUNT)
    granule_probability = 0.8 if microscope.modality == "stain" else 0.4 if is_compact else 0.12
    granule_density = draw_optional(rng, granule_probability, 0.03, 0.4)
    granule_density *= 1 if microscope.is_labeled else 0.3
    speed = diameter * draw_log_uniform(rng, 0.005, 0.1 if morphology == "rod" else 0.3)
    warp = np.dstack([draw_noise_field(rng, 14 * scale) for _ in "yx"])
    warp *= draw_optional(rng, 0.7, 0, 1.2 if is_compact else 2.6) * scale

    frames, truths = [], []
    for index, texture in enumerate(granules):
        motion = rng.normal(0, speed * (index != FRAME_COUNT // 2), (len(cells), 3))
        scene = rasterize_cells(cells, motion / [1.4, 1.4, 1.4 * diameter], warp)
        density, nuclei = specimen.render_density(scene)
        is_cell = scene.labels > 0
        density += debris + granule_density * texture * (1 - 0.5 * is_cell)
        frames.append(microscope.render_frame(density, is_cell))
        truths.append((scene.labels, nuclei))
    labels, nuclei = truths[FRAME_COUNT // 2]
    if abs(np.log(specimen.nucleus_contrast)) > np.log(MIN_NUCLEUS_CONTRAST):
        return Clip(frames, labels, nuclei)
    return Clip(frames, labels, labels if is_compact and microscope.is_labeled else None)
