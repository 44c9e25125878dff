"""What a protocol adds to a load: where a node's requests go, their bytes, and what is ok."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct, msgpack

from signallab.documents.fields import Text, rewritten
from signallab.documents.nodes import Node, Send
from signallab.documents.rendering import renderer, varying_texts
from signallab.documents.tls import Tls
from signallab.load.evidence import MAX_SAMPLE_BYTES
from signallab.network.addresses import Address
from signallab.problems import Path
from signallab.templating import Scope
from signallab.text import CUT
from workers.checks import Response
from workers.load.answers import OK, SENT, UNEXPECTED, Answer, BodySink
from workers.load.channel import Channel
from workers.load.resources import check_source
from workers.load.setting import Setting
from workers.load.user import User
from workers.protocols.network import Route, find_route

N = TypeVar("N", bound=Node)


class Endpoint:
    """A place that users connect to. Get one with `Setting.shared`, so that steps share it."""

    #: The node's field that names it, for errors.
    field: ClassVar[Path] = ()

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.recorder = setting.recorder

    async def prepare(self) -> None:
        """Resolve within the fence, sending nothing. Only for endpoints known at the start."""

    async def connect(self, user: User) -> Channel:
        """A channel for this user. Raises OSError or LabError."""
        raise NotImplementedError

    async def settle(self) -> None:
        """Called once the first connections are open, before the load starts."""


class StreamEndpoint(Endpoint):
    """A server that is reached over TCP, with TLS if it is `secure`."""

    def __init__(
        self,
        setting: Setting,
        address: Address,
        *,
        secure: bool = False,
        tls: Tls | None = None,
        alpn: tuple[str, ...] = (),
        connect_to: str = "",
    ) -> None:
        super().__init__(setting)
        self.address = address
        self._how: dict[str, Any] = {"tls": tls, "alpn": alpn, "connect_to": connect_to}
        self._secure = secure
        self._route: Route | None = None

    async def prepare(self) -> None:
        await self.route()

    async def route(self) -> Route:
        if self._route is None:
            options = self.setting.options
            route = await find_route(
                self.address, options, secure=self._secure, load=True, **self._how
            )
            route.addresses = check_source(route.addresses)
            self._route = self._route or route
        return self._route


def packed(options: Struct | None) -> bytes:
    """Options such as `tls` in a form that can be an argument of `Setting.shared`."""
    return msgpack.encode(options)


def unpacked_tls(tls: bytes) -> Tls | None:
    """The TLS options that `packed` was given."""
    options: Tls | None = msgpack.decode(tls, type=Tls | None)
    return options


class Outgoing(Struct, gc=False):
    """One request: where it goes, what its channel sends, and what its driver needs later."""

    endpoint: Endpoint
    message: Any
    source: Any = None


class Driver(Generic[N]):
    """Serves one node. A protocol supplies `prepare`, `endpoint_for` and `message`. The rest has
    defaults that suit a request with one answer."""

    #: The node's fields that `endpoint_for` reads.
    endpoint_fields: ClassVar[tuple[str, ...]] = ()
    #: Outcomes that count as ok, and of all outcomes those that `follow` must see.
    ok: frozenset[int] = frozenset((OK, SENT))
    followed: frozenset[int] = frozenset()
    #: Whether messages may come that nobody asked for. The load then listens on after its end.
    may_get_extras = False

    def __init__(self, node: N, setting: Setting) -> None:
        self.setting = setting
        self.recorder = setting.recorder
        self.plan = plan = setting.plan
        #: The texts of the node that differ from one request to the next.
        self.varying: list[Text] = []
        #: The node with all its other texts filled in.
        self.node = node
        self.render: Callable[[Scope], N] = lambda _: node
        if plan.is_journey or plan.load.vary:
            scope = setting.scope(node_id=node.id)
            self.varying = varying_texts(node, setting.varies)
            self.render = renderer(node, scope, setting.varies)
            self.node = rewritten(
                node, lambda text: text.value if text in self.varying else text.filled_in(scope)
            )
        #: The request, if it is always the same. `build` is then never called.
        self.fixed: Outgoing | None = None
        #: Where every request goes, if that is known. Users connect there before the start.
        self.endpoint: Endpoint | None = None
        self.timeout_s = 10.0
        #: False if its messages await no answer, and so have no latency.
        self.is_timed = True
        #: Whether `accepts` and `keep` have anything to do.
        self.reads_answers = False
        #: Whether a later step reads its answers' bodies.
        self.keeps_bodies = False
        expect = plan.load.expect
        self.contains = expect.contains.encode() if expect and isinstance(node, Send) else b""

    def ready(self) -> None:
        """Prepare, and make the request now if it is always the same."""
        self.prepare()
        self.reads_answers |= bool(self.contains) and self.is_timed
        if not any(text.path[0] in self.endpoint_fields for text in self.varying):
            self.endpoint = self.endpoint_for(self.node)
        if not (self.varying or self.depends_on_user()):
            self.fixed = self.outgoing(self.node)

    def prepare(self) -> None:
        """Set `timeout_s`, and whatever else differs from the usual."""
        raise NotImplementedError

    def endpoint_for(self, node: N) -> Endpoint:
        """Where the rendered node's request goes."""
        raise NotImplementedError

    def message(self, node: N) -> Any:
        """What the endpoint's channels send for the rendered node."""
        raise NotImplementedError

    def outgoing(self, node: N) -> Outgoing:
        return Outgoing(self.endpoint or self.endpoint_for(node), self.message(node))

    def depends_on_user(self) -> bool:
        """Whether `build` is needed even though no text of the node varies."""
        return False

    def connects_early(self) -> bool:
        """Whether users may connect to `endpoint` before the load starts."""
        return True

    def build(self, user: User) -> Outgoing:
        """A user's next request. This is a hot path, and may raise LabError."""
        return self.outgoing(self.render(user.scope))

    def follow(self, user: User, request: Outgoing, answer: Answer, hops: int) -> Outgoing | None:
        """The request that must follow this answer, if any, after `hops` others that followed."""
        return None

    def sink_for(self, user: User, answer: Answer) -> BodySink:
        """What takes a body that arrives in pieces. A stream's sink needs to know its user."""
        return self.body_sink(answer)

    def body_sink(self, answer: Answer) -> BodySink:
        return BodySink(MAX_SAMPLE_BYTES + 1)

    def accepts(self, answer: Answer) -> bool:
        """Whether an answer with an ok outcome is as `expect` wants it. It may change `outcome`."""
        if answer.outcome == OK and self.contains not in answer.body:
            answer.outcome = UNEXPECTED
        return answer.outcome != UNEXPECTED

    def keep(self, user: User, request: Outgoing, answer: Answer, took_s: float) -> None:
        """Put what the node keeps of an accepted answer into the user's variables."""

    def response(self, answer: Answer, took_s: float) -> Response:
        """The answer as checks and extracts see it, for a node that gives one."""
        raise NotImplementedError

    def has_plain_body(self, answer: Answer) -> bool:
        """Whether ASCII text that is found in the answer's bytes is also in its `response`."""
        return False

    def request_line(self, request: Outgoing) -> str:
        """A short text by which a reader recognises the request."""
        data = getattr(request.message, "data", request.message)
        return data[:256].decode(errors="replace") if isinstance(data, bytes) else ""

    def sample_body(self, answer: Answer) -> str:
        text = answer.body[:MAX_SAMPLE_BYTES].decode(errors="replace")
        return text + CUT * (len(answer.body) > MAX_SAMPLE_BYTES)

    def batcher(self) -> "Batcher | None":
        """For a load of this node alone whose messages await no answer: what sends them."""
        return None

    def message_builder(self, user: User) -> Callable[[Scope], Any]:
        """What makes each message for the batcher from the user's scope. It is a hot path."""
        return lambda _: self.build(user).message

    def finish(self) -> None:
        """Called before the shard's last snapshot, to add to the recorder what is still owed."""


class Batcher:
    """Sends messages that await no answer, many at a time and without users."""

    async def open(self, connections: int) -> None:
        raise NotImplementedError

    def has_room(self) -> bool:
        return True

    def send(self, messages: Sequence[Any]) -> list[int]:
        """Give the outcome of each: `SENT`, or that of its failure."""
        raise NotImplementedError

    async def drain(self) -> None:
        """Wait until all that was sent has left."""

    def close(self) -> None:
        raise NotImplementedError
