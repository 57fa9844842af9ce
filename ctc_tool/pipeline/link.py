"""The linking stage: detections to a lineage graph."""

import networkx as nx

from ctc_tool.baselines.overlap_linker import link_by_overlap
from ctc_tool.config.key_usage import RunScope
from ctc_tool.core.detections import Detections
from ctc_tool.core.lineage import Link, build_lineage, create_node_attributes
from ctc_tool.io.images.movie import Movie
from ctc_tool.pipeline.resolve_config import RunConfig
from ctc_tool.tracking.frame_selection import select_hypotheses
from ctc_tool.tracking.gap_filling import fill_gaps
from ctc_tool.tracking.linker import Linking, link_globally


def link_detections(
    detections: Detections, movie: Movie | None, config: RunConfig, scope: RunScope
) -> tuple[nx.DiGraph, Linking | None]:
    """Select among any hypotheses, and link with the linker that `tracking.linker` names.

    Args:
        detections: The detections of all frames.
        movie: The images. Required by the Siamese linker only.
        config: Provides the tracking settings and the linker model.
        scope: Decides whether there are links at all, and whether masks are split or interpolated.

    Returns:
        The lineage graph, including any detections that the linker interpolated; and for the
        `global` linker, its output.
    """
    settings, allow_mask_split = config.settings.tracking, not scope.has_masks
    links: list[Link] = []
    if not scope.uses_linker:
        detections = select_hypotheses(detections, config.linker_model)
    elif settings.linker == "global":
        linking = link_globally(detections, config.linker_model, settings)
        nodes = list(map(create_node_attributes, linking.t.tolist(), linking.masks))
        links, offsets = linking.links, linking.frame_offsets
        if settings.repair and scope.outputs_tracks:
            links = fill_gaps(nodes, links, offsets, detections.shape, allow_mask_split)
        return build_lineage(enumerate(nodes), links), linking
    elif settings.linker == "siamese" and len(detections):
        from ctc_tool.baselines.panteli.rules import track_and_resegment

        tracker = config.create_siamese_tracker(movie, detections)
        nodes, links = track_and_resegment(detections, tracker, settings, allow_mask_split)
        return build_lineage(enumerate(nodes), links), None
    elif len(detections):
        links = link_by_overlap(detections, settings)
    nodes = list(map(create_node_attributes, detections.t.tolist(), detections.masks))
    return build_lineage(enumerate(nodes), links), None
