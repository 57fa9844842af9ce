"""The state behind the review page: an edit session, its movie, and the position in the queue."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ctc_tool.core.edits import POINT_KEYS, Point
from ctc_tool.errors import InputError
from ctc_tool.io.atomic import atomic_write_file
from ctc_tool.io.images.result_movie import open_result_movie
from ctc_tool.io.images.sources import ImageSource
from ctc_tool.pipeline.edit.session import Changes, ConcurrentEditError, EditSession
from ctc_tool.report.display_frames import create_display_frames, encode_jpeg, parse_z_index
from ctc_tool.report.page_data import FrameContours, build_movie_data, encode_frame_contours
from ctc_tool.review.messages import Location, QueuePosition, Step
from ctc_tool.review.page_updates import PageUpdateBuilder

logger = logging.getLogger(__name__)

POSITION_FILE = ".ctc-tool-review.json"


class StaleRevisionError(InputError):
    """The page shows an outdated lineage, so it must load the data again."""


class ReviewController:
    """Answers the requests of review pages. Its public methods are thread-safe.

    Attributes:
        directory: The result directory, which is edited in place.
        metadata: The result's metadata, with the movie's calibration.
        z: The displayed slice of a 3D result; None for the projection.
    """

    def __init__(
        self,
        directory: Path,
        images: ImageSource | None = None,
        z: int | str = "max",
        model: str | Path | None = None,
    ) -> None:
        self.directory, self._images, self._z_option, self._model = directory, images, z, model
        self._lock = threading.Lock()
        # It counts the changes of the lineage, so a step from an outdated page can be refused.
        self._revision = 0
        self._open_session()

    def get_page_data(self) -> dict[str, Any]:
        """Return the output of `build_movie_data`, a full update, and the stored `position`."""
        with self._lock:
            update = self._updates.build_full_update() | self._get_status()
            return self._movie_data | update | {"position": self._read_position()}

    def encode_image(self, t: int) -> bytes:
        """Return frame `t` as JPEG."""
        return encode_jpeg(self._display_frames(t), math.inf)

    def encode_contours(self, t: int) -> FrameContours:
        """Return the current contours of frame `t`."""
        with self._lock:
            lineage = self._session.lineage
            nodes = lineage.get_frame_index(t).nodes.tolist()
            masks = {lineage.labels[node]: lineage.get_mask(node) for node in nodes}
        return encode_frame_contours(masks, self.z)

    def apply_step(self, step: Step) -> dict[str, Any]:
        """Apply and store a step.

        Returns:
            An update, with `selection` (the item to select, or None) and `replaced_frames` (the
            sorted frame indices in which masks were removed or replaced).

        Raises:
            InputError: The step is refused, and nothing has changed.
            StaleRevisionError: Another page or program has changed the result.
        """
        with self._lock, self._reopen_on_conflict():
            if step.revision != self._revision:
                raise StaleRevisionError("Another window has changed the result.")
            lineage = self._session.lineage
            if step.action == "undo":
                changes = self._session.undo_step()
                point = self._selected_points.pop() if self._selected_points else None
            else:
                point = self._resolve_location(step.selection) if step.selection else None
                changes = self._apply_decision(step)
                self._selected_points.append(point)
            self._revision += 1
            changed_nodes = changes.modified_nodes | changes.removed_nodes
            node = lineage.find_node(point) if point else None
            return {
                **self._updates.build_update(changed_nodes, set(changes.review_items)),
                **self._get_status(),
                "selection": None if node is None else self._updates.create_item(node),
                "replaced_frames": sorted(set(map(lineage.get_frame, changes.removed_nodes))),
            }

    def save_result(self) -> None:
        """Write the pending edits into the masks and tracks, if there are any."""
        with self._lock, self._reopen_on_conflict():
            if self._session.has_pending_edits:
                self._session.save_result()
                logger.info(f"Wrote {self.directory} with {self._session.edit_count} edits.")

    def store_position(self, position: QueuePosition) -> None:
        """Store where the next review of the directory starts."""
        with atomic_write_file(self.directory / POSITION_FILE, lambda _: True) as path:
            path.write_text(position.model_dump_json())

    def _read_position(self) -> dict[str, float] | None:
        try:
            content = (self.directory / POSITION_FILE).read_bytes()
            return QueuePosition.model_validate_json(content).model_dump()
        except (FileNotFoundError, ValidationError):
            return None

    def _open_session(self) -> None:
        session = EditSession(self.directory, self._model)
        metadata = session.lineage.metadata
        self.z = parse_z_index(self._z_option, metadata.shape)
        self._movie = open_result_movie(metadata, self._images)
        self._display_frames = create_display_frames(self._movie, self.z)
        self.metadata = metadata.fill_calibration(self._movie.calibration)
        self._movie_data = build_movie_data(replace(session.result, metadata=self.metadata), self.z)
        self._session, self._updates = session, PageUpdateBuilder(session)
        # Per step that can be undone, the point of the cell that was selected.
        self._selected_points: list[Point | None] = []
        self._revision += 1

    @contextmanager
    def _reopen_on_conflict(self) -> Iterator[None]:
        try:
            yield
        except ConcurrentEditError as error:
            self._open_session()
            raise StaleRevisionError("Another program has changed the result.") from error

    def _get_status(self) -> dict[str, Any]:
        return {
            "revision": self._revision,
            "can_undo": self._session.can_undo,
            "has_pending_edits": self._session.has_pending_edits,
        }

    def _apply_decision(self, step: Step) -> Changes:
        if step.action == "accept" and step.selection:
            return self._session.accept_item(self._find_node(step.selection))
        keys = POINT_KEYS.get(step.action, ())
        points = list(map(self._resolve_location, step.locations))
        fields = {"cells": points} if keys == ("cells",) else dict(zip(keys, points, strict=False))
        options = step.options.model_dump(exclude_none=True)
        return self._session.apply_edits({"action": step.action, **fields, **options})

    def _find_node(self, location: Location) -> int:
        lineage = self._session.lineage
        if 0 <= location.t < self.metadata.frame_count:
            for node in lineage.get_frame_index(location.t).nodes.tolist():
                if lineage.labels[node] == location.label:
                    return node
        raise InputError(f"Track {location.label} has no cell at frame index {location.t}.")

    def _resolve_location(self, location: Location) -> Point:
        """Return the source point of a location. In 3D, the page gives no z, so one is chosen."""
        metadata, lineage = self.metadata, self._session.lineage
        if location.label is not None or location.position is None:
            node = self._find_node(location)
            *depth, y, x = lineage.get_mask(node).position
            depth = depth if self.z is None else [self.z]
            return lineage.get_point(node, (*depth, *(location.position or (y, x))))
        pixel = list(map(round, location.position))
        if len(metadata.shape) == 3:
            pixel.insert(0, self._find_displayed_slice(location.t, *pixel))
        source_pixel = np.add(pixel, metadata.coordinate_offset).tolist()
        return (location.t + metadata.frame_offset, *source_pixel)

    def _find_displayed_slice(self, t: int, y: int, x: int) -> int:
        """Return the z of the voxel that the page shows at (y, x); 0 outside the movie."""
        if self.z is not None:
            return self.z
        sizes = (self.metadata.frame_count, *self.metadata.shape[1:])
        is_inside = all(0 <= index < size for index, size in zip((t, y, x), sizes, strict=True))
        return int(self._movie[t][:, y, x].argmax()) if is_inside else 0
