"""The state of one frame's cells as a structured array, and the cell geometry derived from it."""

from collections.abc import Sequence

import numpy as np

CELL_DTYPE = np.dtype(
    [
        ("label", "i4"),  # 0 while not visible
        ("parent", "i4"),  # the mother's label, or 0
        ("position", "f4", 2),  # (y, x), pixels
        ("heading", "f4"),  # direction of motion, radians
        ("speed_factor", "f4"),  # multiplies `Population.speed`
        ("radius", "f4"),  # pixels, at a cycle_progress of 0.5
        ("cycle_progress", "f4"),  # 0 at birth, 1 at division
        ("cycle_rate", "f4"),  # increase of cycle_progress per frame
        ("death_progress", "f4"),  # 0 while alive, 1 at removal
        ("orientation", "f4"),  # of the major axis, radians
        ("elongation", "f4"),  # semi-major axis divided by the radius
        ("harmonic_phases", "f4", 3),  # of the contour's 2nd, 3rd and 4th harmonics, radians
        ("brightness", "f4"),  # multiplies the density
        ("texture_offset", "f4", 2),  # (x, y) in the shared texture, texels
    ]
)
# In a volume, the position is (z, y, x) in x pixels, and directions have an angle to the xy plane.
VOLUME_CELL_DTYPE = np.dtype(
    [
        *((name, CELL_DTYPE[name]) for name in CELL_DTYPE.names or () if name != "position"),
        ("position", "f4", 3),
        ("heading_elevation", "f4"),  # radians
        ("orientation_elevation", "f4"),  # radians
    ]
)
HARMONIC_AMPLITUDES = (0.06, 0.06, 0.03)  # relative to the radius
MAX_ELONGATION = 1.35
# Upper bound on the distance from a cell's centre to its contour, in radii.
MAX_CONTOUR_RADIUS = MAX_ELONGATION * (1 + sum(HARMONIC_AMPLITUDES))


def create_cells(
    count: int, diameter: float, cycle_length: float, rng: np.random.Generator, axis_count: int = 2
) -> np.ndarray:
    """Return (count,) unlabelled cells at the origin, with random appearance and cycle progress.

    Args:
        count: The number of cells.
        diameter: The mean diameter, in pixels.
        cycle_length: The median number of frames from birth to division.
        rng: The random number generator.
        axis_count: 2 for `CELL_DTYPE`, 3 for `VOLUME_CELL_DTYPE`.
    """
    cells = np.zeros(count, CELL_DTYPE if axis_count == 2 else VOLUME_CELL_DTYPE)
    cells["heading"] = rng.uniform(0, 2 * np.pi, count)
    cells["speed_factor"] = rng.uniform(0.4, 1.6, count)
    cells["radius"] = diameter / 2 * rng.uniform(0.82, 1.18, count)
    # Stratified sampling, so that even a short movie with few cells contains a division.
    strata = rng.permutation(count)
    cells["cycle_progress"] = 0.95 * (strata + rng.uniform(0.4, 1, count)) / max(count, 1)
    cells["cycle_rate"] = rng.lognormal(0, 0.12, count) / cycle_length
    cells["orientation"] = rng.uniform(0, 2 * np.pi, count)
    cells["elongation"] = rng.uniform(1, MAX_ELONGATION, count)
    cells["harmonic_phases"] = rng.uniform(0, 2 * np.pi, (count, 3))
    cells["brightness"] = rng.uniform(0.55, 1.3, count)
    cells["texture_offset"] = rng.uniform(0, 256, (count, 2))
    if axis_count == 3:
        for name in ("heading_elevation", "orientation_elevation"):
            cells[name] = np.arcsin(rng.uniform(-1, 1, count))
    return cells


def count_axes(cells: np.ndarray) -> int:
    """Return 2 for cells in a plane, and 3 for cells in a volume."""
    return cells.dtype["position"].shape[0]


def compute_roundness(cells: np.ndarray) -> np.ndarray:
    """Return each cell's roundness, from 0 in interphase to 1 in mitosis or apoptosis."""
    frames_to_division = (1 - cells["cycle_progress"]) / cells["cycle_rate"]
    frames_since_birth = cells["cycle_progress"] / cells["cycle_rate"]
    mitotic_roundness = np.maximum((4 - frames_to_division) / 3, 0.7 - frames_since_birth / 4)
    return np.clip(np.maximum(mitotic_roundness, 2 * cells["death_progress"]), 0, 1)


def compute_radii(cells: np.ndarray) -> np.ndarray:
    """Return each cell's current radius, in pixels. Area or volume doubles in one cycle."""
    axis_count = count_axes(cells)
    growth_factor = 2 ** (cells["cycle_progress"] / axis_count - 0.5 / axis_count)
    return cells["radius"] * growth_factor * (1 - 0.5 * cells["death_progress"])


def compute_body_coordinates(
    cells: np.ndarray, y: np.ndarray, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transform image coordinates to each cell's local coordinate system.

    Args:
        cells: (n,) array of `CELL_DTYPE`.
        y: Row coordinates in pixels, broadcastable to (n, h, w).
        x: Column coordinates in pixels, broadcastable to (n, h, w).

    Returns:
        Three (n, h, w) arrays: the coordinates along the major and the minor axis, in semi-axis
        lengths, and the radial distance, which is 0 at the centre and 1 on the contour.
    """
    cells = cells[:, None, None]
    dy, dx = y - cells["position"][..., 0], x - cells["position"][..., 1]
    deformation, radius = 1 - compute_roundness(cells), compute_radii(cells)
    elongation = 1 + (cells["elongation"] - 1) * deformation
    sin, cos = np.sin(cells["orientation"]), np.cos(cells["orientation"])
    major = (dy * sin + dx * cos) / (radius * elongation)
    minor = (dy * cos - dx * sin) / (radius / elongation)
    angle = np.arctan2(minor, major)
    contour_radius = 1 + deformation * sum(
        amplitude * np.cos((index + 2) * angle + cells["harmonic_phases"][..., index])
        for index, amplitude in enumerate(HARMONIC_AMPLITUDES)
    )
    return major, minor, np.sqrt(major * major + minor * minor) / contour_radius


def compute_volume_coordinates(
    cells: np.ndarray, offsets: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Transform offsets from the cells' centres to their local coordinate systems, in 3D.

    Args:
        cells: An array of `VOLUME_CELL_DTYPE`.
        offsets: The z, y and x offsets in x pixels, broadcastable with `cells`.

    Returns:
        The coordinates along the major and the two minor axes, in semi-axis lengths, and the
        radial distance, which is 0 at the centre and 1 on the surface.
    """
    dz, dy, dx = offsets
    deformation, radius = 1 - compute_roundness(cells), compute_radii(cells)
    elongation = 1 + (cells["elongation"] - 1) * deformation
    sin, cos = np.sin(cells["orientation"]), np.cos(cells["orientation"])
    forward, sideways = dy * sin + dx * cos, dy * cos - dx * sin
    sin, cos = np.sin(cells["orientation_elevation"]), np.cos(cells["orientation_elevation"])
    minor_radius = radius / np.sqrt(elongation)
    coordinates = [
        (dz * sin + forward * cos) / (radius * elongation),
        sideways / minor_radius,
        (dz * cos - forward * sin) / minor_radius,
    ]
    distance = np.sqrt(sum(values * values for values in coordinates)) + 1e-6
    surface_radius = 1 + deformation * sum(
        amplitude * np.cos((index + 2) * values / distance + cells["harmonic_phases"][..., index])
        for index, (amplitude, values) in enumerate(
            zip(HARMONIC_AMPLITUDES, coordinates, strict=True)
        )
    )
    return coordinates, distance / surface_radius


def compute_intensities(cells: np.ndarray) -> np.ndarray:
    """Return each cell's peak density: higher in mitosis, and fading in apoptosis."""
    return (
        cells["brightness"]
        * (1 + 0.6 * compute_roundness(cells))
        * (1 - 0.7 * cells["death_progress"] ** 2)
    )


def compute_anchor_pixels(cells: np.ndarray, size: int, anisotropy: float = 1) -> np.ndarray:
    """Return the pixel nearest to each centre, as (n, axes) float coordinates in x pixels.

    Args:
        size: The side length of the frame in y and x.
        anisotropy: The distance between the slices of a volume, in x pixels.
    """
    anchors = np.clip(np.rint(cells["position"]), 0, size - 1)
    anchors[:, :-2] = anisotropy * np.rint(cells["position"][:, :-2] / anisotropy)
    return anchors
