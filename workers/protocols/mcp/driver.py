"""An mcp node: an HTTP request whose body is a call, sent once its user has a session."""

from typing import Any

from signallab.documents.rendering import filled
from signallab.problems import Problem, problem
from signallab.text import cut
from workers.engine.answers import Answer, BodySink, RawHeaders, excerpt
from workers.engine.outcomes import name_of
from workers.engine.user import Outgoing, Tracer, User
from workers.protocols.http.answers import HttpAnswer
from workers.protocols.http.driver import HttpDriver
from workers.protocols.mcp import messages
from workers.protocols.mcp.replies import JsonRpcSink
from workers.protocols.mcp.sessions import OPENED, Destination, JsonRpcCall, McpSessions, Post


class McpDriver(HttpDriver):
    """Each of its requests is a `Post`. TLS, logins, cookies and redirects are HTTP's."""

    def ready(self) -> None:
        context, plan = self.context, self.context.plan
        if plan and self.is_plain_load and not plan.cookie:
            # A balancer may find a session's server by a cookie, so even a slot has a jar.
            context.keeps_cookies = plan.keeps_cookies
        HttpDriver.ready(self)
        self.fixed = None
        self._sessions: McpSessions = context.shared(McpSessions)

    def leave_status_to_checks(self) -> None:
        """Do nothing: a call without a result has failed, whatever the later checks accept."""

    def build(self, user: User) -> Outgoing:
        http = HttpDriver.build(self, user)
        tool = filled(self.planned.tool, user.scope)
        if self.planned.tool:
            message = messages.tool_call(tool, filled(self.planned.arguments, user.scope))
        else:
            message = messages.request(messages.LIST, {})
        return self._sessions.post(
            JsonRpcCall(message, Destination(self, http.endpoint, http.source)), user
        )

    def follow(self, user: User, request: Any, answer: Answer) -> Outgoing | None:
        call, session = request.call, request.session
        if session is None:
            return self._after_handshake(user, call, answer) if answer.outcome == OPENED else None
        if following := HttpDriver.follow(self, user, request, answer):
            return Post(call, session, following)
        if not (isinstance(answer.sink, JsonRpcSink) and call.message):
            return None
        if answer.outcome == 404 and session.terms.session_id:
            session.is_over = True
            if call.message.get("method") == messages.CALL and not call.is_resent:
                return self._sessions.post(call._replace(is_resent=True), user)
        elif 200 <= answer.outcome < 300:
            session.destination = call.destination
        answer.sink.judge()
        return None

    def body_sink(self, user: User, answer: Answer) -> BodySink:
        assert isinstance(user.request, Post) and isinstance(answer, HttpAnswer)
        message, session = user.request.call.message or {}, user.request.session
        assert session
        if message.get("method") == messages.INITIALIZE:
            session.take_id(answer)
        return JsonRpcSink(message, answer, user, session.respond)

    def accepts(self, answer: Answer) -> bool:
        sink: Any = answer.sink
        if sink.sent.get("method") == messages.CALL and self.contains not in answer.body:
            self.observer.warn(problem("load.body_unexpected", status=answer.outcome))
            return False
        return True

    def report(self, tracer: Tracer, request: Any, answer: Answer) -> None:
        tool = _params(request).get("name", "")
        tracer.note("step.mcp", {"tool": cut(tool), "ms": answer.latency_ms})

    def problem(self, request: Outgoing, answer: Answer) -> Problem:
        if isinstance(answer.sink, JsonRpcSink) and answer.error is None and answer.outcome >= 100:
            facts = {"method": answer.sink.sent["method"], "status": answer.outcome}
            return problem("mcp_call.status", **facts, detail=excerpt(answer))
        if isinstance(answer.sink, JsonRpcSink) and answer.error:
            return answer.error
        cause = problem(f"transport.{name_of(answer.outcome)}", target=request.endpoint.target)
        return (answer.error or cause).at(field="url")

    def traced_request(self, request: Any) -> tuple[str, RawHeaders, bytes]:
        if request.session is None:
            return f"MCP handshake {request.source.url}", [], b""
        return HttpDriver.traced_request(self, request)

    def request_line(self, request: Any) -> str:
        params = _params(request)
        return f"{params['name']} {bytes(params['arguments']).decode()}"

    def _after_handshake(self, user: Any, call: JsonRpcCall, opened: Answer) -> Post:
        """Send the call, with the handshake's time left out of its latency and its lateness."""
        waited_s = opened.ended - user.began - user.own_s
        user.own_s += waited_s
        if user.tracer is None and user.due:
            user.due += waited_s
        user.first_endpoint = call.destination.endpoint
        return self._sessions.post(call, user)


def _params(request: Post) -> messages.Message:
    params: messages.Message = (request.call.message or {}).get("params", {})
    return params


DRIVERS = {"mcp": McpDriver}
