"""The provenance of a result, stored beside the masks as `run.json`."""

from typing import Any

from pydantic import BaseModel, Field, ValidationInfo, field_validator

from ctc_tool.core.calibration import Calibration
from ctc_tool.core.selection import Selection
from ctc_tool.utils.version import __version__

RUN_FORMAT_VERSION = 1


def _declare_optional_key(default: Any = None) -> Any:
    """Return a field that is not stored while it has its default."""
    return Field(default=default, exclude_if=lambda value: value == default)


class SourceRecord(BaseModel):
    """The movie that was tracked.

    Attributes:
        path: Its absolute path or glob pattern, with `~` for the home directory. None for an array.
        fingerprints: One hash per frame of the result, of the selected channel and region.
    """

    path: str | None = None
    fingerprints: list[str] = Field(repr=False)


class SolverRecord(BaseModel):
    """The outcome of the linker's integer program. `gap` is the relative optimality gap."""

    status: str
    gap: float | None = None


class RunMetadata(BaseModel):
    """The content of `run.json`. It omits timestamps, so identical runs write identical bytes.

    The field names are the keys of that file: do not rename them.

    Attributes:
        shape: The frame shape, (y, x) or (z, y, x).
        digits: The zero-padded width of the frame numbers in mask file names.
        frames_seen_in_training: The number of frames that are in the model's training data.
        pixel_size: Micrometres.
        frame_interval: Minutes.
        spacing: Micrometres along (z, y, x). Stored only if `pixel_size` cannot express it.
        selection: The part of the source that `shape` and `frame_count` describe.
        estimated_anisotropy: The z spacing in x pixels as estimated from the images or
            masks, if the calibration does not give it. It is not a calibration.
        frame_shifts: The estimated translation from the previous frame, in pixels per axis.
        applied_edits: The digests of the lines of `edits.jsonl` that the masks and tracks contain.
        source: None if masks were linked without images, and in results of ctc-tool 0.3.0.
    """

    format_version: int = RUN_FORMAT_VERSION
    version: str = __version__
    shape: tuple[int, ...]
    frame_count: int
    digits: int = 3
    model: str | None = None
    model_checksum: str | None = None
    frames_seen_in_training: int = 0
    method: str | None = None
    device: str | None = None
    settings: dict[str, Any] = {}
    channel: int | None = None
    position: str | None = None
    pixel_size: float | None = None
    frame_interval: float | None = None
    spacing: tuple[float | None, float | None, float | None] | None = _declare_optional_key()
    selection: Selection = _declare_optional_key(Selection())
    estimated_anisotropy: float | None = _declare_optional_key()
    solver: SolverRecord | None = _declare_optional_key()
    frame_shifts: list[tuple[float, ...]] | None = _declare_optional_key()
    applied_edits: list[str] = _declare_optional_key([])
    source: SourceRecord | None = _declare_optional_key()

    @field_validator("source")
    @classmethod
    def _check_fingerprint_count(cls, source: SourceRecord | None, info: ValidationInfo) -> Any:
        if source and len(source.fingerprints) != info.data.get("frame_count"):
            raise ValueError("expected one fingerprint per frame")
        return source

    @property
    def frame_offset(self) -> int:
        """The index in the source of the result's frame 0."""
        return self.selection.frames[0] if self.selection.frames else 0

    @property
    def coordinate_offset(self) -> tuple[int, ...]:
        """The position in the source of the result's origin, in pixels per axis of `shape`."""
        (top, _), (left, _) = self.selection.crop or ((0, 0), (0, 0))
        return (0, top, left)[-len(self.shape) :]

    def with_source_path(self, path: str | None) -> "RunMetadata":
        """Return a copy with another `source.path`. The fingerprints are kept."""
        source = self.source and self.source.model_copy(update={"path": path})
        return self.model_copy(update={"source": source})

    @property
    def calibration(self) -> Calibration:
        if self.spacing is None:
            return Calibration.from_pixel_size(self.pixel_size, self.frame_interval)
        return Calibration(self.spacing, self.frame_interval)

    def fill_calibration(self, fallback: Calibration) -> "RunMetadata":
        """Return a copy with each unknown calibration value taken from `fallback`."""
        calibration = self.calibration.fill_missing(fallback)
        pixel_size, spacing = calibration.pixel_size, calibration.spacing
        is_scalar = spacing == Calibration.from_pixel_size(pixel_size).spacing
        update = {
            "pixel_size": pixel_size,
            "frame_interval": calibration.frame_interval,
            "spacing": None if is_scalar else spacing,
        }
        return self.model_copy(update=update)
