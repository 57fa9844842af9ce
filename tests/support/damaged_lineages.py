"""Random lineages, and injection of typical tracking errors into them."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ctc_tool.io.ctc.track_file import TrackLine


@dataclass
class SyntheticLineage:
    """A lineage over the regions of label images. A node is (frame, region label).

    Attributes:
        predecessors: Each node's predecessor, or None.
        merged_into: Maps a removed node to the node whose label its region receives.
        forced_track_starts: Nodes that start a new track despite being an only successor.
    """

    predecessors: dict
    merged_into: dict = field(default_factory=dict)
    forced_track_starts: set = field(default_factory=set)

    def list_successors(self, node):
        return [other for other, source in self.predecessors.items() if source == node]

    def remove_node(self, node, new_predecessor):
        """Remove `node`, and link its successors to `new_predecessor`, which may be None."""
        self.predecessors.update(dict.fromkeys(self.list_successors(node), new_predecessor))
        del self.predecessors[node]

    def render_labels(self, regions, rng):
        """Return label images and track lines, with random labels, for (t, y, x) `regions`."""
        unused_labels = iter((rng.permutation(len(self.predecessors)) + 1).tolist())
        successor_counts = Counter(self.predecessors.values())
        node_labels, tracks = {None: 0}, {}
        for node, source in sorted(self.predecessors.items()):
            t = node[0]
            continues_track = source and successor_counts[source] == 1 and source[0] == t - 1
            if continues_track and node not in self.forced_track_starts:
                label = node_labels[source]
                tracks[label] = tracks[label]._replace(end=t)
            else:
                label = next(unused_labels)
                tracks[label] = TrackLine(label, t, t, node_labels[source])
            node_labels[node] = label
        lookup_tables = np.zeros((len(regions), regions.max() + 1), np.uint16)
        for node in [*self.predecessors, *self.merged_into]:
            lookup_tables[node] = node_labels.get(self.merged_into.get(node, node), 0)
        labels = [lookup_tables[t][image] for t, image in enumerate(regions)]
        return labels, sorted(tracks.values())


def create_random_lineage(rng, frame_count, region_count):
    """Return a lineage with two- and three-way divisions, gaps, deaths and appearances."""
    predecessors, next_sources = {}, [None, None]
    for t in range(frame_count):
        regions = (rng.permutation(region_count) + 1).tolist()
        sources, next_sources = [*next_sources, *[None] * (rng.random() < 0.3)], []
        for source, region in zip(sources, regions, strict=False):
            if source and rng.random() < 0.05:
                next_sources.append(source)
            else:
                predecessors[t, region] = source
                next_sources += [(t, region)] * rng.choice(4, p=[0.04, 0.68, 0.25, 0.03])
    return SyntheticLineage(predecessors)


def corrupt_lineage(lineage, regions, rng, attempt_count):
    """Return a copy of `lineage` after `attempt_count` attempts to inject a random error."""
    corrupted = SyntheticLineage(dict(lineage.predecessors))
    predecessors, merged_into = corrupted.predecessors, corrupted.merged_into
    region_labels = [np.flatnonzero(np.bincount(image.ravel()))[1:].tolist() for image in regions]
    for _ in range(attempt_count):
        node = _choose_item(rng, sorted(predecessors))
        t, source = node[0], predecessors[node]
        same_frame_nodes = [other for other in predecessors if other[0] == t and other != node]
        siblings = [other for other in same_frame_nodes if source and predecessors[other] == source]
        used_nodes = predecessors | merged_into
        unused_nodes = [(t, region) for region in region_labels[t] if (t, region) not in used_nodes]
        match rng.choice(["delete", "unlink", "relink", "relabel", "swap", "merge", "split"]):
            case "delete" if same_frame_nodes:
                corrupted.remove_node(node, _choose_item(rng, [None, source]))
            case "unlink":
                predecessors[node] = None
            case "relink":
                earlier_nodes = [other for other in predecessors if 0 < t - other[0] <= 2]
                predecessors[node] = _choose_item(rng, [None, *earlier_nodes])
            case "relabel":
                corrupted.forced_track_starts.add(node)
            case "swap" if same_frame_nodes:
                other = _choose_item(rng, same_frame_nodes)
                predecessors[node], predecessors[other] = predecessors[other], source
            case "merge" if same_frame_nodes:  # Merging siblings delays their division.
                merged_into[node] = _choose_item(rng, siblings or same_frame_nodes)
                corrupted.remove_node(node, merged_into[node])
            case "split" if unused_nodes:  # Splitting a mother advances its division.
                new_node = _choose_item(rng, unused_nodes)
                predecessors[new_node] = _choose_item(rng, [None, source, source])
                predecessors.update(dict.fromkeys(corrupted.list_successors(node)[1:], new_node))
    return corrupted


def _choose_item(rng, items):
    return items[rng.integers(len(items))]
