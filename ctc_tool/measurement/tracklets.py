"""Tracklets: tracks joined across gaps, from one division to the next."""

from dataclasses import dataclass, field

from ctc_tool.core.result import Result
from ctc_tool.core.tracks import Track, find_lineage_roots


@dataclass
class Tracklet:
    """The consecutive tracks of one cell.

    Attributes:
        cell: The tracklet's ID, which is the label of its first track.
        mother: The ID of the mother tracklet; 0 if the tracklet does not start with a division.
        lineage: The ID of the root tracklet of its lineage.
        generation: The number of divisions since the root.
        tracks: The tracks in temporal order.
    """

    cell: int
    mother: int
    lineage: int
    generation: int
    tracks: list[Track] = field(default_factory=list)


def group_tracklets(result: Result) -> list[Tracklet]:
    """Return the tracklets of a result, in order of birth."""
    tracklets: list[Tracklet] = []
    tracklet_by_label: dict[int, Tracklet] = {}
    roots = find_lineage_roots(result.tracks)
    for track in result.tracks:
        link_kinds = [link["kind"] for link in result.lineage.pred[track.nodes[0]].values()]
        if not track.parent:
            tracklet = Tracklet(track.label, 0, roots[track.label], 0)
        elif link_kinds == ["division"]:
            mother = tracklet_by_label[track.parent]
            tracklet = Tracklet(track.label, mother.cell, roots[track.label], mother.generation + 1)
        else:
            tracklet = tracklet_by_label[track.parent]
        if not tracklet.tracks:
            tracklets.append(tracklet)
        tracklet.tracks.append(track)
        tracklet_by_label[track.label] = tracklet
    return tracklets
