"""A lineage with a spatial index, stable labels and an undo log."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ctc_tool.core.detection_features import measure_masks
from ctc_tool.core.detections import Detections
from ctc_tool.core.edits import Point
from ctc_tool.core.lineage import apply_stored_labels, create_node_attributes
from ctc_tool.core.mask import Mask
from ctc_tool.core.result import Result
from ctc_tool.core.tracks import Track

FORWARD, BACKWARD = 1, -1
# In pixels. A point this close to a centroid names that cell, even if the mask is concave.
CENTROID_TOLERANCE = 0.06
SCALE_SAMPLE_SIZE = 300
# In pixels, for a result without cells.
DEFAULT_DIAMETER = 10.0


class FrameIndex(NamedTuple):
    """The (n,) nodes of a frame, and their (n, axes) centroids and half-open bounding boxes."""

    nodes: np.ndarray
    positions: np.ndarray
    box_starts: np.ndarray
    box_stops: np.ndarray


class EditableLineage:
    """A result's lineage, modified in place. Node IDs are never reused, and masks never change.

    Attributes:
        graph: The lineage. Modify it only through the methods of this class.
        labels: The track label of each node, valid after `update_labels`.
        predecessors: The source of each node's incoming link, if it has one.
        next_node: The ID of the next node that is added.
    """

    def __init__(self, result: Result) -> None:
        self.graph, self.metadata = result.lineage, result.metadata
        self.labels = {node: track.label for track in result.tracks for node in track.nodes}
        self.predecessors = {target: source for source, target in self.graph.edges}
        self._attributes: dict[int, dict[str, Any]] = dict(self.graph.nodes(data=True))
        self._frames: list[set[int]] = [set() for _ in range(self.metadata.frame_count)]
        for node, attributes in self._attributes.items():
            self._frames[attributes["t"]].add(node)
        self._frame_indices: dict[int, FrameIndex] = {}
        self.next_node = max(self.graph, default=-1) + 1
        # Per modification: the nodes that it concerns, and the function that reverts it.
        self._undo_log: list[tuple[tuple[int, ...], Callable[[], object]]] = []
        self.pixels_per_diameter = self._measure_scale()

    def __contains__(self, node: int) -> bool:
        return node in self.graph

    def get_frame(self, node: int) -> int:
        """Return the frame index of a node, which may have been removed."""
        return self._attributes[node]["t"]

    def get_mask(self, node: int) -> Mask:
        """Return the mask of a node, which may have been removed."""
        return self._attributes[node]["mask"]

    def is_interpolated(self, node: int) -> bool:
        """Return whether a node's mask was interpolated."""
        return self._attributes[node]["restored"]

    def get_neighbors(self, node: int, direction: int) -> list[int]:
        """Return the successors (`FORWARD`) or the predecessor (`BACKWARD`) of a node."""
        if direction == FORWARD:
            return list(self.graph.successors(node))
        return [self.predecessors[node]] if node in self.predecessors else []

    def iterate_tracklet(self, node: int, direction: int) -> Iterator[int]:
        """Yield the same cell's nodes after or before `node`, across gaps, up to a division."""
        while len(neighbors := self.get_neighbors(node, direction)) == 1:
            node = neighbors[0]
            if direction == BACKWARD and len(self.get_neighbors(node, FORWARD)) > 1:
                return
            yield node

    def get_tracklet(self, node: int, max_steps: int | None = None) -> list[int]:
        """Return `node` and up to `max_steps` nodes of its cell on each side, in temporal order."""
        before, after = (
            list(islice(self.iterate_tracklet(node, direction), max_steps))
            for direction in (BACKWARD, FORWARD)
        )
        return [*before[::-1], node, *after]

    def find_path(self, source: int, target: int) -> list[int] | None:
        """Return the nodes from `source` to `target`; None if `target` is not its descendant."""
        path = [target]
        while self.get_frame(path[-1]) > self.get_frame(source) and path[-1] in self.predecessors:
            path.append(self.predecessors[path[-1]])
        return path[::-1] if path[-1] == source else None

    def get_frame_index(self, t: int) -> FrameIndex:
        """Return the nodes of frame `t`, ordered by position, so independently of their IDs."""
        if t not in self._frame_indices:
            nodes = sorted(self._frames[t], key=lambda node: self.get_mask(node).position)
            masks, shape = list(map(self.get_mask, nodes)), (len(nodes), len(self.metadata.shape))
            starts = np.array([mask.origin for mask in masks], int).reshape(shape)
            self._frame_indices[t] = FrameIndex(
                np.array(nodes, int),
                np.array([mask.position for mask in masks], float).reshape(shape),
                starts,
                starts + np.array([mask.shape for mask in masks], int).reshape(shape),
            )
        return self._frame_indices[t]

    def find_nodes_in_box(self, t: int, box: tuple[slice, ...]) -> list[int]:
        """Return the nodes of frame `t` whose bounding boxes intersect `box`."""
        index = self.get_frame_index(t)
        starts, stops = [span.start for span in box], [span.stop for span in box]
        return index.nodes[
            ((index.box_starts < stops) & (index.box_stops > starts)).all(1)
        ].tolist()

    def find_nearest_nodes(self, t: int, node: int, count: int) -> list[int]:
        """Return up to `count` nodes of frame `t`, by rising distance from `node`."""
        index = self.get_frame_index(t)
        position = self.predict_position(node, t)
        distances = np.square((index.positions - position) / self.pixels_per_diameter).sum(1)
        return index.nodes[np.argsort(distances, kind="stable")[:count]].tolist()

    def predict_position(self, node: int, t: int) -> np.ndarray:
        """Return where a node's centroid lies in frame `t` if only the whole frame moves."""
        offsets = self.frame_offsets
        return self.get_mask(node).position + offsets[t] - offsets[self.get_frame(node)]

    def measure_distance(self, first: int, second: int) -> float:
        """Return the distance of two centroids in diameters, without the frames' translation."""
        step = self.predict_position(first, self.get_frame(second)) - self.get_mask(second).position
        return float(np.linalg.norm(step / self.pixels_per_diameter))

    @cached_property
    def frame_offsets(self) -> np.ndarray:
        """(frames, axes) recorded translation from the first frame in pixels; 0 if unknown."""
        shape = self.metadata.frame_count, len(self.metadata.shape)
        return np.cumsum(self.metadata.frame_shifts or np.zeros(shape), 0)

    def convert_point(self, point: Point) -> tuple[int, np.ndarray]:
        """Return a source point's frame index and position in the result."""
        position = np.subtract(point[1:], self.metadata.coordinate_offset, dtype=float)
        return int(point[0]) - self.metadata.frame_offset, position

    def is_inside_movie(self, point: Point) -> bool:
        """Return whether a source point has the result's axes and lies within its extent."""
        if len(point) != len(self.metadata.shape) + 1:
            return False
        t, position = self.convert_point(point)
        pixel = np.rint(position)
        is_in_frame = ((pixel >= 0) & (pixel < self.metadata.shape)).all()
        return 0 <= t < self.metadata.frame_count and bool(is_in_frame)

    def find_node(self, point: Point) -> int | None:
        """Return the node that has a source point as its centroid, or else in its mask."""
        if not self.is_inside_movie(point):
            return None
        t, position = self.convert_point(point)
        box = tuple(slice(start, start + 1) for start in np.rint(position).astype(int).tolist())
        best_rank, best_node = 0, None
        for node in self.find_nodes_in_box(t, box):
            mask = self.get_mask(node)
            is_centroid = np.abs(position - mask.position).max() <= CENTROID_TOLERANCE
            if (rank := 2 * is_centroid + mask.intersects_box(box)) > best_rank:
                best_rank, best_node = rank, node
        return best_node

    def get_point(self, node: int, position: tuple[float, ...] | None = None) -> Point:
        """Return the source point of the node's pixel nearest to `position`, or to its centroid."""
        mask = self.get_mask(node)
        pixels = np.argwhere(mask.pixels) + mask.origin
        pixel = pixels[np.square(pixels - (position or mask.position)).sum(1).argmin()]
        t = self.get_frame(node) + self.metadata.frame_offset
        return (t, *(pixel + self.metadata.coordinate_offset).tolist())

    def add_node(self, t: int, mask: Mask, is_interpolated: bool = False) -> int:
        """Add an unlinked node, whose mask must overlap no other, and return its ID."""
        node, self.next_node = self.next_node, self.next_node + 1
        self._attributes[node] = create_node_attributes(t, mask, is_interpolated)
        self._insert_node(node)
        self._undo_log.append(((node,), partial(self._delete_node, node)))
        return node

    def remove_node(self, node: int) -> None:
        """Remove a node and its links."""
        for target in (node, *self.get_neighbors(node, FORWARD)):
            self.remove_link(target)
        self.set_label(node, None)
        self._delete_node(node)
        self._undo_log.append(((node,), partial(self._insert_node, node)))

    def add_link(self, source: int, target: int, confidence: float) -> None:
        """Add a link, which replaces the incoming link of `target`."""
        attributes = dict(self.graph.succ[source].get(target, {}), confidence=confidence)
        self.remove_link(target)
        self._insert_link(source, target, attributes)
        self._undo_log.append(((source, target), partial(self._delete_link, target)))

    def remove_link(self, target: int) -> None:
        """Remove the incoming link of `target`, if there is one."""
        if (source := self.predecessors.get(target)) is not None:
            restore = partial(self._insert_link, source, target, self.graph.succ[source][target])
            self._delete_link(target)
            self._undo_log.append(((source, target), restore))

    def get_confidence(self, target: int) -> float:
        """Return the confidence of the incoming link of `target`, which must exist."""
        return self.graph.succ[self.predecessors[target]][target]["confidence"]

    def get_checkpoint(self) -> int:
        """Return a token for `roll_back` and `list_modified_nodes`."""
        return len(self._undo_log)

    def list_modified_nodes(self, checkpoint: int) -> set[int]:
        """Return the nodes that were added, removed, relinked or relabelled since `checkpoint`."""
        return {node for nodes, _ in self._undo_log[checkpoint:] for node in nodes}

    def roll_back(self, checkpoint: int) -> None:
        """Revert the modifications since `checkpoint`."""
        while len(self._undo_log) > checkpoint:
            self._undo_log.pop()[1]()

    def update_labels(self, nodes: Iterable[int]) -> None:
        """Relabel the tracks at the modified `nodes`, by the rule of `apply_stored_labels`."""
        tracks: list[Track] = []
        visited: set[int] = set()
        remaining = list(filter(self.__contains__, nodes))
        # A link that is added to a mother or removed from her also changes the other daughter's.
        remaining += [target for node in remaining for target in self.get_neighbors(node, FORWARD)]
        for node in remaining:
            if node not in visited:
                tracklet = self.get_tracklet(node)
                visited.update(tracklet)
                for previous, current in zip([None, *tracklet], tracklet, strict=False):
                    if previous is None or self.graph.succ[previous][current]["kind"] != "same":
                        tracks.append(Track(0, self.get_frame(current), 0))
                    tracks[-1].nodes.append(current)
        tracks.sort(key=lambda track: (track.begin, self.get_mask(track.nodes[0]).position))
        apply_stored_labels(tracks, self.labels)
        for track in tracks:
            for node in track.nodes:
                self.set_label(node, track.label)

    def set_label(self, node: int, label: int | None) -> None:
        """Set the label that a node offers to its track in `update_labels`."""

        def store_label(value: int | None) -> None:
            if value is None:
                del self.labels[node]
            else:
                self.labels[node] = value

        if (previous := self.labels.get(node)) != label:
            store_label(label)
            self._undo_log.append(((node,), partial(store_label, previous)))

    def _insert_node(self, node: int) -> None:
        self.graph.add_nodes_from([(node, self._attributes[node])])
        self._frames[self.get_frame(node)].add(node)
        self._frame_indices.pop(self.get_frame(node), None)

    def _delete_node(self, node: int) -> None:
        self.graph.remove_node(node)
        self._frames[self.get_frame(node)].remove(node)
        self._frame_indices.pop(self.get_frame(node), None)

    def _insert_link(self, source: int, target: int, attributes: dict[str, Any]) -> None:
        self.graph.add_edges_from([(source, target, attributes)])
        self.predecessors[target] = source

    def _delete_link(self, target: int) -> None:
        self.graph.remove_edge(self.predecessors.pop(target), target)

    def _measure_scale(self) -> np.ndarray:
        """Return the (axes,) extent of a median cell in pixels, from an even sample of frames."""
        metadata, masks = self.metadata, list[Mask]()
        frames = [t for t, nodes in enumerate(self._frames) if nodes]
        for t in frames[:: len(frames) // 20 + 1]:
            masks += map(self.get_mask, self.get_frame_index(t).nodes.tolist())
        if not masks:
            return np.full(len(metadata.shape), DEFAULT_DIAMETER)
        masks = masks[:: len(masks) // SCALE_SAMPLE_SIZE + 1]
        sample = [(masks, measure_masks(masks, None, metadata.shape))]
        detections = Detections.from_frames(sample, metadata.shape, metadata.calibration)
        return detections.pixels_per_diameter
