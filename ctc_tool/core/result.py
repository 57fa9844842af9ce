"""The result of a run: its lineage, metadata, and derived tracks and label images."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from ctc_tool.core.calibration import AXES
from ctc_tool.core.dataframe_hook import get_dataframe_builder
from ctc_tool.core.edits import Edit
from ctc_tool.core.frame_stack import FrameStack
from ctc_tool.core.lineage import apply_stored_labels, count_divisions, extract_tracks
from ctc_tool.core.lineage_graph import LineageGraph
from ctc_tool.core.mask import Mask, render_label_image
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.core.tracks import Track
from ctc_tool.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class _Snapshot:
    """What is derived from one revision of a result's lineage."""

    def __init__(self, result: "Result", revision: object) -> None:
        self.revision, self._lineage, self._metadata = revision, result.lineage, result.metadata
        if self._lineage.is_edited:
            self._check_bounds()
        self.tracks = extract_tracks(result.lineage)
        if result.stored_labels:
            apply_stored_labels(self.tracks, result.stored_labels)
            self.tracks.sort(key=lambda track: (track.begin, track.label))
        max_label = max((track.label for track in self.tracks), default=0)
        self.dtype = np.promote_types(np.uint16, np.min_scalar_type(max_label))

    def render_frame(self, t: int) -> np.ndarray:
        masks = self._masks_by_frame[t]
        labels = render_label_image(masks, self._metadata.shape, self.dtype.type)
        if self._lineage.is_edited and np.count_nonzero(labels) < sum(m.area for _, m in masks):
            label = next(
                label for label, mask in masks if (labels[mask.box][mask.pixels] != label).any()
            )
            raise InputError(
                f"In frame {t} of the lineage, the mask of track {label} overlaps another mask. "
                "Remove the shared pixels from one of them."
            )
        return labels

    @cached_property
    def _masks_by_frame(self) -> list[list[tuple[int, Mask]]]:
        frames: list[list[tuple[int, Mask]]] = [[] for _ in range(self._metadata.frame_count)]
        masks = dict(self._lineage.nodes(data="mask"))
        for track in self.tracks:
            for t, node in enumerate(track.nodes, track.begin):
                frames[t].append((track.label, masks[node]))
        return frames

    def _check_bounds(self) -> None:
        frame_count, shape = self._metadata.frame_count, self._metadata.shape
        for node, attributes in self._lineage.nodes(data=True):
            t, mask = attributes["t"], attributes["mask"]
            if not (
                0 <= t < frame_count
                and len(mask.shape) == len(shape)
                and all(
                    0 <= start <= size - length
                    for start, length, size in zip(mask.origin, mask.shape, shape, strict=True)
                )
            ):
                raise InputError(
                    f"Node {node} of the lineage has t={t} and a mask of shape {mask.shape} at "
                    f"{mask.origin}, which is outside the movie's {frame_count} frames of {shape}."
                )


class LabelStack(FrameStack):
    """A (t, y, x) or (t, z, y, x) lazy array that renders the current lineage when indexed."""

    def __init__(self, result: "Result") -> None:
        self._result = result
        self.shape = (result.metadata.frame_count, *result.metadata.shape)

    def read_frame(self, t: int) -> np.ndarray:
        return self._result._get_snapshot().render_frame(t)

    @property
    def dtype(self) -> np.dtype:
        return self._result._get_snapshot().dtype


@dataclass(frozen=True, repr=False)
class Result:
    """A tracked movie. `tracks` and `labels` always reflect the edits made to `lineage`.

    Attributes:
        lineage: The graph of detections; see `core.lineage`. A graph of another class than
            `LineageGraph` is copied.
        metadata: The movie's shape and the configuration of the run.
        stored_labels: The label of each node in the files that the result was loaded from. If it
            is None, tracks are labelled 1, 2, ...
        edits: The corrections that `ctc_tool.edit` has applied, which constrain later ones.
    """

    lineage: LineageGraph
    metadata: RunMetadata
    stored_labels: Mapping[int, int] | None = None
    edits: tuple[Edit, ...] = ()
    _snapshot: _Snapshot | None = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.lineage, LineageGraph) or nx.is_frozen(self.lineage):
            object.__setattr__(self, "lineage", LineageGraph.from_graph(self.lineage))

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.metadata.shape))
        return (
            f"<Result: {self.metadata.frame_count} frames of {shape}, {len(self.lineage)} "
            f"detections, {count_divisions(self.lineage)} divisions>"
        )

    @property
    def tracks(self) -> list[Track]:
        """The tracks, sorted by first frame, so that parents precede their children."""
        return self._get_snapshot().tracks

    @property
    def labels(self) -> LabelStack:
        """The lazy label images: uint16, or uint32 if a label exceeds 65535."""
        return LabelStack(self)

    def render_frame_labels(self, t: int) -> np.ndarray:
        """Return the label image of frame `t`."""
        return self.labels[t]

    def to_dataframe(
        self, table: str = "cells", images: Any = None, *, ring_width: float | None = None
    ) -> "pd.DataFrame":
        """Return a table of measurements, with the columns of the export of the same name.

        Args:
            table: "cells" (one row per cell per frame, as the `csv` export), "cycles" or "tracks"
                (one row per cell), "msd" (one row per cell and time lag), or "review" (the
                likeliest errors).
            images: The movie that was tracked, as an array or a path. It adds intensities and the
                correction for stage motion. Default: the recorded path, if the movie is there.
                False measures without images.
            ring_width: The width in pixels of the ring around each cell. Default: a quarter of
                the median cell diameter.

        Raises:
            InputError: `table` is unknown, or `images` is not the movie that was tracked.
        """
        return get_dataframe_builder()(self, table, images, ring_width=ring_width)

    def napari_tracks(
        self, *, features: bool = False, scale: bool = False, images: Any = None
    ) -> tuple[Any, ...]:
        """Return the arguments of napari's `viewer.add_tracks(data, graph=graph)`.

        Args:
            features: Whether to return `features` too.
            scale: Whether to return `scale` too.
            images: The movie for the intensities in `features`; see `to_dataframe`.

        Returns:
            `data`: sorted rows of (label, t, y, x) or (label, t, z, y, x), which index `labels`.
            `graph`: `{label: [parent label]}`.
            `features`, if requested: the numeric columns of the "cells" table, row by row.
            `scale`, if requested: minutes per frame and micrometres per pixel for each axis of
            `labels`; 1 where the calibration is unknown or, for the spatial axes, incomplete.
        """
        tracks, dimensions = self.tracks, len(self.metadata.shape)
        positions = dict(self.lineage.nodes(data="position"))
        rows = sorted(
            (track.label, t, *positions[node])
            for track in tracks
            for t, node in enumerate(track.nodes, track.begin)
        )
        outputs: list[Any] = [
            np.array(rows, float).reshape(-1, 2 + dimensions),
            {track.label: [track.parent] for track in tracks if track.parent},
        ]
        if features:
            table = self.to_dataframe("cells", images).select_dtypes(["number", "bool"])
            outputs.append(table.sort_values(["track", "frame"], ignore_index=True))
        if scale:
            calibration = self.metadata.calibration
            spacing = [calibration.get_spacing(axis) for axis in AXES[-dimensions:]]
            spatial_scale = spacing if all(spacing) else [1.0] * dimensions
            outputs.append((calibration.frame_interval or 1.0, *spatial_scale))
        return tuple(outputs)

    def _get_snapshot(self) -> _Snapshot:
        revision, snapshot = self.lineage.get_revision(), self._snapshot
        if snapshot is None or snapshot.revision is not revision:
            snapshot = _Snapshot(self, revision)
            object.__setattr__(self, "_snapshot", snapshot)
        return snapshot
