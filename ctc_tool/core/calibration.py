"""The physical scale of a movie."""

from dataclasses import dataclass

AXES = "zyx"


@dataclass(frozen=True)
class Calibration:
    """Spatial and temporal sampling. Unknown values are None.

    Attributes:
        spacing: Micrometres per pixel along (z, y, x), also for 2D movies.
        frame_interval: Minutes between frames.
    """

    spacing: tuple[float | None, ...] = (None, None, None)
    frame_interval: float | None = None

    @classmethod
    def from_pixel_size(
        cls, pixel_size: float | None, frame_interval: float | None = None
    ) -> "Calibration":
        """Return the calibration of square pixels of `pixel_size` micrometres; z is unknown."""
        return cls((None, pixel_size, pixel_size), frame_interval)

    @property
    def pixel_size(self) -> float | None:
        """The side of a pixel in micrometres; None unless the y and x spacings are equal."""
        spacing_y, spacing_x = self.spacing[-2:]
        return spacing_x if spacing_y == spacing_x else None

    @property
    def anisotropy(self) -> float | None:
        """The z spacing in x pixels; None unless both spacings are known."""
        spacing_z, _, spacing_x = self.spacing
        return spacing_z / spacing_x if spacing_z and spacing_x else None

    def get_spacing(self, axis: str) -> float | None:
        """Return the micrometres per pixel along `axis`: "z", "y" or "x"."""
        return self.spacing[AXES.index(axis)]

    def drop_z_spacing(self) -> "Calibration":
        """Return a copy for 2D frames, whose z spacing is meaningless."""
        return Calibration((None, *self.spacing[1:]), self.frame_interval)

    def fill_missing(self, fallback: "Calibration") -> "Calibration":
        """Return this calibration with each unknown value taken from `fallback`."""
        pairs = zip(self.spacing, fallback.spacing, strict=True)
        return Calibration(
            tuple(value or fallback_value for value, fallback_value in pairs),
            self.frame_interval or fallback.frame_interval,
        )
