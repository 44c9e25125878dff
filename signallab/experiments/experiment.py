"""The experiment document, and how it is read from JSON."""

from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any

from msgspec import Struct, field

from signallab.documents import field_rules
from signallab.documents.attaching import without_contents
from signallab.documents.fields import Part, about
from signallab.documents.files import check_size, parse_json
from signallab.documents.messages import Name, Seed
from signallab.documents.nodes import Node, NodeId
from signallab.documents.reading import Reader, ignored_keys
from signallab.errors import LabError
from signallab.experiments.nodes import AnyNode, End, Start
from signallab.experiments.nodes.journeys import name_steps, with_steps
from signallab.problems import problem
from signallab.text import cut, nearest

VERSION = 9
#: The steps inside journeys count too.
MAX_NODES = 1024
MAX_EDGES = 8192
MAX_PARAMS = 64
#: A run's time-out, in seconds.
DEFAULT_TIMEOUT = 300
MAX_TIMEOUT = 86_400

ParamValue = Annotated[str, about(accept=field_rules.json_as_text, max_length=64 * 1024)]
ParamValues = Annotated[dict[str, ParamValue], about(max_length=MAX_PARAMS)]


# A named value that templates can read, and that a profile or a run can override.
class Param(Part):
    name: Name
    value: ParamValue = ""


# A named set of parameter values, such as those of a staging server.
class ParamProfile(Part):
    name: Annotated[str, about(min_length=1, max_length=200)]
    values: ParamValues = {}


# Leads from one output of a node to the node that runs next.
class Edge(Struct, frozen=True):
    source: NodeId = field(name="from")
    to: NodeId
    port: Annotated[str, about("an output of `from`; needless if it has only one")] = ""


class Experiment(Part, kw_only=True):
    """Without `edges` the nodes run in their order, and start and end are supplied."""

    version: Annotated[int, about(ge=1)] = VERSION
    name: Annotated[str, about(max_length=1000)] = ""
    params: Annotated[
        list[Param], about(accept=field_rules.named_values, max_length=MAX_PARAMS)
    ] = []
    profiles: Annotated[list[ParamProfile], about("sets of values", max_length=32)] = []
    profile: Annotated[str, about("the one in use")] | None = None
    seed: Seed | None = None
    cookies: Annotated[bool, about("keep cookies between requests")] = True
    nodes: list[AnyNode] = []
    edges: Annotated[list[Edge], about(max_length=MAX_EDGES)] = []

    @property
    def takes_any_param(self) -> bool:
        """Whether any override is allowed: a script run without a document declares no
        parameters."""
        return not self.params and any(getattr(node, "script", None) for node in self.nodes)

    def values(self, profile: str | None, overrides: dict[str, str]) -> dict[str, str]:
        """The parameters' values. An override wins over the profile, and that over the default."""
        values = {param.name: param.value for param in self.params}
        unknown = [name for name in overrides if name not in values]
        if unknown and not self.takes_any_param:
            raise LabError(
                [
                    problem(
                        "run.override_unknown",
                        name=name,
                        known=list(values),
                        **nearest(name, values),
                    )
                    for name in unknown
                ]
            )
        profiles = {each.name: each.values for each in self.profiles}
        if profile and profile not in profiles:
            raise LabError(
                "profile.unknown", name=profile, known=list(profiles), **nearest(profile, profiles)
            )
        chosen = profiles.get(profile or "", {})
        return values | {name: chosen[name] for name in chosen if name in values} | overrides


def read_experiment(
    document: Any,
    reader: Reader,
    profile: str | None = None,
    overrides: dict[str, str] | None = None,
) -> tuple[Experiment, bool]:
    """Read a document as far as possible. Also say whether every node's type and id are known.

    `profile` and `overrides` give the parameters for numbers that are written as templates.
    """
    check_size(without_contents(document, Experiment), "document")
    if isinstance(document, str):
        document = parse_json(document, "document")
    if not isinstance(document, dict):
        raise LabError("doc.not_object")
    experiment: Experiment = reader.read(document | {"nodes": None}, Experiment)
    if experiment.version > VERSION:
        raise LabError(
            "doc.version_unsupported", field="version", version=experiment.version, max=VERSION
        )
    if document.get("cookies") is None:
        experiment.cookies = experiment.version >= 8
    try:
        chosen = experiment.profile if profile is None else profile
        reader.params = experiment.values(chosen, overrides or {})
    except LabError:  # Validation reports the bad profile or override later.
        reader.params = experiment.values(None, {})
    listed = reader.read(document.get("nodes") or [], list[Any], at=("nodes",))
    if not 0 < len(listed) <= MAX_NODES:
        too_many = problem("doc.node_count", field="nodes", size=len(listed), max=MAX_NODES)
        reader.problems.append(too_many.at(**ignored_keys(reader.warnings)))
        return experiment, False
    nodes = [_read_node(node, at, reader) for at, node in enumerate(listed)]
    experiment.nodes = [node for node in nodes if node and node.id]
    complete = len(experiment.nodes) == len(nodes)
    size = sum(1 for _ in with_steps(experiment.nodes))
    if size > MAX_NODES:
        reader.problems.append(problem("doc.node_count", field="nodes", size=size, max=MAX_NODES))
        experiment.nodes = []
        return experiment, False
    name_steps(experiment.nodes)
    if document.get("edges") is None:
        _chain(experiment)
    sole_outputs = {node.id: node.outputs[0] for node in experiment.nodes if len(node.outputs) == 1}
    experiment.edges = [
        Edge(
            edge.source, edge.to, edge.port.strip().lower() or sole_outputs.get(edge.source, "next")
        )
        for edge in experiment.edges
    ]
    return experiment, complete


def _read_node(value: Any, position: int, reader: Reader) -> AnyNode | None:
    given = value.get("id") if isinstance(value, dict) else None
    name = cut(str(given)).strip() if isinstance(given, str | int) else ""
    if name and name.isprintable():
        node: AnyNode | None = reader.read(value, AnyNode, node=name)
    else:
        node = reader.read(value, AnyNode, at=("nodes", position))
    return node


def _chain(experiment: Experiment) -> None:
    """Wire a document without edges: its nodes in their order, between a start and an end."""
    nodes = experiment.nodes
    taken = {node.id for node in with_steps(nodes)}

    def unused_id(name: str) -> str:
        while name in taken:
            name += "_"
        return name

    if not any(isinstance(node, Start) for node in nodes):
        nodes.insert(0, Start(id=unused_id("start")))
    if not any(isinstance(node, End) for node in nodes):
        nodes.append(End(id=unused_id("end")))
    chain: list[Node] = list(nodes)
    experiment.edges = [
        Edge(node.id, following.id, node.outputs[0])
        for node, following in pairwise(chain)
        if node.outputs
    ]


def outline(document: Any) -> Experiment:
    """As much of a document as can be read. The engine reports what is wrong with it."""
    with suppress(LabError):
        return read_experiment(document, Reader())[0]
    return Experiment()
