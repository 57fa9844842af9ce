"""The local solve that relinks the cells which an edit has freed.

The linker scores the detections in a window around the freed cells, from their masks alone. The
existing links get a bonus, because they were selected with more evidence. Of the new solution, only
the changes that are connected to a freed cell are adopted.

Scores of different models have different scales, so the constants are multiples of the unit gain:
the median gain of the window's existing links.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import combinations

import networkx as nx
import numpy as np

from ctc_tool.config.settings import TrackingSettings
from ctc_tool.core.candidate_graph import (
    EXCLUDED,
    INCLUDED,
    NO_TARGET,
    UNPINNED,
    CandidateGraph,
    Pins,
)
from ctc_tool.core.detection_features import measure_masks
from ctc_tool.core.detections import Detections
from ctc_tool.core.edit_constraints import EditConstraints
from ctc_tool.core.editable_lineage import BACKWARD, FORWARD, EditableLineage
from ctc_tool.models.linker_model import LinkerModel
from ctc_tool.tracking.formulation import LOCAL_FRAME_RADIUS, compute_event_gains, solve_graph
from ctc_tool.tracking.linker import build_graph, compute_links

# The window holds this many nearest cells per frame and freed cell.
WINDOW_CELL_COUNT = 12
EXISTING_LINK_BONUS = 0.5
# What an existing division gains over the better of its two links.
EXISTING_DIVISION_BONUS = 0.6
# The gain of a proposed link or division that the linker rejects or does not consider.
MIN_PROPOSAL_GAIN = 0.1

# A source node, then one or two target nodes in ascending order.
Event = tuple[int, ...]
# A node and a direction. Each is used by at most one event.
Endpoint = tuple[int, int]


@dataclass
class RelinkRequest:
    """What an edit leaves to the solver.

    Attributes:
        endpoints: The ends of removed links, and both sides of new cells.
        proposed_links: (source, target) pairs to select unless they have better competitors.
        proposed_mothers: Nodes that rather divide than leave a proposed target without predecessor.
    """

    endpoints: set[Endpoint] = field(default_factory=set)
    proposed_links: set[tuple[int, int]] = field(default_factory=set)
    proposed_mothers: set[int] = field(default_factory=set)

    def propose_links(self, sources: Iterable[int], targets: Iterable[int]) -> None:
        """Propose a link from each of `sources` to each of `targets`, and free their ends."""
        targets = list(targets)
        for source in sources:
            self.endpoints.add((source, FORWARD))
            self.proposed_links.update((source, target) for target in targets)
        self.endpoints.update((target, BACKWARD) for target in targets)


@dataclass(frozen=True)
class Relinker:
    """The local solve on one lineage."""

    lineage: EditableLineage
    constraints: EditConstraints
    model: LinkerModel
    settings: TrackingSettings

    def relink(self, request: RelinkRequest) -> None:
        """Solve the window around the request's endpoints, and modify the lineage's links."""
        lineage = self.lineage
        endpoints = {endpoint for endpoint in request.endpoints if endpoint[0] in lineage}
        if not endpoints:
            return
        nodes = self._select_window({node for node, _ in endpoints})
        graph, _ = build_graph(self._create_detections(nodes), self.model, self.settings)
        scored_gains = dict(
            zip(_list_events(graph.events, nodes), compute_event_gains(graph).tolist(), strict=True)
        )
        existing, fixed_endpoints = self._find_existing_events(nodes)
        gains = self._adjust_gains(scored_gains, existing, request)
        events = sorted(gains, key=self._get_sort_key)
        is_allowed = self._check_constraints(events, fixed_endpoints, nodes)
        pins = Pins(np.full(len(nodes), INCLUDED), np.where(is_allowed, UNPINNED, EXCLUDED))
        solution = solve_graph(_replace_events(graph, nodes, events, gains), pins)
        selected = {event for event, value in zip(events, solution.events, strict=True) if value}
        changes = _find_connected_changes(selected ^ existing, endpoints)
        if not changes:
            return
        # The confidences come from the linker's own scores, where it has any.
        scored_graph = _replace_events(graph, nodes, events, gains | scored_gains)
        confidences = {
            (nodes[source], nodes[target]): confidence
            for source, target, confidence in compute_links(scored_graph, solution, self.model)
        }
        old_links, new_links = _list_links(changes & existing), _list_links(changes - existing)
        for _, target in sorted(old_links - new_links):
            lineage.remove_link(target)
        for link in sorted(new_links - old_links):
            lineage.add_link(*link, confidences[link])

    def _get_sort_key(self, nodes: Iterable[int]) -> list[tuple]:
        """Return a key that does not depend on node IDs, which differ after a reload."""
        lineage = self.lineage
        return [(lineage.get_frame(node), lineage.get_mask(node).position) for node in nodes]

    def _select_window(self, centers: set[int]) -> list[int]:
        """Return the nodes near `centers`, in order of time."""
        lineage, nodes = self.lineage, set(centers)
        frame_radius = max(LOCAL_FRAME_RADIUS, self.settings.max_gap + 1)
        for center in centers:
            t = lineage.get_frame(center)
            stop = min(t + frame_radius + 1, lineage.metadata.frame_count)
            for other_t in range(max(t - frame_radius, 0), stop):
                nodes.update(lineage.find_nearest_nodes(other_t, center, WINDOW_CELL_COUNT))
            nodes.update(lineage.get_tracklet(center, frame_radius))
            for source in (center, *lineage.get_neighbors(center, BACKWARD)):
                nodes.update((source, *lineage.get_neighbors(source, FORWARD)))
        return sorted(nodes, key=lambda node: self._get_sort_key([node]))

    def _create_detections(self, nodes: list[int]) -> Detections:
        lineage, metadata = self.lineage, self.lineage.metadata
        masks = list(map(lineage.get_mask, nodes))
        return Detections(
            metadata.shape,
            metadata.frame_count,
            np.array(list(map(lineage.get_frame, nodes))),
            masks,
            measure_masks(masks, None, metadata.shape),
            metadata.calibration,
            lineage.frame_offsets if metadata.frame_shifts else None,
        )

    def _find_existing_events(self, nodes: list[int]) -> tuple[set[Event], set[Endpoint]]:
        """Return the events within the window, and the endpoints that other links occupy."""
        window, events, fixed_endpoints = set(nodes), set(), set()
        predecessors = self.lineage.predecessors
        for source in window | {predecessors[node] for node in nodes if node in predecessors}:
            if targets := self.lineage.get_neighbors(source, FORWARD):
                event = (source, *sorted(targets))
                if len(targets) <= 2 and window.issuperset(event):
                    events.add(event)
                else:
                    fixed_endpoints.update(_list_endpoints(event))
        return events, fixed_endpoints

    def _adjust_gains(
        self, scored_gains: dict[Event, float], existing: set[Event], request: RelinkRequest
    ) -> dict[Event, float]:
        """Return the gains of the scored, existing and proposed events."""
        lineage = self.lineage
        samples = [gain for event in existing if (gain := scored_gains.get(event, 0)) > 0]
        unit = float(np.median(samples)) if samples else max([1.0, *scored_gains.values()])
        min_gain = MIN_PROPOSAL_GAIN * unit
        gains, targets_by_source = dict(scored_gains), defaultdict(set)
        for source, target in request.proposed_links:
            if source in lineage and target in lineage:
                # Among rejected links, the shorter is preferred.
                proximity = 1 / (1 + lineage.measure_distance(source, target))
                gain = max(scored_gains.get((source, target), 0), 0)
                gains[source, target] = gain + min_gain * (1 + proximity)
                targets_by_source[source].add(target)
        for link in _list_links(existing):
            gains[link] = max(scored_gains.get(link, 0), unit) + EXISTING_LINK_BONUS * unit
            targets_by_source[link[0]].add(link[1])

        def get_link_gain(division: Event, table: dict[Event, float]) -> float:
            return max(0, *(table.get(link, 0) for link in _list_links([division])))

        # A division inherits the bonus of a link that it contains, less a margin against changes.
        for event, gain in scored_gains.items():
            if len(event) == 3:
                bonus = get_link_gain(event, gains) - get_link_gain(event, scored_gains)
                gains[event] = gain + max(bonus - min_gain, 0)
        minimum_gains = dict.fromkeys(existing, EXISTING_DIVISION_BONUS * unit)
        for mother in request.proposed_mothers:
            for daughters in combinations(sorted(targets_by_source[mother]), 2):
                minimum_gains.setdefault((mother, *daughters), min_gain)
        for event, bonus in minimum_gains.items():
            if len(event) == 3:
                gains[event] = max(gains.get(event, 0), get_link_gain(event, gains) + bonus)
        return gains

    def _check_constraints(
        self, events: list[Event], fixed_endpoints: set[Endpoint], nodes: list[int]
    ) -> list[bool]:
        """Return whether each event is compatible with the fixed endpoints and the edits.

        A pinned link has a positive gain and no competitor that lacks it, so it is selected.
        """
        closed_endpoints, forbidden_links = set(fixed_endpoints), set()
        required_links: dict[Endpoint, set[Event]] = defaultdict(set)
        for node in nodes:
            for edit, edit_nodes in self.constraints.list_constraints(
                node, "start", "end", "unlink"
            ):
                if edit.action == "unlink":
                    forbidden_links.add(tuple(edit_nodes))
                else:
                    closed_endpoints.add((node, FORWARD if edit.action == "end" else BACKWARD))
            for source in self.lineage.get_neighbors(node, BACKWARD):
                if self.constraints.is_link_pinned(source, node):
                    for endpoint in _list_endpoints((source, node)):
                        required_links[endpoint].add((source, node))

        def is_allowed(event: Event) -> bool:
            links = _list_links([event])
            return links.isdisjoint(forbidden_links) and all(
                endpoint not in closed_endpoints and links >= required_links.get(endpoint, links)
                for endpoint in _list_endpoints(event)
            )

        return list(map(is_allowed, events))


def _list_events(rows: np.ndarray, nodes: list[int]) -> list[Event]:
    """Convert the (m, 3) events of a `CandidateGraph` of the detections `nodes`."""
    return [
        (nodes[source], *sorted(nodes[index] for index in targets if index != NO_TARGET))
        for source, *targets in rows.tolist()
    ]


def _replace_events(
    graph: CandidateGraph, nodes: list[int], events: list[Event], gains: dict[Event, float]
) -> CandidateGraph:
    """Return `graph` with `events`, scored so that `compute_event_gains` returns `gains`."""
    indices = {node: index for index, node in enumerate(nodes)}
    rows = [[*map(indices.get, event), NO_TARGET][:3] for event in events]
    graph = replace(
        graph, events=np.array(rows, int).reshape(-1, 3), event_scores=np.zeros(len(events))
    )
    scores = np.array([gains[event] for event in events]) - compute_event_gains(graph)
    return replace(graph, event_scores=scores)


def _list_endpoints(event: Event) -> list[Endpoint]:
    return [(event[0], FORWARD), *((target, BACKWARD) for target in event[1:])]


def _list_links(events: Iterable[Event]) -> set[tuple[int, int]]:
    return {(event[0], target) for event in events for target in event[1:]}


def _find_connected_changes(changes: set[Event], endpoints: set[Endpoint]) -> set[Event]:
    """Return the added and removed events that shared endpoints connect to one of `endpoints`."""
    graph = nx.Graph()
    for event in changes:
        nx.add_star(graph, _list_endpoints(event))
    reached = set().union(*(part for part in nx.connected_components(graph) if part & endpoints))
    return {event for event in changes if (event[0], FORWARD) in reached}
