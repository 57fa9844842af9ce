"""The display units of a report: physical units if calibrated, else pixels and frames."""

import math
from dataclasses import dataclass

from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.core.spacing import get_spacing

MAX_DURATION_IN_MINUTES = 180  # longer movies use hours as the time unit
MAX_INTERVAL_WITH_SECONDS = 5  # minutes; timestamps omit the seconds at longer frame intervals


@dataclass(frozen=True)
class DisplayUnits:
    """Unit symbols and conversion factors. The field names are keys of the page's JSON data.

    Attributes:
        length_unit: "µm" or "px".
        pixel_size: The width of a pixel, in `length_unit`.
        area_unit: "µm²" or "px²"; in 3D, "µm³" or "voxels".
        pixel_area: The area of a pixel or the volume of a voxel, in `area_unit`.
        time_unit: "min" or "h"; empty if the movie's frame interval is unknown.
        frame_interval: The time between frames, in `time_unit`; 1 if unknown.
        speed_unit: For example "µm/h" or "px/frame".
    """

    length_unit: str
    pixel_size: float
    area_unit: str
    pixel_area: float
    time_unit: str
    frame_interval: float
    speed_unit: str

    @classmethod
    def from_metadata(cls, metadata: RunMetadata) -> "DisplayUnits":
        """Select the units from the calibration, duration and dimensionality in `metadata`."""
        calibration, spacing = metadata.calibration, get_spacing(metadata)
        pixel_width, minutes = calibration.get_spacing("x"), calibration.frame_interval
        if not minutes:
            time_unit, frame_interval = "", 1.0
        elif minutes * (metadata.frame_offset + metadata.frame_count) > MAX_DURATION_IN_MINUTES:
            time_unit, frame_interval = "h", minutes / 60
        else:
            time_unit, frame_interval = "min", minutes
        is_3d = len(metadata.shape) == 3
        if spacing is not None:
            distance_unit, area_unit = "µm", "µm³" if is_3d else "µm²"
        else:
            distance_unit, area_unit = ("voxels", "voxels") if is_3d else ("px", "px²")
        return cls(
            length_unit="µm" if pixel_width else "px",
            pixel_size=pixel_width or 1.0,
            area_unit=area_unit,
            pixel_area=1.0 if spacing is None else float(spacing.prod()),
            time_unit=time_unit,
            frame_interval=frame_interval,
            speed_unit=f"{distance_unit}/{time_unit or 'frame'}",
        )


def list_frame_numbers(metadata: RunMetadata) -> range:
    """Return the number that each frame of the result has in the source movie."""
    return range(metadata.frame_offset, metadata.frame_offset + metadata.frame_count)


def format_frame_times(metadata: RunMetadata) -> list[str] | None:
    """Return a distinct timestamp per frame, such as "2 h 03 min"; None if uncalibrated."""
    interval = metadata.calibration.frame_interval
    if not interval:
        return None
    frame_numbers = list_frame_numbers(metadata)
    has_seconds = interval < MAX_INTERVAL_WITH_SECONDS and interval != round(interval)
    decimal_count = max(0, math.ceil(-math.log10(60 * interval) - 1e-9))
    has_hours = frame_numbers[-1] * interval >= 60

    def format_time(minutes: float) -> str:
        total_seconds = round(60 * minutes, decimal_count) if has_seconds else 60 * round(minutes)
        whole_minutes, seconds = divmod(total_seconds, 60)
        hours, minutes_in_hour = divmod(int(whole_minutes), 60)
        text = f"{hours} h {minutes_in_hour:02} min" if has_hours else f"{whole_minutes:.0f} min"
        width = 3 + decimal_count if decimal_count else 2
        return f"{text} {seconds:0{width}.{decimal_count}f} s" if has_seconds else text

    return [format_time(number * interval) for number in frame_numbers]
