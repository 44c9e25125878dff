"""A grpc node: its calls, and which statuses pass."""

from typing import Any

from signallab.documents.rendering import filled
from signallab.errors import LabError
from signallab.load.evidence import MAX_SAMPLE_BYTES
from signallab.problems import Problem, problem
from signallab.protocols.grpc.nodes import STATUS_NAMES, Grpc
from signallab.text import cut
from workers.engine.answers import Answer, BodySink
from workers.engine.driver import Driver
from workers.engine.events import StreamLimits
from workers.engine.outcomes import REFUSED_STREAM, name_of
from workers.engine.user import Outgoing, Tracer, User
from workers.protocols.grpc import wire
from workers.protocols.grpc.channel import OUTCOMES, GrpcAnswer, Messages, Rpc
from workers.protocols.grpc.endpoint import MethodEndpoint, TypeLookup, load_protobuf, server_of
from workers.protocols.http.pieces import HeaderPlan
from workers.protocols.http.requests import Header
from workers.protocols.http.streams import allowed_s
from workers.protocols.http.traceparent import Traceparents, trace_id_in


class GrpcDriver(Driver):
    """An `Outgoing`'s source is its node, which is rendered if reflection may need it."""

    endpoint_fields = ("target", "method", "tls", "connect_to")

    def prepare(self) -> None:
        load_protobuf()
        node = self.node
        accepted = list(filter(node.accepts, STATUS_NAMES))
        if self.expect and self.expect.status:  # These are HTTP's numbers, as checks see them.
            accepted = [
                name for name in STATUS_NAMES if wire.HTTP_STATUSES[name] in self.expect.status
            ]
            accepted += node.expect_status
        self.ok = frozenset([OUTCOMES[name] for name in accepted])
        self.timeout_s = allowed_s(node.timeout_ms, node.stream_max_ms)
        self._message = self.planned.message
        self._metadata = [HeaderPlan(name, value) for name, value in self.planned.metadata]
        self._metadata_varies = any([text.path[0] == "metadata" for text in self.varying])  # noqa: C419
        self._headers: list[Header] | None = None
        self._steady: Rpc | None = None
        plan = self.context.plan
        self._traceparents = Traceparents() if plan and plan.load.trace else None

    def ready(self) -> None:
        """Let a load ask reflection before it starts, unless the metadata depends on the user."""
        Driver.ready(self)
        endpoint: Any = self.endpoint
        if endpoint is None:
            return
        if not self._metadata_varies:
            endpoint.early_node = self.node
        elif self.is_plain_load:
            endpoint.early_node = self.render(self.context.scope())

    def connects_early(self) -> bool:
        endpoint: Any = self.endpoint
        return endpoint is not None and endpoint.method is not None

    def depends_on_user(self) -> bool:
        return True

    def endpoint_for(self, node: Grpc) -> MethodEndpoint:
        proto = node.proto and (node.proto.name, node.proto.content)
        server = server_of(node, self.context)
        return self.context.shared(MethodEndpoint, server, node.method, proto)

    def build(self, user: User) -> Outgoing:
        """A hot path."""
        endpoint: Any = self.endpoint
        node = self.node
        if endpoint is None or endpoint.method is None or self._may_need_types(endpoint):
            node = self.render(user.scope)
            endpoint = self.endpoint_for(node)
            call = Rpc(node.message, wire.headers_of(node, endpoint.origin), node.keep_open)
        else:
            call = self._call(user, endpoint)
        if self._traceparents is not None:
            call = Rpc(call.text, self._traceparents.added_to(call.headers), call.stays_open)
        if endpoint.method is not None and call.request is None:
            try:
                call.encode(endpoint)
            except LabError as error:
                if not endpoint.method.any_types.may_look_up(error):
                    raise
                if endpoint in user.channels:  # Connecting looks the type up.
                    user.channels.pop(endpoint).release()
        return Outgoing(endpoint, call, node)

    def body_sink(self, user: User, answer: Answer) -> BodySink:
        assert isinstance(answer, GrpcAnswer)
        is_read = self.keeps_bodies or self.contains
        if not answer.method.is_streaming:
            return BodySink(wire.MAX_FRAMED if is_read else MAX_SAMPLE_BYTES)
        limits = StreamLimits(self.node.id, self.node.stream_max_ms, self.node.stream_max_events)
        limit = self.context.body_limit if is_read else MAX_SAMPLE_BYTES
        return Messages(limit, limits, self.observer, user, answer)

    def follow(self, user: User, request: Outgoing, answer: Answer) -> Outgoing | None:
        sink = answer.sink
        if answer.outcome == REFUSED_STREAM and isinstance(answer, GrpcAnswer):
            answer.outcome = OUTCOMES["UNAVAILABLE"]  # It was refused each time that it was sent.
        if type(sink) is Messages:
            if sink.failure:
                raise LabError(sink.failure)
            if answer.outcome == OUTCOMES["OK"] and not sink.is_cut_off:
                sink.reader.finish()
        if (self.keeps_bodies or self.contains) and isinstance(answer, GrpcAnswer):
            return self._decode(user, request, answer)
        return None

    def accepts(self, answer: Answer) -> bool:
        if self.contains and self.contains not in answer.content():
            self.observer.warn(problem("load.body_unexpected", status=name_of(answer.outcome)))
            return False
        return True

    def report(self, tracer: Tracer, request: Outgoing, answer: Answer) -> None:
        facts = {"method": cut(request.source.method), "status": name_of(answer.outcome)}
        tracer.note("step.grpc", facts | {"ms": answer.latency_ms})

    def problem(self, request: Outgoing, answer: Answer) -> Problem:
        if name_of(answer.outcome) not in OUTCOMES:
            return Driver.problem(self, request, answer)
        assert isinstance(answer, GrpcAnswer)
        method, detail = cut(request.source.method), answer.status_message or None
        return problem("grpc.status", method=method, status=name_of(answer.outcome), detail=detail)

    def request_line(self, request: Outgoing) -> str:
        return f"{request.source.method} {cut(request.message.text)}"

    def trace_id(self, request: Outgoing) -> str | None:
        return trace_id_in(request.message.headers)

    def sample_body(self, answer: Answer) -> str:
        try:
            has_value = isinstance(answer, GrpcAnswer) and answer.value() is not None
            return cut(answer.text(), MAX_SAMPLE_BYTES) if has_value else ""
        except LabError:
            return ""

    def _may_need_types(self, endpoint: Any) -> bool:
        """Whether a call may need reflection, and so its whole node rendered for the metadata."""
        return self._metadata_varies and bool(endpoint.method.may_hold_any)

    def _decode(self, user: User, request: Outgoing, answer: GrpcAnswer) -> Outgoing | None:
        """Decode the answer now if a step will show it, or if it may hold an `Any`.

        Later checks cannot wait for reflection, so an unknown type is looked up here.
        """
        answer.comes_again = False
        if isinstance(request.endpoint, TypeLookup) and request.endpoint.error:
            raise request.endpoint.error
        try:
            if user.tracer is not None or answer.method.may_hold_any:
                answer.content()
        except LabError as error:
            if not answer.method.any_types.may_look_up(error):
                raise
            answer.began = min(user.began + user.own_s, answer.ended)
            answer.comes_again = True
            return Outgoing(TypeLookup(request, answer), request.message, request.source)
        return None

    def _call(self, user: User, endpoint: MethodEndpoint) -> Rpc:
        """Build the call, rendering only the parts that vary."""
        if self._steady is not None:
            return self._steady
        text = filled(self._message, user.scope)
        if self._headers is None or self._metadata_varies:
            own = [each.render(user.scope) for each in self._metadata]
            self._headers = wire.arranged(self.node, endpoint.origin, own)
        call = Rpc(text, self._headers, self.node.keep_open)
        if not self.varying:
            self._steady = call
        return call


DRIVERS = {"grpc": GrpcDriver}
