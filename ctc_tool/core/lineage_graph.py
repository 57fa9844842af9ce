"""A `networkx.DiGraph` that detects its own edits and derives each edge's `kind`."""

import math
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import networkx as nx

from ctc_tool.core.tracks import is_division
from ctc_tool.errors import InputError

# An edge attribute. If true, a link between consecutive frames starts a new track, as a line of
# a track file does whose parent has no other child.
STARTS_TRACK = "starts_track"
# The attributes that tracks and label images depend on, or that are derived from those.
_OBSERVED_KEYS = {"t", "mask", "position", "restored", "kind", "confidence", STARTS_TRACK}
# Keys of `__networkx_cache__`, which networkx clears whenever nodes or edges are added or removed.
_REVISION_KEY, _UNEDITED_KEY = "ctc_tool.revision", "ctc_tool.unedited"


def _clear_cache_after(method: Callable[..., Any]) -> Any:
    @wraps(method)
    def call_and_clear(self: "_Attributes", *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        finally:
            self.graph_cache.clear()

    return call_and_clear


class _Attributes(dict):
    """The attributes of a node or edge. Changing them clears the cache of their graph."""

    __slots__ = ("graph_cache",)
    graph_cache: dict[str, Any]

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key in _OBSERVED_KEYS:
            self.graph_cache.clear()

    def __reduce__(self) -> tuple:
        return _create_attributes, (self.graph_cache, dict(self))

    __delitem__ = _clear_cache_after(dict.__delitem__)
    __ior__ = _clear_cache_after(dict.__ior__)
    clear = _clear_cache_after(dict.clear)
    pop = _clear_cache_after(dict.pop)
    popitem = _clear_cache_after(dict.popitem)
    setdefault = _clear_cache_after(dict.setdefault)
    update = _clear_cache_after(dict.update)


def _create_attributes(graph_cache: dict[str, Any], values: Any = ()) -> _Attributes:
    attributes = _Attributes(values)
    attributes.graph_cache = graph_cache
    return attributes


class LineageGraph(nx.DiGraph):
    """The graph that `core.lineage` describes. It may be edited like any `networkx.DiGraph`."""

    @classmethod
    def from_elements(
        cls,
        nodes: Iterable[tuple[int, dict[str, Any]]],
        edges: Iterable[tuple[int, int, dict[str, Any]]],
    ) -> "LineageGraph":
        """Create a graph from valid (node, attributes) and (source, target, attributes) tuples.

        The attributes must be complete, except for `kind`.
        """
        graph = cls()
        cache, successors, predecessors = graph.__networkx_cache__, graph._succ, graph._pred
        # `add_nodes_from` and `add_edges_from` would clear the cache once per element.
        for node, attributes in nodes:
            graph._node[node] = _create_attributes(cache, attributes)
            successors[node], predecessors[node] = {}, {}
        for source, target, attributes in edges:
            link = _create_attributes(cache, attributes)
            successors[source][target] = predecessors[target][source] = link
        graph._update_kinds(successors)
        cache.update({_REVISION_KEY: object(), _UNEDITED_KEY: True})
        return graph

    @classmethod
    def from_graph(cls, source: nx.DiGraph) -> "LineageGraph":
        """Copy any directed graph. A "gap" edge between consecutive frames gets `STARTS_TRACK`."""
        graph = cls.from_elements(source.nodes(data=True), source.edges(data=True))
        for start, end, kind in source.edges(data="kind"):
            if kind == "gap" and graph._succ[start][end]["kind"] == "same":
                graph._succ[start][end][STARTS_TRACK] = True
        graph.__networkx_cache__.clear()
        return graph

    @property
    def is_edited(self) -> bool:
        """Whether the graph may differ from what `from_elements` returned."""
        return _UNEDITED_KEY not in self.__networkx_cache__

    def get_revision(self) -> object:
        """Return a token that is identical between two calls only if there was no edit.

        The first call after an edit validates the graph and completes the derived attributes.

        Raises:
            InputError: The graph is not a valid lineage.
        """
        if _REVISION_KEY not in self.__networkx_cache__:
            self._complete_nodes()
            self._complete_edges()
        return self.__networkx_cache__.setdefault(_REVISION_KEY, object())

    def node_attr_dict_factory(self) -> _Attributes:
        return _create_attributes(self.__networkx_cache__)

    edge_attr_dict_factory = node_attr_dict_factory

    def add_edge(self, u_of_edge: Any, v_of_edge: Any, **attr: Any) -> None:
        self.add_edges_from([(u_of_edge, v_of_edge)], **attr)

    def add_edges_from(self, ebunch_to_add: Iterable[Any], **attr: Any) -> None:
        edges = list(ebunch_to_add)
        super().add_edges_from(edges, **attr)
        self._update_kinds({edge[0] for edge in edges})

    def remove_edge(self, u: Any, v: Any) -> None:
        super().remove_edge(u, v)
        self._update_kinds([u])

    def remove_edges_from(self, ebunch: Iterable[Any]) -> None:
        edges = list(ebunch)
        super().remove_edges_from(edges)
        self._update_kinds({edge[0] for edge in edges})

    def remove_node(self, n: Any) -> None:
        sources = list(self._pred.get(n, ()))
        super().remove_node(n)
        self._update_kinds(sources)

    def remove_nodes_from(self, nodes: Iterable[Any]) -> None:
        nodes = list(nodes)
        sources = {source for node in nodes for source in self._pred.get(node, ())}
        super().remove_nodes_from(nodes)
        self._update_kinds(sources)

    def _update_kinds(self, sources: Iterable[Any]) -> None:
        """Set `kind` on the edges out of `sources`, which need not be in the graph."""
        nodes, adjacency = self._node, self._succ
        for source in sources:
            successors = adjacency.get(source, {})
            for target, link in successors.items():
                if is_division(len(successors)):
                    kind = "division"
                else:
                    # A node may get its `t` after its edges; `get_revision` then corrects this.
                    distance = nodes[target].get("t", 0) - nodes[source].get("t", 0)
                    kind = "gap" if distance > 1 or link.get(STARTS_TRACK) else "same"
                dict.__setitem__(link, "kind", kind)

    def _complete_nodes(self) -> None:
        for node, attributes in self._node.items():
            if "t" not in attributes or "mask" not in attributes:
                raise InputError(
                    f"Node {node} of the lineage needs the attributes `t` and `mask`, but has "
                    f"{sorted(attributes)}."
                )
            if not isinstance(attributes, _Attributes):  # `nx.relabel_nodes` inserts plain dicts.
                attributes = _create_attributes(self.__networkx_cache__, attributes)
                self._node[node] = attributes
            dict.__setitem__(attributes, "position", attributes["mask"].position)
            dict.setdefault(attributes, "restored", False)

    def _complete_edges(self) -> None:
        for target, predecessors in self._pred.items():
            if len(predecessors) > 1:
                raise InputError(
                    f"Node {target} of the lineage has incoming edges from {list(predecessors)}. "
                    "Remove all but one."
                )
            for source, link in predecessors.items():
                start, end = self._node[source]["t"], self._node[target]["t"]
                if end <= start:
                    raise InputError(
                        f"Edge ({source}, {target}) of the lineage leads from frame {start} to "
                        f"frame {end}. Edges must point forward in time."
                    )
                dict.setdefault(link, "confidence", math.nan)
        self._update_kinds(self._succ)
