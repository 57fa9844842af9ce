"""The page's review lists: links, divisions and evaluation errors."""

import heapq
import math
from typing import Any, TypedDict

from ctc_tool.core.mask import Mask, extract_masks_by_label
from ctc_tool.core.result import Result
from ctc_tool.core.tracks import is_division
from ctc_tool.metrics import Error
from ctc_tool.metrics.graph_errors import ERROR_DESCRIPTIONS
from ctc_tool.metrics.sources import Source
from ctc_tool.utils.parallel import map_in_order
from ctc_tool.utils.progress import track_progress

# The frame index `t`, the centroid `x` and `y` in pixels, and in 3D the half-open `z_range`.
Location = dict[str, Any]
# The keys of `Location`; the texts `title`, `value` and `detail`; `label`, the result's track at
# that location or None; and `source`, the `Location` of a link's source or None.
ReviewItem = dict[str, Any]

MAX_LINK_ITEMS = 200


class ReviewList(TypedDict):
    """One tab of the page. If `is_filterable`, a menu selects the items by their `title`."""

    name: str
    title: str
    description: str
    is_filterable: bool
    items: list[ReviewItem]


def build_confidence_lists(result: Result) -> list[ReviewList]:
    """Return the lists `links` and `divisions`."""
    links, divisions = _build_confidence_items(result)
    link_text = "The least certain links, with their confidence."
    if not links:
        link_text = "This result holds no link confidences."
    if not divisions:
        division_text = "No cell divides."
    elif divisions[0]["value"]:
        division_text = "Every division, the least certain first."
    else:
        division_text = "Every division, in order of time."
    return [
        ReviewList(
            name=name, title=name.capitalize(), description=text, is_filterable=False, items=items
        )
        for name, text, items in (
            ("links", link_text, links),
            ("divisions", division_text, divisions),
        )
    ]


def _build_confidence_items(result: Result) -> tuple[list[ReviewItem], list[ReviewItem]]:
    """Return the `MAX_LINK_ITEMS` links of lowest confidence, and all divisions.

    Both lists are sorted by ascending confidence, then frame. A division is represented by its
    link of lowest confidence. Divisions without a confidence are last; such links are omitted.
    """
    lineage, frame_offset = result.lineage, result.metadata.frame_offset
    labels = {node: track.label for track in result.tracks for node in track.nodes}

    def create_item(source: int, target: int, title: str) -> ReviewItem:
        start, end = (lineage.nodes[node] for node in (source, target))
        confidence = lineage.succ[source][target]["confidence"]
        return create_location(end["t"], end["mask"]) | {
            "source": create_location(start["t"], start["mask"]),
            "label": labels[target],
            "title": title,
            "value": "" if math.isnan(confidence) else f"{confidence:.2f}",
            "detail": f"Frame {frame_offset + start['t']} → {frame_offset + end['t']}",
        }

    def create_link_item(source: int, target: int) -> ReviewItem:
        suffix = "" if labels[source] == labels[target] else f" → {labels[target]}, over a gap"
        return create_item(source, target, f"Track {labels[source]}{suffix}")

    def create_division_item(mother: int, daughter: int) -> ReviewItem:
        daughter_labels = sorted(labels[node] for node in lineage.succ[mother])
        title = f"Track {labels[mother]} → {', '.join(map(str, daughter_labels))}"
        return create_item(mother, daughter, title)

    links, divisions = [], []
    for source, successors in lineage.adjacency():
        outgoing_links = [
            (math.inf if math.isnan(link["confidence"]) else link["confidence"], target)
            for target, link in successors.items()
        ]
        if outgoing_links:
            confidence, target = min(outgoing_links)
            entry = (confidence, lineage.nodes[target]["t"], source, target)
            if is_division(len(outgoing_links)):
                divisions.append(entry)
            elif confidence < math.inf:
                links.append(entry)

    links = heapq.nsmallest(MAX_LINK_ITEMS, links)
    return (
        [create_link_item(source, target) for *_, source, target in links],
        [create_division_item(source, target) for *_, source, target in sorted(divisions)],
    )


def build_error_list(errors: list[Error], result: Result, truth: Source) -> ReviewList:
    """Return the list `errors`, sorted by frame. A link error is located at the link's target."""
    truth_locations = _read_truth_locations(errors, truth)
    tracks = {track.label: track for track in result.tracks}

    def locate_object(error: Error, t: int, label: int) -> Location:
        if error.has_truth_labels:
            return truth_locations[t][label]
        node = tracks[label].nodes[t - tracks[label].begin]
        return create_location(t, result.lineage.nodes[node]["mask"])

    def create_item(error: Error) -> ReviewItem:
        frames = _list_error_frames(error)
        *sources, target = (
            locate_object(error, t, label) for t, label in zip(frames, error.labels, strict=True)
        )
        labels_text = " → ".join(map(str, dict.fromkeys(error.labels)))
        frames_text = " → ".join(str(result.metadata.frame_offset + t) for t in frames)
        track_noun = "true track" if error.has_truth_labels else "track"
        return target | {
            "source": sources[0] if sources else None,
            "label": None if error.has_truth_labels else error.labels[-1],
            "title": ERROR_DESCRIPTIONS[error.kind].capitalize(),
            "value": error.kind,
            "detail": f"Frame {frames_text} · {track_noun} {labels_text}",
        }

    return ReviewList(
        name="errors",
        title="Errors",
        description="Every error, in order of time." if errors else "No error was found.",
        is_filterable=True,
        items=sorted(map(create_item, errors), key=lambda item: item["t"]),
    )


def _read_truth_locations(errors: list[Error], truth: Source) -> dict[int, dict[int, Location]]:
    """Return the marker locations by frame and label, for the frames of FN and EA errors."""
    frames = sorted(
        {t for error in errors if error.has_truth_labels for t in _list_error_frames(error)}
    )

    def read_locations(t: int) -> dict[int, Location]:
        masks = extract_masks_by_label(truth.frames[t].read())
        return {label: create_location(t, mask) for label, mask in masks.items()}

    locations = track_progress(map_in_order(read_locations, frames), "Locating errors", len(frames))
    return dict(zip(frames, locations, strict=True))


def _list_error_frames(error: Error) -> list[int]:
    return [error.frame] if error.target_frame is None else [error.frame, error.target_frame]


def create_location(t: int, mask: Mask) -> Location:
    """Return the location of `mask` in frame `t`."""
    *_, y, x = mask.position
    location: Location = {"t": t, "x": round(x, 1), "y": round(y, 1)}
    if len(mask.shape) == 3:
        location["z_range"] = [mask.box[0].start, mask.box[0].stop]
    return location
