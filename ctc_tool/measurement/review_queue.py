"""The review queue: the cells whose links, divisions and track ends are most likely wrong.

An item is one cell in one frame. It covers the cell's incoming link or track start, and its
division or track end. Each reason gives an error probability, and the item combines them.
The probabilities were fitted to training sequences; `benchmarks/proofreading.py` tests them.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ctc_tool.core.calibration import AXES
from ctc_tool.core.edit_constraints import EditConstraints
from ctc_tool.core.editable_lineage import BACKWARD, FORWARD, EditableLineage
from ctc_tool.core.edits import Edit
from ctc_tool.core.result import Result
from ctc_tool.core.table import Table

REASON_SEPARATOR = "; "
# A reason below this probability is ignored.
MIN_PROBABILITY = 0.02
# Lower bounds on the typical step in diameters, and on the typical change of log area.
MIN_TYPICAL_STEP, MIN_TYPICAL_AREA_CHANGE = 0.08, 0.06
STATISTICS_SAMPLE_SIZE = 3000
# A track is short up to this many frames.
MAX_SHORT_TRACK_LENGTH = 5
MIN_CYCLE_COUNT = 5
# In diameters. A track that starts or ends closer to the border may just enter or leave the view.
BORDER_WIDTH = 0.75

# The reasons of an item are correlated, so all but the strongest count with this exponent.
FURTHER_REASON_WEIGHT = 0.5
# Most errors of divisions are in their time, which is ambiguous while the daughters touch.
MAX_TOUCHING_DISTANCE = 0.8
DIVISION_PROBABILITY, TOUCHING_DIVISION_PROBABILITY = 0.5, 0.6
MID_FIELD_PROBABILITY = 0.9
BORDER_PROBABILITY = 0.8
SHORT_TRACK_PROBABILITY = 0.5
GAP_PROBABILITY = 0.9
INTERPOLATED_PROBABILITY = 0.35


@dataclass(frozen=True)
class ReviewItem:
    """One decision.

    Attributes:
        node: The cell.
        reasons: The names of the reasons, the strongest first.
        error_probability: The estimated probability that the item needs a correction.
    """

    node: int
    reasons: tuple[str, ...]
    error_probability: float


class ReviewQueue:
    """The items of a lineage that no edit has confirmed."""

    def __init__(self, lineage: EditableLineage, constraints: EditConstraints) -> None:
        self._lineage, self._constraints = lineage, constraints
        targets = [
            target
            for t in range(1, lineage.metadata.frame_count)
            for target in lineage.get_frame_index(t).nodes.tolist()
            if target in lineage.predecessors
        ]
        links = [
            (lineage.predecessors[target], target)
            for target in targets[:: len(targets) // STATISTICS_SAMPLE_SIZE + 1]
        ]
        self._typical_step = math.hypot(
            np.median([lineage.measure_distance(*link) for link in links] or 0), MIN_TYPICAL_STEP
        )
        self._typical_area_change = math.hypot(
            np.median([self._measure_area_change(a, [b]) for a, b in links] or 0),
            MIN_TYPICAL_AREA_CHANGE,
        )
        self._typical_cycle = self._estimate_cycle_length()
        self._items = {
            node: item for node in lineage.graph if (item := self._create_item(node)) is not None
        }

    def __len__(self) -> int:
        return len(self._items)

    def get_item(self, node: int) -> ReviewItem | None:
        """Return the item of a node; None if it is not in the queue."""
        return self._items.get(node)

    def list_items(self) -> list[ReviewItem]:
        """Return the items by falling `error_probability`, then by frame and position."""
        lineage = self._lineage
        return sorted(
            self._items.values(),
            key=lambda item: (
                -item.error_probability,
                lineage.get_frame(item.node),
                lineage.get_mask(item.node).position,
            ),
        )

    def update_items(self, modified_nodes: Iterable[int]) -> dict[int, ReviewItem | None]:
        """Reassess the cells around `modified_nodes`. Return the changed items; None if removed."""
        lineage, nodes = self._lineage, set(modified_nodes)
        tracklet_nodes: set[int] = set()
        for node in list(filter(lineage.__contains__, nodes)):
            for relative in (node, *lineage.get_neighbors(node, FORWARD)):
                if relative not in tracklet_nodes:
                    tracklet = lineage.get_tracklet(relative)
                    tracklet_nodes.update(tracklet)
                    nodes.update(lineage.get_neighbors(tracklet[0], BACKWARD))
        changes = {}
        for node in nodes | tracklet_nodes:
            item = self._create_item(node) if node in lineage else None
            if item != self._items.get(node):
                changes[node] = item
                if item is None:
                    del self._items[node]
                else:
                    self._items[node] = item
        return changes

    def list_covered_links(self, node: int) -> list[tuple[int, int]]:
        """Return the links of the item of `node`, each extended past interpolated masks."""
        lineage, links = self._lineage, []
        targets = lineage.get_neighbors(node, FORWARD)
        for target in (node, *targets) if len(targets) > 1 else (node,):
            for source in lineage.get_neighbors(target, BACKWARD):
                for end in (target, *lineage.iterate_tracklet(target, FORWARD)):
                    if not lineage.is_interpolated(end):
                        break
                links.append((source, end))
        return links

    def create_acceptance(self, node: int) -> list[Edit]:
        """Return the edits that confirm all that the item of `node` covers."""
        lineage, links = self._lineage, self.list_covered_links(node)
        edits = [Edit("link", tuple(map(lineage.get_point, link))) for link in links]
        for action, direction in (("start", BACKWARD), ("end", FORWARD)):
            has_frame = 0 <= lineage.get_frame(node) + direction < lineage.metadata.frame_count
            if has_frame and not lineage.get_neighbors(node, direction):
                edits.append(Edit(action, (lineage.get_point(node),)))
        return edits

    def _create_item(self, node: int) -> ReviewItem | None:
        probabilities: dict[str, float] = {}
        for reason, value in (*self._assess_incoming(node), *self._assess_outgoing(node)):
            if value >= MIN_PROBABILITY:
                probabilities[reason] = max(value, probabilities.get(reason, 0))
        if not probabilities:
            return None
        reasons = tuple(sorted(probabilities, key=lambda reason: -probabilities[reason]))
        strongest, *others = (1 - probabilities[reason] for reason in reasons)
        probability = 1 - strongest * math.prod(others) ** FURTHER_REASON_WEIGHT
        return ReviewItem(node, reasons, round(probability, 4))

    def _assess_incoming(self, node: int) -> list[tuple[str, float]]:
        lineage = self._lineage
        source, t = lineage.predecessors.get(node), lineage.get_frame(node)
        if source is None:
            if t == 0 or self._constraints.list_constraints(node, "start"):
                return []
            return self._assess_track_end(node, "start")
        # The link belongs to the item of a division, or to that of the first interpolated mask.
        if len(lineage.get_neighbors(source, FORWARD)) > 1 or lineage.is_interpolated(source):
            return []
        if self._constraints.is_link_pinned(source, node):
            return []
        frame_distance = t - lineage.get_frame(source)
        step = lineage.measure_distance(source, node) / math.sqrt(frame_distance)
        area_change = self._measure_area_change(source, [node])
        return [
            ("low_confidence", 1 - lineage.get_confidence(node)),
            ("long_step", _ramp(step / self._typical_step, 10, 3, 0.6)),
            ("area_jump", _ramp(area_change / self._typical_area_change, 10, 3, 0.8)),
            ("gap", GAP_PROBABILITY * (frame_distance > 1)),
            ("interpolated", INTERPOLATED_PROBABILITY * lineage.is_interpolated(node)),
        ]

    def _assess_outgoing(self, node: int) -> list[tuple[str, float]]:
        lineage = self._lineage
        targets = lineage.get_neighbors(node, FORWARD)
        if len(targets) == 1:
            return []
        if not targets:
            is_last = lineage.get_frame(node) == lineage.metadata.frame_count - 1
            if is_last or self._constraints.list_constraints(node, "end"):
                return []
            return self._assess_track_end(node, "end")
        targets = [n for n in targets if not self._constraints.is_link_pinned(node, n)]
        if not targets:
            return []
        daughters = lineage.get_neighbors(node, FORWARD)
        area_change = self._measure_area_change(node, daughters)
        is_touching = lineage.measure_distance(*daughters[:2]) < MAX_TOUCHING_DISTANCE
        return [
            ("division", TOUCHING_DIVISION_PROBABILITY if is_touching else DIVISION_PROBABILITY),
            *(("low_confidence", 1 - lineage.get_confidence(target)) for target in targets),
            ("area_jump", _ramp(area_change, 0.6, 3, 0.6)),
            *(
                ("gap", GAP_PROBABILITY)
                for target in targets
                if lineage.get_frame(target) > lineage.get_frame(node) + 1
            ),
            *(reason for cell in (node, *daughters) for reason in self._assess_cycle(cell)),
        ]

    def _assess_track_end(self, node: int, kind: str) -> list[tuple[str, float]]:
        lineage = self._lineage
        mask, shape = lineage.get_mask(node), lineage.metadata.shape
        margin = lineage.metadata.settings.get("dataset", {}).get("field_of_interest") or 0
        distances = np.minimum(mask.position, np.subtract(shape, mask.position)) - margin
        is_at_border = (
            mask.touches_border(shape)
            or (distances / lineage.pixels_per_diameter)[-2:].min() < BORDER_WIDTH
        )
        length = len(lineage.get_tracklet(node, MAX_SHORT_TRACK_LENGTH))
        is_short = length <= MAX_SHORT_TRACK_LENGTH and length < lineage.metadata.frame_count / 2
        return [
            (f"border_{kind}", BORDER_PROBABILITY)
            if is_at_border
            else (f"track_{kind}", MID_FIELD_PROBABILITY),
            ("short_track", SHORT_TRACK_PROBABILITY * is_short),
        ]

    def _assess_cycle(self, node: int) -> list[tuple[str, float]]:
        """Return the reasons against the cycle of a mother or daughter, if it is complete."""
        if (length := self._measure_cycle_length(node)) is None:
            return []
        ratio = length / self._typical_cycle
        return [
            ("short_cycle", _ramp(1 / ratio, 2.5, 4, 0.7)),
            ("long_cycle", _ramp(ratio, 2.5, 6, 0.3)),
        ]

    def _measure_cycle_length(self, node: int) -> int | None:
        """Return the frames between the divisions at both ends of a cell's tracklet, or None."""
        lineage, tracklet = self._lineage, self._lineage.get_tracklet(node)
        mother = lineage.predecessors.get(tracklet[0])
        if mother is None or not lineage.get_neighbors(tracklet[-1], FORWARD):
            return None
        return lineage.get_frame(tracklet[-1]) - lineage.get_frame(mother)

    def _estimate_cycle_length(self) -> float:
        """Return the typical cycle in frames; with few cycles, from the divisions per detection."""
        graph = self._lineage.graph
        mothers = [node for node, degree in graph.out_degree if degree > 1]
        lengths = np.array(list(filter(None, map(self._measure_cycle_length, mothers))))
        if len(lengths) < MIN_CYCLE_COUNT:
            return min(len(graph) / (len(mothers) + 1), self._lineage.metadata.frame_count) or 1
        # Weighting by length discounts the short cycles of false divisions.
        return float(np.quantile(lengths, 0.5, weights=lengths, method="inverted_cdf"))

    def _measure_area_change(self, source: int, targets: list[int]) -> float:
        """Return the absolute log ratio of the targets' total area to that of `source`."""
        area = sum(self._lineage.get_mask(target).area for target in targets)
        return abs(math.log(area / self._lineage.get_mask(source).area))


def _ramp(value: float, midpoint: float, exponent: float, maximum: float) -> float:
    """Return a Hill function of `value` ≥ 0, which reaches half of `maximum` at `midpoint`."""
    odds = (value / midpoint) ** exponent
    return maximum * odds / (1 + odds)


def build_review_table(result: Result) -> Table:
    """Return the review queue, most doubtful first, in the coordinates of the source movie."""
    lineage = EditableLineage(result)
    items = ReviewQueue(lineage, EditConstraints(lineage, result.edits)).list_items()
    axes = AXES[-len(result.metadata.shape) :]
    points = np.array([lineage.get_point(item.node) for item in items], np.int64)
    frames, *coordinates = points.reshape(-1, len(axes) + 1).T
    return {
        "frame": frames,
        "track": np.array([lineage.labels[item.node] for item in items], np.int64),
        **dict(zip(axes, coordinates, strict=True)),
        "reason": np.array([REASON_SEPARATOR.join(item.reasons) for item in items], str),
        "error_probability": np.array([item.error_probability for item in items], float),
    }
