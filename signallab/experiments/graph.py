"""The wiring of an experiment: edges, outputs, reachability, cycles and loop bodies."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from signallab.documents.nodes import Node
from signallab.experiments.experiment import Edge, Experiment
from signallab.experiments.nodes import End, Fork, Join, Loop, Start
from signallab.experiments.nodes.journeys import with_steps
from signallab.problems import Path, Problem, problem
from signallab.text import nearest

#: Looking for a near name reads every id, so it is done for the first few mistakes only.
_MAX_HINTS = 10


class Graph:
    """An experiment's nodes and edges, with the `problems` of their wiring.

    `order` has each node after all that lead to it. It is empty if the wiring has problems.
    """

    def __init__(self, experiment: Experiment) -> None:
        self.nodes: dict[str, Node] = {node.id: node for node in experiment.nodes}
        self.outgoing: dict[str, list[Edge]] = defaultdict(list)
        self.incoming: dict[str, list[Edge]] = defaultdict(list)
        #: The edges by which a loop's body leads back to it.
        self.returns: set[Edge] = set()
        self.order: list[Node] = []
        self.problems = [*self._check_nodes(experiment), *self._connect(experiment.edges)]
        sound = not self.problems
        self.problems += self._check_outputs()
        if sound:
            self.problems += [*self._check_reach(), *self._check_loops()]
            self.problems += self._sort()

    def _check_nodes(self, experiment: Experiment) -> Iterator[Problem]:
        for node_id, count in Counter(node.id for node in with_steps(experiment.nodes)).items():
            if count > 1:
                yield problem("doc.node_id_duplicate", node=node_id, field="id")
        kinds = Counter(map(type, experiment.nodes))
        if kinds[Start] != 1 or kinds[End] != 1:
            yield problem(
                "doc.start_end_count", field="nodes", starts=kinds[Start], ends=kinds[End]
            )

    def _connect(self, edges: list[Edge]) -> Iterator[Problem]:
        seen: set[Edge] = set()
        hints = 0
        for position, edge in enumerate(edges):
            ends = {"from": edge.source, "to": edge.to}
            unknown = [key for key, node_id in ends.items() if node_id not in self.nodes]
            if unknown:
                hints += 1
                name = ends[unknown[0]]
                near = nearest(name, self.nodes) if hints <= _MAX_HINTS else {}
                path: Path = ("edges", position, unknown[0])
                yield problem("doc.connection_invalid", field=path, name=name, **near)
            elif edge in seen:
                path = ("edges", position)
                yield problem("doc.connection_duplicate", node=edge.source, field=path, to=edge.to)
            else:
                seen.add(edge)
                self.outgoing[edge.source].append(edge)
                self.incoming[edge.to].append(edge)

    def _check_outputs(self) -> Iterator[Problem]:
        for node in self.nodes.values():
            wired = dict.fromkeys(edge.port for edge in self.outgoing[node.id])
            known = [*node.outputs, *node.optional_outputs]
            for port in wired:
                if port not in known:
                    yield problem("graph.port_unexpected", node=node.id, port=port, outputs=known)
            missing = [port for port in node.outputs if port not in wired]
            if missing:
                yield problem("graph.outputs_required", node=node.id, outputs=missing)
            if isinstance(node, Start) and self.incoming[node.id]:
                yield problem("graph.start_input", node=node.id)

    def _check_reach(self) -> Iterator[Problem]:
        starts = [node.id for node in self.nodes.values() if isinstance(node, Start)]
        reached = self._reach(starts)
        for node_id in self.nodes:
            if node_id not in reached:
                yield problem("graph.unreachable", node=node_id)

    def _reach(self, sources: list[str]) -> set[str]:
        reached, frontier = set(sources), list(sources)
        while frontier:
            for edge in self.outgoing[frontier.pop()]:
                if edge.to not in reached:
                    reached.add(edge.to)
                    frontier.append(edge.to)
        return reached

    def _check_loops(self) -> Iterator[Problem]:
        claimed: set[str] = set()
        for node in self.nodes.values():
            found = self._check_body(node, claimed) if isinstance(node, Loop) else None
            if found:
                yield found

    def _check_body(self, loop: Loop, claimed: set[str]) -> Problem | None:
        """The first problem of a loop's body. `claimed` has the nodes of the bodies so far."""
        entries = [edge for edge in self.outgoing[loop.id] if edge.port == "body"]
        body: dict[str, Node] = {}
        returns, frontier = [], list(entries)
        blocked: list[Node] = []
        while frontier:
            edge = frontier.pop()
            node = self.nodes[edge.to]
            if node is loop:
                returns.append(edge)
            elif isinstance(node, Start | End | Fork | Join | Loop) or node.id in claimed:
                blocked.append(node)
            elif node.id not in body:
                body[node.id] = node
                frontier += self.outgoing[node.id]
        claimed.update(body)
        self.returns.update(returns)
        if not entries:
            return None
        for node in blocked:
            if isinstance(node, Start | Fork | Join | Loop):
                # Count these edges as returns to the loop, so that they are not reported as a cycle
                # too.
                self.returns.update(self.incoming[loop.id][1:])
                return problem("loop.body_unsupported", node=node.id, loop=loop.id, type=node.type)
        if not returns or not body:
            return problem("loop.no_return", node=loop.id)
        if blocked:
            return problem("loop.body_leaves", node=loop.id, to=blocked[0].id)
        for node_id in (loop.id, *body):
            edges = entries if node_id == loop.id else self.outgoing[node_id]
            if len({edge.port for edge in edges}) < len(edges):
                return problem("loop.body_parallel", node=node_id, loop=loop.id)
        for node_id in body:
            for edge in self.incoming[node_id]:
                if edge.source not in body and edge not in entries:
                    return problem(
                        "loop.body_entered", node=node_id, loop=loop.id, source=edge.source
                    )
        return None

    def _sort(self) -> list[Problem]:
        """Set `order`, or report a cycle. A loop's exits follow its whole body, since they see what
        the body set.
        """
        before: dict[str, list[str]] = {node_id: [] for node_id in self.nodes}
        last_of_body: dict[str, list[str]] = defaultdict(list)
        for node_id in self.nodes:
            for edge in self.incoming[node_id]:
                (last_of_body if edge in self.returns else before)[node_id].append(edge.source)
        try:
            TopologicalSorter(before).prepare()
        except CycleError as error:
            cycle = error.args[1]
            return [problem("graph.cycle", node=cycle[0], nodes=cycle[:20])]
        if not self.problems:
            for loop_id, last in last_of_body.items():
                for exit_id in {edge.to for edge in self.outgoing[loop_id] if edge.port != "body"}:
                    before[exit_id] += last
            self.order = [self.nodes[each] for each in TopologicalSorter(before).static_order()]
        return []
