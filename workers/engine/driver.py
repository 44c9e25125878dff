"""What a protocol adds to the engine: where a node's requests go, their bytes, and what is ok."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any, Literal, cast

from signallab.credentials import Found, find_credentials
from signallab.documents.fields import Text, rewritten
from signallab.documents.nodes import Node, Send
from signallab.documents.rendering import filler, planned, varying_texts
from signallab.load.evidence import MAX_SAMPLE_BYTES
from signallab.problems import Problem, problem
from signallab.templating import Scope
from signallab.text import CUT
from workers.engine.answers import Answer, BodySink, RawHeaders
from workers.engine.context import Context
from workers.engine.endpoints import Endpoint
from workers.engine.logins import Login, LoginWatcher
from workers.engine.outcomes import OK, SENT, UNEXPECTED, name_of
from workers.engine.user import Outgoing, Tracer, User

#: How steps share a connection: they take turns, use it at the same time, or each reopen it.
Sharing = Literal["in_turn", "together", "anew"]


class Driver:
    """Serves one node, whether it runs once or under load. A protocol supplies `prepare`,
    `endpoint_for`, `message` and `report`. The rest suits a request with one answer."""

    #: The node's fields that `endpoint_for` reads.
    endpoint_fields = cast(tuple[str, ...], ())
    #: After an action, later waits see only what has arrived since its request. A wait is given up
    #: when the run fails elsewhere. A step can be both.
    is_action, is_wait = True, False
    #: How it uses a connection that a run's parallel branches share, if it does.
    sharing = cast("Sharing | None", None)

    def __init__(self, node: Any, context: Context) -> None:
        self.context = context
        self.observer = context.observer
        self.is_plain_load = context.is_plain_load
        #: The texts of the node that differ from one request to the next.
        self.varying: list[Text] = []
        #: Both have all other texts filled in. `planned` has a `Field` for each varying text.
        self.node = self.planned = node
        if context.has_templates:
            scope = context.scope(node_id=node.id)
            self.varying = varying = varying_texts(node, context.varies)
            self.planned = planned(node, scope, context.varies)
            self.node = rewritten(
                node, lambda text: str(text.value) if text in varying else text.filled_in(scope)
            )
        self.render: Callable[[Scope], Any] = filler(self.planned)
        #: The request, if it is always the same. `build` is then never called.
        self.fixed: Outgoing | None = None
        #: Where every request goes, if that is known. A load connects there before its start.
        self.endpoint: Endpoint | None = None
        self.timeout_s = 10.0
        #: The outcomes that count as ok.
        self.ok = frozenset((OK, SENT))
        #: False if its messages await no answer, and so have no latency.
        self.is_timed = True
        #: Whether messages may come that nobody asked for. A load then listens on after its end.
        self.may_get_extras = False
        #: Whether a later step reads its answers' bodies.
        self.keeps_bodies = context.plan is None
        self.expect = context.plan.load.expect if context.plan else None
        self.contains = b""
        if self.expect and isinstance(node, Send):
            self.contains = self.expect.contains.encode()

    def ready(self) -> None:
        """Prepare, and make the request now if it is always the same."""
        self.prepare()
        if not any(text.path[0] in self.endpoint_fields for text in self.varying):
            self.endpoint = self.endpoint_for(self.node)
        if not (self.varying or self.depends_on_user()):
            self.fixed = self.outgoing(self.node)

    def prepare(self) -> None:
        """Set `timeout_s`, and whatever else differs from the usual."""
        raise NotImplementedError

    def endpoint_for(self, node: Any) -> Endpoint:
        """Where the rendered node's request goes."""
        raise NotImplementedError

    def message(self, node: Any) -> Any:
        """What the endpoint's channels send for the rendered node."""
        raise NotImplementedError

    def outgoing(self, node: Any) -> Outgoing:
        return Outgoing(self.endpoint or self.endpoint_for(node), self.message(node), node)

    def depends_on_user(self) -> bool:
        """Whether `build` is needed even though no text of the node varies."""
        return False

    def connects_early(self) -> bool:
        """Whether users may connect to `endpoint` before the load starts."""
        return True

    def leave_status_to_checks(self) -> None:
        """Later steps decide which statuses of an answer are right."""

    def login(self, watcher: LoginWatcher) -> Login | None:
        """For a node that must make other requests before its own."""
        return None

    def build(self, user: User) -> Outgoing:
        """A user's next request. This is a hot path, and may raise LabError."""
        return self.outgoing(self.render(user.scope))

    def follow(self, user: User, request: Outgoing, answer: Answer) -> Outgoing | None:
        """The request that must follow this answer, if any. It may raise LabError."""
        return None

    def body_sink(self, user: User, answer: Answer) -> BodySink:
        """What takes the answer's body, for a channel that asks."""
        return BodySink(MAX_SAMPLE_BYTES + 1)

    def accepts(self, answer: Answer) -> bool:
        """Whether an answer with an ok outcome is as `expect` wants it. It may change `outcome`."""
        if self.contains and answer.outcome == OK and self.contains not in answer.body:
            answer.outcome = UNEXPECTED
        return answer.outcome != UNEXPECTED

    def keep(self, user: User, request: Outgoing, answer: Answer) -> None:
        """Put what the node keeps of an accepted answer into the user's variables."""

    def report(self, tracer: Tracer, request: Outgoing, answer: Answer) -> None:
        """Say how a step that runs once has passed."""
        raise NotImplementedError

    def problem(self, request: Outgoing, answer: Answer) -> Problem:
        """Why a step that runs once has failed."""
        endpoint = request.endpoint
        cause = problem(f"transport.{name_of(answer.outcome)}", target=endpoint.target)
        return (answer.error or cause).at(field=endpoint.field)

    def request_line(self, request: Outgoing) -> str:
        """A short text by which a reader recognises the request."""
        data = getattr(request.message, "data", request.message)
        return data[:256].decode(errors="replace") if isinstance(data, bytes) else ""

    def trace_id(self, request: Outgoing) -> str | None:
        """The id in its `traceparent`, for a protocol that has such a header."""
        return None

    def traced_request(self, request: Outgoing) -> tuple[str, RawHeaders, bytes]:
        """Its first line, its headers and its body, as a run's trace shows them."""
        data = getattr(request.message, "data", request.message)
        body = data if data and isinstance(data, bytes) else self.request_line(request).encode()
        return f"{self.node.type} {request.endpoint.target}", [], body

    def status_line(self, answer: Answer, status: str) -> str:
        """The first line of an answer there."""
        return status

    def sent_credentials(self, request: Outgoing) -> list[Found]:
        """What a kept sample's answer may echo, such as a signature that a template worked out."""
        data = getattr(request.message, "data", request.message)
        text = data[:MAX_SAMPLE_BYTES].decode(errors="replace") if isinstance(data, bytes) else ""
        return find_credentials(text)

    def sample_body(self, answer: Answer) -> str:
        text = answer.body[:MAX_SAMPLE_BYTES].decode(errors="replace")
        return text + CUT * (len(answer.body) > MAX_SAMPLE_BYTES)

    def batcher(self) -> "Batcher | None":
        """For a load of this node alone whose messages await no answer: what sends them."""
        return None

    def build_message(self, user: User) -> Any:
        """The next message for the batcher. It is a hot path."""
        return self.build(user).message

    def finish(self) -> None:
        """Called before the shard's last snapshot, to give the observer any remaining counts."""


class Batcher:
    """Sends messages that await no answer, many at a time and without users."""

    async def open(self, connections: int) -> None:
        raise NotImplementedError

    def has_room(self) -> bool:
        return True

    def send(self, messages: list[Any]) -> list[int]:
        """Give the outcome of each: `SENT`, or that of its failure."""
        raise NotImplementedError

    async def drain(self) -> None:
        """Wait until all that was sent has left."""

    def close(self) -> None:
        raise NotImplementedError


def driver_class(node: Node) -> Callable[[Any, Context], Driver] | None:
    """It is in `DRIVERS` of `workers/protocols/<name>/driver.py`, where the node's type or a word
    of it is the name. That is imported only now, since some protocols' libraries are slow to load.
    """
    for name in (node.type, *node.type.split("_")):
        if importlib.util.find_spec(f"workers.protocols.{name}"):
            drivers = importlib.import_module(f"workers.protocols.{name}.driver").DRIVERS
            found: Callable[[Any, Context], Driver] | None = drivers.get(node.type)
            return found
    return None
