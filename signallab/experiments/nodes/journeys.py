"""Journeys: what one user does, as steps that nest."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from signallab.command_types import MAX_TEARDOWN_S
from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.loads import Load
from signallab.documents.messages import LongPause, Name
from signallab.documents.nodes import ANY_VARIABLE, Comparison, Node
from signallab.documents.tables.declared import Table
from signallab.experiments.nodes.code import RequestDefaults
from signallab.experiments.nodes.registry import node_types, union
from signallab.problems import Path, Problem, problem
from signallab.scripts.files import Code

MAX_STEPS = 1024
MAX_ROUNDS = 100_000
MAX_TABLES = 16

#: The id of a step that was written without one, until `name_steps` has given it its own.
_UNNAMED = "\0"


def _with_id(step: Any) -> Any:
    if isinstance(step, dict) and step.get("id") in (None, ""):
        return step | {"id": _UNNAMED}
    return step


Steps = Annotated[
    list[Annotated["AnyStep", about(accept=_with_id)]],
    about(shown="a list of steps, see journey", nests=True, max_length=MAX_STEPS),
]


class Option(Part, kw_only=True):
    """One way through a `choose`. Without steps, the user does nothing."""

    weight: Annotated[float, about(ge=0, le=1e9)] = 1
    steps: Steps = []


class Choose(Node, kw_only=True):
    """In a journey: takes one option, by weight, from the seed."""

    in_graph = False
    in_journey = True
    example = {"options": [{"weight": 1, "steps": [{"type": "delay", "ms": 100}]}, {"weight": 3}]}

    options: Annotated[list[Option], about(min_length=1, max_length=256)]

    def faults(self) -> Iterator[Problem]:
        if not any(option.weight for option in self.options):
            yield problem("journey.no_weight", field="options")


class Group(Node, kw_only=True):
    """In a journey: runs its steps if `when` holds; once, `times`, `until` or for `each`.
    With an id it is timed under load, and takes thresholds by `step`."""

    in_graph = False
    in_journey = True
    renders_itself = True
    varying_numbers = ("times",)
    example = {"times": 3, "steps": [{"type": "delay", "ms": 100}]}

    steps: Annotated[Steps, about(min_length=1)]
    when: Comparison | None = None
    times: Annotated[int, about(ge=0, le=MAX_ROUNDS)] | None = None
    until: Annotated[Comparison, about("tested after each round")] | None = None
    max: Annotated[int, about("rounds, then `until` fails", ge=1, le=MAX_ROUNDS)] | None = None
    each: Annotated[str, about("a list", scope="run", accept=field_rules.json_as_text)] | None = (
        None
    )
    variable: Annotated[Name, about("holds each item")] = "item"
    parallel: Annotated[
        int, about("this many steps at once, each with its checks; rounds too", ge=1, le=100)
    ] = 1

    with_delays: Annotated[bool, about("false: its time leaves out its delay steps")] = True

    @property
    def may_skip(self) -> bool:
        """Whether its steps might not run at all."""
        no_rounds = self.times == 0 or bool(self.number_templates) or self.each is not None
        return self.when is not None or no_rounds

    def sets(self, port: str) -> tuple[str, ...]:
        return () if self.each is None else (self.variable,)

    def faults(self) -> Iterator[Problem]:
        given = [key for key in ("times", "until", "each") if getattr(self, key) is not None]
        if len(given) > 1:
            yield problem("journey.one_repetition", field=given[1])
        elif (self.until is None) != (self.max is None):
            yield problem("journey.until_and_max", field="max")


class Journey(Node, kw_only=True):
    """What a user does: `setup` once, then `steps` in each pass. Without `load`, one user makes
    one pass. A user has its own variables, cookies and connections. A step's id is optional.
    An http step must answer 2xx, unless an assert_status follows it. A failed step ends the pass;
    with "on_failure": "continue" it still counts as failed, but the next step follows."""

    renders_itself = True
    example = {
        "data": {"account": {"rows": [{"name": "ann"}, {"name": "bob"}]}},
        "steps": [
            {"type": "http", "request": {"url": "http://127.0.0.1:8080/users/{{account.name}}"}},
            {"type": "delay", "ms": 100, "jitter_ms": 200},
        ],
    }

    data: Annotated[dict[str, Table], about("tables by name", max_length=MAX_TABLES)] = {}
    setup: Steps = []
    steps: Steps = []
    script: Annotated[Code, about("instead of steps: FILE.py, see recipes.script")] | None = None
    request: (
        Annotated[RequestDefaults, about(shown="for code: an http request's tls, headers, auth…")]
        | None
    ) = None
    teardown: Annotated[Steps, about("ends each setup's session, also when stopped")] = []
    teardown_ms: Annotated[
        int, about("for all users' teardown at the end", ge=100, le=MAX_TEARDOWN_S * 1000)
    ] = 10_000
    on_failure: Annotated[
        Literal["setup"] | None, about("after a failed pass, log in or connect again")
    ] = None  # type: ignore[assignment]
    pace_ms: Annotated[LongPause, about("from the start of a user's pass to its next")] = 0
    load: Load | None = None

    @property
    def teardown_s(self) -> float:
        """How many seconds the teardown may take after the end or a stop."""
        return self.teardown_ms / 1000 if self.teardown else 0

    def faults(self) -> Iterator[Problem]:
        if self.script and self.steps:
            yield problem("command.one_of", field="script", names=["steps", "script"])
        elif not (self.script or self.steps):
            yield problem("node.required", field="steps")
        elif self.request and not runs_code(self):
            yield problem("script.only_for_code", field="request")
        if self.pace_ms and self.load and not self.load.profile.is_closed:
            yield problem("journey.pace_with_rate", field="pace_ms")


def step_lists(node: Node) -> list[tuple[Path, Sequence[Node]]]:
    """The lists of steps directly inside a node, each with its path."""
    match node:
        case Journey():
            return [((key,), getattr(node, key)) for key in ("setup", "steps", "teardown")]
        case Group():
            return [(("steps",), node.steps)]
        case Choose():
            return [(("options", at, "steps"), each.steps) for at, each in enumerate(node.options)]
    return []


def nested_steps(node: Node, at: Path = ()) -> Iterator[tuple[Path, Node]]:
    """Every step inside a node, at any depth and in the order written, with its path."""
    for way, steps in step_lists(node):
        for position, step in enumerate(steps):
            if isinstance(step, Node):  # A step whose type could not be read is None.
                path = (*at, *way, position)
                yield path, step
                yield from nested_steps(step, path)


def with_steps(nodes: Iterable[Node]) -> Iterator[Node]:
    """Each node, followed by the steps inside it."""
    for node in nodes:
        yield node
        yield from (step for _, step in nested_steps(node))


def ending_s(node: Node) -> float:
    """How long a node may need after its end or a stop: for its teardown, and then to close."""
    teardown_s = node.teardown_s if isinstance(node, Journey) else 0
    return teardown_s + max(each.closing_s for each in with_steps([node]))


def variables_of(journey: Journey) -> set[str]:
    """The variables that each user has for itself: the tables, and what any step sets."""
    names = (step.sets(port) for _, step in nested_steps(journey) for port in step.outputs)
    return set(journey.data).union(*names)


def runs_code(node: Node) -> bool:
    """Whether the node is a journey with Python, whose steps and metrics show only as it runs."""
    return isinstance(node, Journey) and bool(node.script or ANY_VARIABLE in variables_of(node))


def name_steps(nodes: Sequence[Node]) -> None:
    """Give each step without an id one such as `shop.http2`: journey, type and a count."""
    taken = {node.id for node in with_steps(nodes)}
    for journey in nodes:
        counts: Counter[str] = Counter()
        for _, step in nested_steps(journey):
            while step.id == _UNNAMED:
                counts[step.type] += 1
                name = f"{journey.id}.{step.type}{counts[step.type]}"
                if name not in taken:
                    step.id = name
                    taken.add(name)


def has_own_id(step: Node, journey: Node) -> bool:
    """Whether the user wrote the step's id, rather than `name_steps`."""
    return not re.fullmatch(re.escape(f"{journey.id}.{step.type}") + "[0-9]+", step.id)


# These come last, because a journey is a node and holds nodes.
if TYPE_CHECKING:
    AnyNode = Node
    AnyStep = Node
else:
    AnyNode = union(kind for kind in node_types() if kind.in_graph)
    AnyStep = union(kind for kind in node_types() if kind.in_journey)
