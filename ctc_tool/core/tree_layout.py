"""Vertical layout of the lineage trees."""

from collections import Counter

from ctc_tool.core.tracks import Track, find_lineage_roots

ROWS_BETWEEN_TREES = 0.6


def compute_tree_rows(tracks: list[Track]) -> dict[int, float]:
    """Return each track's row, by label. In `tracks`, parents must precede their children.

    Leaves occupy consecutive rows, and a parent is centred between its first and last child.
    Lineages are sorted by descending detection count.
    """
    children: dict[int, list[int]] = {0: []}
    detection_counts: Counter[int] = Counter()
    roots = find_lineage_roots(tracks)
    for track in tracks:
        children[track.label] = []
        children[track.parent].append(track.label)
        detection_counts[roots[track.label]] += len(track.nodes)

    rows: dict[int, float] = {}
    next_row = 0.0
    for root, _ in detection_counts.most_common():
        # Iterative depth-first search: a track with many gaps would exceed the recursion limit.
        stack = [root]
        while stack:
            label = stack.pop()
            stack += reversed(children[label])
            if not children[label]:
                rows[label] = next_row
                next_row += 1
        next_row += ROWS_BETWEEN_TREES
    for track in reversed(tracks):
        if child_labels := children[track.label]:
            rows[track.label] = (rows[child_labels[0]] + rows[child_labels[-1]]) / 2
    return rows
