"""The edge grammar of a `Workflow`, and what makes a graph valid."""

import dataclasses
import graphlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from orchestrator.authoring.convert import is_model
from orchestrator.authoring.decorator import as_node
from orchestrator.authoring.definition import Definition
from orchestrator.authoring.events import Event, Route
from orchestrator.authoring.nodes import START, BaseNode, JoinNode

DEFAULT_ROUTE = "__DEFAULT__"


class Edge(Definition):
    from_node: Any
    to_node: Any
    route: Route | list[Route] | None = None


@dataclasses.dataclass(frozen=True)
class Link:
    source: str
    target: str
    routes: tuple[Any, ...] | None


class Graph:
    def __init__(self, edges: Sequence[Any]) -> None:
        self.nodes: dict[str, BaseNode] = {}
        self.outgoing: dict[str, list[Link]] = {}
        self.predecessors: dict[str, list[str]] = {}
        self._made: dict[Any, BaseNode] = {}
        for item in edges:
            if isinstance(item, Edge):
                self._link(self._add(item.from_node), self._add(item.to_node), item.route)
            elif isinstance(item, list | tuple) and len(item) >= 2:
                self._chain(item)
            else:
                given = getattr(item, "name", None) or getattr(item, "__name__", None) or repr(item)
                raise ValueError(f"each item of edges is an Edge or a chain such as (START, one, two), not {given}")
        if self.nodes:
            self._check()
        joins = [name for name, node in self.nodes.items() if isinstance(node, JoinNode)]
        self.renewed = {name: self._renewed(name) for name in joins}

    def _renewed(self, join: str) -> set[str]:
        """The predecessors that must run anew before a join fires again: in a loop, those inside it."""
        predecessors = set(self.predecessors[join])
        return predecessors & self.reachable(join) or predecessors

    def _add(self, element: Any) -> str:
        if isinstance(element, str) and element != "START":
            raise ValueError(f"{element!r} is not a node. Write a route as a map: (source, {{{element!r}: target}})")
        if isinstance(element, list | tuple | dict):
            raise ValueError("groups do not nest: a group holds only nodes")
        if element == "START":
            element = START
        if id(element) not in self._made:
            self._made[id(element)] = as_node(element)
        node = self._made[id(element)]
        if self.nodes.setdefault(node.name, node) is not node:
            raise ValueError(f"two nodes are named {node.name}. Rename one with node(..., name='other')")
        self.outgoing.setdefault(node.name, [])
        self.predecessors.setdefault(node.name, [])
        return node.name

    def _group(self, element: Any) -> list[str]:
        if isinstance(element, list | tuple) and not element:
            raise ValueError("a group is empty")
        return [self._add(member) for member in (element if isinstance(element, list | tuple) else [element])]

    def _chain(self, chain: Sequence[Any]) -> None:
        if isinstance(chain[0], dict):
            raise ValueError("a chain cannot begin with a route map")
        sources = self._group(chain[0])
        for before, element in itertools.pairwise(chain):
            if not isinstance(element, dict):
                targets: list[tuple[Any, str]] = [(None, name) for name in self._group(element)]
            elif isinstance(before, dict):
                raise ValueError("two route maps stand in a row: put the node that routes between them")
            elif not element:
                raise ValueError("a route map is empty")
            else:
                targets = [(_route_key(route), name) for route, group in element.items() for name in self._group(group)]
            for source, (route, target) in itertools.product(sources, targets):
                self._link(source, target, route)
            sources = list(dict.fromkeys(name for _, name in targets))

    def _link(self, source: str, target: str, route: Any) -> None:
        if target == START.name:
            raise ValueError(f"an edge leads from {source} into START")
        if source == START.name and route is not None:
            raise ValueError("an edge out of START cannot have a route")
        if isinstance(route, list) and (not route or DEFAULT_ROUTE in route):
            raise ValueError("a list of routes may not be empty or hold DEFAULT_ROUTE: give that an edge of its own")
        routes = None if route is None else tuple(route) if isinstance(route, list) else (route,)
        for link in self.outgoing[source]:
            if link.target == target and (routes is None or link.routes is None or set(routes) & set(link.routes)):
                raise ValueError(f"the edge from {source} to {target} is given twice")
        self.outgoing[source].append(Link(source, target, routes))
        if source not in self.predecessors[target]:
            self.predecessors[target].append(source)

    def links(self) -> Iterable[Link]:
        return itertools.chain.from_iterable(self.outgoing.values())

    def reachable(self, name: str) -> set[str]:
        found: set[str] = set()
        frontier = [name]
        while frontier:
            fresh = {link.target for link in self.outgoing[frontier.pop()]} - found
            found |= fresh
            frontier += fresh
        return found

    def only_loops(self, name: str) -> bool:
        """Whether every edge out of it leads back to it, so that taking none is the way out."""
        return all(name in self.reachable(link.target) for link in self.outgoing[name])

    def _check(self) -> None:
        if START.name not in self.nodes:
            raise ValueError("no edge leaves START")
        if lost := self.nodes.keys() - self.reachable(START.name) - {START.name}:
            raise ValueError(f"{', '.join(sorted(lost))} is unreachable from START")
        try:
            always = {name: [link.target for link in out if link.routes is None] for name, out in self.outgoing.items()}
            graphlib.TopologicalSorter(always).prepare()
        except graphlib.CycleError as error:
            cycle = " -> ".join(reversed(error.args[1]))
            raise ValueError(f"the cycle {cycle} has no routed edge, so it could never end") from None
        for link in self.links():
            source, target = self.nodes[link.source], self.nodes[link.target]
            if source.parallel_worker or target.parallel_worker:
                continue
            gives, takes = source._output_type_(), target._edge_type_()
            if is_model(gives) and is_model(takes) and gives is not takes:
                raise ValueError(f"{source.name} gives {gives.__name__}, but {target.name} takes {takes.__name__}")

    def targets(self, source: str, route: Any) -> list[str]:
        emitted = route if isinstance(route, list) else [] if route is None else [route]
        links = self.outgoing[source]
        if not any(link.routes and any(one in link.routes for one in emitted) for link in links):
            emitted = [DEFAULT_ROUTE]
        fired = (link for link in links if link.routes is None or any(one in link.routes for one in emitted))
        return list(dict.fromkeys(link.target for link in fired))


def _route_key(route: Any) -> Any:
    if route is None or isinstance(route, tuple):
        raise ValueError(f"a route is text, an integer or a boolean, not {route!r}. Give each route a key of its own")
    return Event(route=route).route
