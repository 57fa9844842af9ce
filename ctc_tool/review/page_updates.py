"""The page's data, as updates whose cost depends on the edit and not on the detection count."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from ctc_tool.core.calibration import AXES
from ctc_tool.core.editable_lineage import BACKWARD, FORWARD
from ctc_tool.core.table import Table
from ctc_tool.core.tracks import Track, is_division
from ctc_tool.measurement.cycles import classify_fate
from ctc_tool.pipeline.edit.session import EditSession
from ctc_tool.report.page_data import build_lineage_data
from ctc_tool.report.review_items import ReviewItem, create_location


class PageUpdateBuilder:
    """Serializes the tracks and review items of a session."""

    def __init__(self, session: EditSession) -> None:
        self._session, self._lineage = session, session.lineage
        # The labels and tracks at the time of the last update.
        self._labels: dict[int, int] = {}
        self._tracks: dict[int, Track] = {}
        self._update_tracks(self._lineage.graph)

    def build_full_update(self) -> dict[str, Any]:
        """Return the update for an empty page. See `build_update`."""
        nodes = [item.node for item in self._session.queue.list_items()]
        return self._serialize_update(set(self._tracks), nodes)

    def build_update(self, changed_nodes: set[int], reassessed_nodes: set[int]) -> dict[str, Any]:
        """Return the update after a step. It must be called after each step.

        Args:
            changed_nodes: The modified and the removed nodes.
            reassessed_nodes: The nodes whose review items have changed.

        Returns:
            The keys of `build_lineage_data`, and `items`. `detections` covers only the changed
            tracks; the others have a `first_detection` of None. `items` has the changed review
            items by node, with None for a node that is not in the queue.
        """
        changed_labels = self._update_tracks(changed_nodes)
        return self._serialize_update(changed_labels, changed_nodes | reassessed_nodes)

    def create_item(self, node: int) -> ReviewItem:
        """Return the list item of any cell, with the further keys `node` and `probability`."""
        lineage, item = self._lineage, self._session.queue.get_item(node)
        t, label = lineage.get_frame(node), lineage.labels[node]
        sources = lineage.get_neighbors(node, BACKWARD)
        locations = [
            create_location(lineage.get_frame(n), lineage.get_mask(n)) for n in (node, *sources)
        ]
        details = [f"Frame {lineage.metadata.frame_offset + t}", f"track {label}"]
        details += [", ".join(item.reasons).replace("_", " ")] if item else []
        return locations[0] | {
            "source": locations[1] if sources else None,
            "label": label,
            "title": self._classify_node(node),
            "value": f"{item.error_probability:.2f}" if item else "",
            "detail": " · ".join(details),
            "node": node,
            "probability": item.error_probability if item else 0,
        }

    def _classify_node(self, node: int) -> str:
        lineage, t = self._lineage, self._lineage.get_frame(node)
        source, targets = lineage.predecessors.get(node), lineage.get_neighbors(node, FORWARD)
        if is_division(len(targets)):
            return "Division"
        if source is None and t > 0:
            return "Track start"
        if not targets and t < lineage.metadata.frame_count - 1:
            return "Track end"
        return "Gap" if source is not None and lineage.get_frame(source) < t - 1 else "Link"

    def _update_tracks(self, changed_nodes: Iterable[int]) -> set[int]:
        """Rebuild the tracks that had or have one of `changed_nodes`, and return their labels."""
        lineage, nodes = self._lineage, set(changed_nodes)
        old_labels, new_labels = self._labels, lineage.labels
        labels = {table[n] for table in (old_labels, new_labels) for n in nodes if n in table}
        for label in labels & self._tracks.keys():
            nodes.update(self._tracks.pop(label).nodes)
        nodes_by_label = defaultdict(list)
        for node in nodes:
            old_labels.pop(node, None)
            if node in lineage:
                old_labels[node] = new_labels[node]
                nodes_by_label[new_labels[node]].append(node)
        for label, track_nodes in nodes_by_label.items():
            track_nodes.sort(key=lineage.get_frame)
            self._tracks[label] = Track(label, lineage.get_frame(track_nodes[0]), 0, track_nodes)
        for track in self._tracks.values():
            source = lineage.predecessors.get(track.nodes[0])
            track.parent = 0 if source is None else new_labels[source]
        return set(nodes_by_label)

    def _serialize_update(self, labels: set[int], item_nodes: Iterable[int]) -> dict[str, Any]:
        result, queue = self._session.result, self._session.queue
        tracks = sorted(self._tracks.values(), key=lambda track: (track.begin, track.label))
        nodes: list[int] = []
        track_fields = {}
        for track in tracks:
            first_detection = len(nodes) if track.label in labels else None
            fate = classify_fate(result, track)
            track_fields[track.label] = {"first_detection": first_detection, "fate": fate}
            nodes += track.nodes if track.label in labels else ()
        update = build_lineage_data(tracks, track_fields, self._build_cell_table(nodes))
        update["counts"] |= {"Edits": self._session.edit_count, "To review": len(queue)}
        items = {node: queue.get_item(node) and self.create_item(node) for node in item_nodes}
        return update | {"items": items}

    def _build_cell_table(self, nodes: list[int]) -> Table:
        lineage, masks = self._lineage, list(map(self._lineage.get_mask, nodes))
        axes = AXES[-len(lineage.metadata.shape) :]
        positions = np.array([mask.position for mask in masks]).reshape(-1, len(axes))
        confidences = [
            lineage.get_confidence(node) if node in lineage.predecessors else np.nan
            for node in nodes
        ]
        return {
            **dict(zip(axes, positions.T, strict=True)),
            "area": np.array([mask.area for mask in masks], float),
            "restored": np.array(list(map(lineage.is_interpolated, nodes)), bool),
            "confidence": np.array(confidences, float),
        }
