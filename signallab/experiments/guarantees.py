"""What each node can count on when it runs: variables, a response, open WebSockets.

Sets of facts are the bits of an integer, which keeps the pass over a large graph fast.
"""

from itertools import chain
from typing import NamedTuple

from signallab.documents.nodes import Node
from signallab.experiments.experiment import Edge
from signallab.experiments.graph import Graph
from signallab.experiments.nodes import Join, Loop
from signallab.protocols.http.nodes import Http
from signallab.protocols.ws.nodes import WsConnect

RESPONSE = ("response", "")
Fact = tuple[str, str]


class Known(NamedTuple):
    """The facts that hold on every path to a node, and those that hold on some."""

    always: int
    sometimes: int


class Guarantees:
    """Says which facts hold when a node runs.

    If the wiring is broken, every fact counts as known, so that one mistake is reported once.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._bits: dict[Fact, int] = {}
        self._before: dict[str, Known] = {}
        names = (node.sets(port) for node in graph.nodes.values() for port in node.outputs)
        self.variables = tuple(dict.fromkeys(chain.from_iterable(names)))
        everything = 0
        for node in graph.nodes.values():
            for port in node.outputs:
                everything |= self._provided(node, port)
        self._anything = Known(everything, everything)
        self._after_pass: dict[str, Known] = {}
        for node in graph.order:
            edges = [edge for edge in graph.incoming[node.id] if edge not in graph.returns]
            self._before[node.id] = self._meet(edges, every_edge_runs=isinstance(node, Join))

    def always(self, node: Node, fact: Fact) -> bool:
        """Whether the fact holds on every path to the node."""
        return bool(self._seen_by(node).always & self._bits.get(fact, 0))

    def sometimes(self, node: Node, fact: Fact) -> bool:
        """Whether the fact holds on at least one path to the node."""
        return bool(self._seen_by(node).sometimes & self._bits.get(fact, 0))

    def _seen_by(self, node: Node) -> Known:
        if not self._graph.order:
            return self._anything
        return self._passed(node) if isinstance(node, Loop) else self._before[node.id]

    def _passed(self, loop: Loop) -> Known:
        """What is known after a pass of the loop's body, which is when its condition is read."""
        if loop.id not in self._after_pass:
            edges = [edge for edge in self._graph.incoming[loop.id] if edge in self._graph.returns]
            self._after_pass[loop.id] = self._meet(edges, every_edge_runs=False)
        return self._after_pass[loop.id]

    def _meet(self, edges: list[Edge], *, every_edge_runs: bool) -> Known:
        """What is known where these edges come together."""
        always, sometimes = (0 if every_edge_runs or not edges else -1), 0
        for edge in edges:
            source = self._graph.nodes[edge.source]
            leaves_loop = isinstance(source, Loop) and edge.port != "body"
            known = self._seen_by(source) if leaves_loop else self._before[source.id]
            provided = self._provided(source, edge.port)
            along = known.always | provided
            if isinstance(source, Http) and source.load:  # A load leaves no response to check.
                along &= ~self._bits.get(RESPONSE, 0)
            always = always | along if every_edge_runs else always & along
            sometimes |= known.sometimes | provided
        return Known(always, sometimes)

    def _provided(self, node: Node, port: str) -> int:
        facts = facts_from(node, port)
        return sum(self._bits.setdefault(fact, 1 << len(self._bits)) for fact in facts)


def facts_from(node: Node, port: str) -> list[Fact]:
    """What becomes known when a node is left by this output."""
    facts = [("variable", name) for name in node.sets(port)]
    if isinstance(node, WsConnect):
        facts.append(("connection", node.id))
    if node.gives_response:
        facts.append(RESPONSE)
    return facts
