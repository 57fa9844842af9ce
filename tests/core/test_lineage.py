import numpy as np

from ctc_tool.core.lineage import (
    build_lineage,
    create_node_attributes,
    extract_tracks,
    restrict_to_field_of_interest,
)
from ctc_tool.core.mask import Mask


def create_square_mask(y, x):
    return Mask.from_pixels(np.ones((4, 4), bool), (y, x))


def summarize_tracks(lineage):
    return [(track.begin, track.end, track.parent) for track in extract_tracks(lineage)]


def test_divisions_and_gaps_start_new_tracks():
    nodes = [
        create_node_attributes(t, create_square_mask(0, 5 * index))
        for index, t in enumerate([0, 1, 2, 2, 4])
    ]
    lineage = build_lineage(enumerate(nodes), [(0, 1, 1), (1, 2, 1), (1, 3, 1), (3, 4, 1)])
    assert summarize_tracks(lineage) == [(0, 1, 0), (2, 2, 1), (2, 2, 1), (4, 4, 3)]


def test_field_of_interest_retains_uncropped_masks_and_links_across_removed_nodes():
    # With a margin of 10, a square at x = 7 overlaps the field, and one at x = 6 does not.
    nodes = [
        create_node_attributes(t, create_square_mask(20, x)) for t, x in enumerate([7, 6, 7, 8, 0])
    ]
    lineage = build_lineage(
        enumerate(nodes), [(node, node + 1, 0.9 - node / 10) for node in range(4)]
    )
    restricted = restrict_to_field_of_interest(lineage, (50, 50), 10)
    assert summarize_tracks(restricted) == [(0, 0, 0), (2, 3, 1)]
    assert restricted.nodes[0]["mask"].area == 16
    assert restricted.edges[0, 2] == {"confidence": 0.8, "kind": "gap"}


def test_field_of_interest_does_not_link_across_removed_division():
    # The mother leaves the field and divides in frame 1. Both daughters return.
    origins = [(0, 20, 7), (1, 20, 0), (2, 15, 8), (2, 25, 8)]
    nodes = [create_node_attributes(t, create_square_mask(y, x)) for t, y, x in origins]
    lineage = build_lineage(enumerate(nodes), [(0, 1, 1), (1, 2, 1), (1, 3, 1)])
    restricted = restrict_to_field_of_interest(lineage, (50, 50), 10)
    assert summarize_tracks(restricted) == [(0, 0, 0), (2, 2, 0), (2, 2, 0)]
