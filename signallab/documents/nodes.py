"""What all nodes share, and the kinds of node that send, wait or read a response."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.loads import Load
from signallab.documents.messages import Expected, Name, Pattern, Pause, Status, Templated, Timeout
from signallab.problems import Problem, problem
from signallab.templating.matching import Mode, Op
from signallab.text import snake_case

#: In `Node.sets`, this means that the node runs code, which may set any variable.
ANY_VARIABLE = "*"

NodeId = Annotated[str, about(min_length=1, max_length=200)]
Host = Annotated[str, about(scope="run", rule=field_rules.host, min_length=1)]


class Retry(Part):
    """Tries a failed step again. No pause exceeds 60 s."""

    attempts: Annotated[int, about(ge=1, le=10)] = 3
    delay_ms: Pause = 500
    backoff: Literal["fixed", "exponential"] = "fixed"
    statuses: Annotated[list[Status], about("HTTP answers to try again", max_length=500)] = []

    def pause_ms(self, attempt: int) -> int:
        """How long to wait after this attempt, counted from 1, has failed."""
        factor: int = 2 ** (attempt - 1) if self.backoff == "exponential" else 1
        return min(self.delay_ms * factor, 60_000)


class Repeat(Part):
    """Sends again and again; each send renders afresh and has its own retries."""

    until: Literal["count", "duration"] = "count"
    count: Annotated[int, about(ge=2, le=300_000)] = 10
    duration_ms: Annotated[int, about(ge=1, le=300_000)] = 10_000
    interval_ms: Annotated[int, about(ge=10, le=60_000)] = 1000
    rate_hz: Annotated[float, about("instead of interval_ms", ge=0.01, le=1000)] | None = None
    jitter_ms: Pause = 0

    @property
    def period_ms(self) -> float:
        """The time from one send to the next."""
        return 1000 / self.rate_hz if self.rate_hz else self.interval_ms

    @property
    def planned_ms(self) -> int:
        """The time from the first send to the last."""
        if self.until == "duration":
            return self.duration_ms
        return round((self.count - 1) * self.period_ms)


def _with_until(repeat: Any) -> Any:
    """A rate and a duration, without a count, mean sending for that long."""
    given = set(repeat) if isinstance(repeat, dict) else set()
    if {"rate_hz", "duration_ms"} <= given and not {"count", "until"} & given:
        return repeat | {"until": "duration"}
    return repeat


# A test of a templated value against an expected one, with an operator such as `eq`.
class Comparison(Part):
    value: Templated
    op: Op = "eq"
    expected: Expected = ""


class Node(Part, kw_only=True, tag_field="type", tag=snake_case):
    """A subclass that has an `example` of its own is a type of node."""

    #: Whether it may be one of a document's nodes, and whether it may be a journey's step.
    in_graph: ClassVar[bool] = True
    in_journey: ClassVar[bool] = False
    templated = True
    outputs: ClassVar[tuple[str, ...]] = ("next",)
    optional_outputs: ClassVar[tuple[str, ...]] = ()
    example: ClassVar[dict[str, Any]] = {}
    #: Whether the step gets the node with its templates unfilled, and fills in each when needed.
    renders_itself: ClassVar[bool] = False
    #: The numeric fields whose template is filled in as the step runs, so that it may read
    #: variables. Every other number is fixed when the document is read, from parameters alone.
    varying_numbers: ClassVar[tuple[str, ...]] = ()
    #: How many seconds the node may need to close its sessions, after the end or a stop.
    closing_s: ClassVar[float] = 0
    refused = {name: f"node.{name}_unsupported" for name in ("retry", "repeat", "load")}

    id: NodeId
    x: float | None = None
    y: float | None = None
    on_failure: Literal["continue"] | None = None
    #: The templates of `varying_numbers`, by field. The reader fills this in; users cannot.
    number_templates: dict[str, str] = {}

    @property
    def type(self) -> str:
        """The node's `type` key, such as `wait_udp`."""
        return str(self.__struct_config__.tag)

    @property
    def gives_response(self) -> bool:
        """Whether it leaves an answer for the checks and extracts after it."""
        return self.type == "http" and getattr(self, "load", None) is None

    def sets(self, port: str) -> tuple[str, ...]:
        """The variables that are set when the node is left by this output."""
        return ()


class Retried(Node, kw_only=True):
    """The base of nodes that can be tried again after a failure."""

    retry: Retry | None = None


class Send(Retried, kw_only=True):
    """The base of nodes that send to a target: once, repeatedly or as a load."""

    in_journey = True
    varying_numbers = ("port",)
    #: The URL schemes for which `from_url` makes this node.
    schemes: ClassVar[tuple[str, ...]] = ()

    repeat: Annotated[Repeat, about(accept=_with_until)] | None = None
    load: Load | None = None

    def faults(self) -> Iterator[Problem]:
        if self.load and (self.retry or self.repeat):
            yield problem("node.load_alone", field="load")

    @classmethod
    def from_url(cls, url: str, body: Any, given: dict[str, Any]) -> list[dict[str, Any]]:
        """The raw nodes that send `body` to a URL, this one last. `given` has further fields."""
        raise NotImplementedError

    def shown_target(self) -> str:
        """Where the node sends to, as a load's result shows it."""
        raise NotImplementedError


class Wait(Retried, kw_only=True):
    """The base of nodes that wait for a matching message, and keep it in a variable."""

    outputs = ("matched",)
    optional_outputs = ("timeout",)

    timeout_ms: Timeout = 2000
    variable: Name = "reply"
    since: Annotated[
        Literal["action", "start"],
        about("start: the run's oldest untaken message, so that a loop takes each in order"),
    ] = "action"

    def sets(self, port: str) -> tuple[str, ...]:
        return (self.variable,) if port == "matched" else ()


class PayloadWait(Wait, kw_only=True):
    """The base of waits that match a message by its text or bytes."""

    mode: Mode = "any"
    pattern: Pattern = ""


class ResponseReader(Node):
    """Reads its branch's latest HTTP response."""

    in_journey = True
