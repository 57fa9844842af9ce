"""The cell cycle table, with one row per tracklet."""

import numpy as np

from ctc_tool.core.result import Result
from ctc_tool.core.table import Table
from ctc_tool.core.tracks import Track
from ctc_tool.measurement.tracklets import Tracklet, group_tracklets


def build_cycle_table(result: Result, frame_offset: int = 0) -> Table:
    """Return the columns of docs/exports.md, with rows in birth order. Unknown values are NaN.

    `frame_offset` is added to the frame indices in `birth` and `end`.
    """
    tracklets = group_tracklets(result)
    table: Table = {
        name: np.array([getattr(tracklet, name) for tracklet in tracklets], np.int64)
        for name in ("cell", "mother", "lineage", "generation")
    }
    table["birth"] = np.array([tracklet.tracks[0].begin for tracklet in tracklets], np.int64)
    table["end"] = np.array([tracklet.tracks[-1].end for tracklet in tracklets], np.int64)
    table["birth"] += frame_offset
    table["end"] += frame_offset
    fates = [classify_fate(result, tracklet.tracks[-1]) for tracklet in tracklets]
    table["fate"] = np.array(fates, str)
    table["cycle_length"] = table["end"] - table["birth"] + 1
    table["complete"] = (table["mother"] != 0) & (table["fate"] == "divided")
    is_interpolated = dict(result.lineage.nodes(data="restored"))
    measured_counts = [
        sum(not is_interpolated[node] for track in tracklet.tracks for node in track.nodes)
        for tracklet in tracklets
    ]
    table["missed_frames"] = table["cycle_length"] - np.array(measured_counts, np.int64)
    table["lowest_confidence"] = np.array(
        [_compute_min_confidence(result, tracklet) for tracklet in tracklets]
    )
    if frame_interval := result.metadata.calibration.frame_interval:
        table |= {
            f"{name}_min": table[name] * frame_interval for name in ("birth", "end", "cycle_length")
        }
    return table


def classify_fate(result: Result, last_track: Track) -> str:
    """Return how a tracklet ends: "divided", "movie_end", "left" (at the border) or "lost"."""
    if result.lineage.succ[last_track.nodes[-1]]:
        return "divided"
    if last_track.end == result.metadata.frame_count - 1:
        return "movie_end"
    mask = result.lineage.nodes[last_track.nodes[-1]]["mask"]
    return "left" if mask.touches_border(result.metadata.shape) else "lost"


def _compute_min_confidence(result: Result, tracklet: Tracklet) -> float:
    """Return the minimum confidence of the links into, within and out of the tracklet, or NaN."""
    nodes = [node for track in tracklet.tracks for node in track.nodes]
    adjacencies = [*(result.lineage.pred[node] for node in nodes), result.lineage.succ[nodes[-1]]]
    return np.fmin.reduce(
        [np.nan, *(link["confidence"] for adjacency in adjacencies for link in adjacency.values())]
    )
