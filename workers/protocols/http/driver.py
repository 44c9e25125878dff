"""An http node: its requests, with their cookies, logins and redirects."""

from typing import Any
from urllib.parse import urljoin

from signallab.credentials import Found, Place, find_credentials
from signallab.documents.rendering import filler
from signallab.errors import LabError
from signallab.load.evidence import MAX_SAMPLE_BYTES
from signallab.problems import Problem, problem
from signallab.protocols.http.request import OAuth2Auth
from signallab.text import CUT, cut
from workers.engine.answers import Answer, BodySink, RawHeaders, excerpt
from workers.engine.driver import Driver
from workers.engine.events import StreamLimits
from workers.engine.logins import Login, LoginWatcher
from workers.engine.outcomes import OUTCOME_LIMIT, STALE, TIMEOUT, outcome
from workers.engine.system import clock
from workers.engine.user import Outgoing, Tracer, User
from workers.network.origins import Origin
from workers.protocols.http import redirects
from workers.protocols.http.answers import HttpAnswer, PlainBody
from workers.protocols.http.digest import DigestLogin
from workers.protocols.http.endpoint import HttpEndpoint, endpoint_of
from workers.protocols.http.events import Events
from workers.protocols.http.oauth2 import OAuth2Login
from workers.protocols.http.plan import RequestPlan
from workers.protocols.http.requests import REDIRECTS, Header, Prepared, redirected
from workers.protocols.http.streams import allowed_s
from workers.protocols.http.traceparent import Traceparents, trace_id_in

#: These may be sent again without the risk of being done twice.
_SAFE_METHODS = (b"GET", b"HEAD", b"OPTIONS")
#: Compressed, the beginning of a body may need more bytes than it gives.
_SLACK = 4096
_SAMPLE_LIMIT = MAX_SAMPLE_BYTES + _SLACK
_REMEMBERED_ENDPOINTS = 256
#: The fields of a request that say how its server is reached.
_WAY_FIELDS = ("tls", "connect_to", "proxy")
SESSION_LOST = outcome("session_lost", is_answer=True)


class HttpDriver(Driver):
    """An `Outgoing`'s source is the request without what its user adds: cookies and Digest."""

    def prepare(self) -> None:
        request, context = self.planned.request, self.context
        self.timeout_s = allowed_s(request.timeout_ms, request.stream_max_ms)
        self.ok = frozenset((self.expect and self.expect.status) or range(200, 300))
        self.may_get_extras = True
        self._plan = RequestPlan(request)
        #: The request without what its user adds, if that is always the same.
        self._steady = None if self.varying else self._plan.render(context.scope())
        self._render_way = filler((request.tls, request.connect_to, request.proxy))
        self._way_varies = any(key in _WAY_FIELDS for text in self.varying for key in text.path)
        self._endpoints: dict[Origin, HttpEndpoint] = {}
        self._follows_redirects = request.follow_redirects and not self.is_plain_load
        self._keeps_cookies = context.keeps_cookies
        self._may_name_host = _may_name_host(request.headers)
        self._run_cookie = (context.plan.cookie or "").encode() if context.plan else b""
        self._stream = request.stream
        self._stream_limits = StreamLimits(
            self.node.id, request.stream_max_ms, request.stream_max_events
        )
        self._body_limit = context.body_limit
        self._is_once = context.plan is None
        self._traceparents = Traceparents() if context.plan and context.plan.load.trace else None
        self._has_warned = False

    def ready(self) -> None:
        self.prepare()
        origin = self._plan.steady_origin()
        if origin is None and self.is_plain_load:
            origin = self._plan.render(self.context.scope()).origin
        if origin is not None and not self._way_varies:
            self.endpoint = self._endpoint_at(origin, self.context.scope())
        steady = self._steady
        if steady is not None and not (self._keeps_cookies or steady.digest or self._traceparents):
            self.fixed = self.signed(self.endpoint, steady, None)

    def connects_early(self) -> bool:
        return bool(self.node.request.reuse)

    def leave_status_to_checks(self) -> None:
        self.ok = frozenset(range(100, OUTCOME_LIMIT))

    def login(self, watcher: LoginWatcher) -> Login | None:
        is_oauth2 = isinstance(self.node.request.auth, OAuth2Auth)
        return OAuth2Login(self, watcher, HttpDriver) if is_oauth2 else None

    def build(self, user: User) -> Outgoing:
        """A hot path."""
        request = self._plan.render(user.scope) if self._steady is None else self._steady
        endpoint: Any = self.endpoint
        if endpoint is None:
            endpoint = self._endpoint_at(request.origin, user.scope)
        elif self.is_plain_load and request.origin != endpoint.origin:
            raise LabError("load.cannot_vary")
        if self._traceparents is not None:
            request = request.copy(self._traceparents.added_to(request.headers))
        return self.signed(endpoint, request, user)

    def follow(self, user: User, request: Outgoing, answer: Answer) -> Outgoing | None:
        """A hot path."""
        sent = request.source
        if not isinstance(answer, HttpAnswer):
            if self._stream is not None and answer.outcome == TIMEOUT and answer.error is None:
                self._note_missing_stream(user)
            is_resent = answer.outcome == STALE and sent.method in _SAFE_METHODS
            return self._resent(user, request) if is_resent else None
        http, following = answer, None
        http.request = sent
        if http.sets_cookie and self._keeps_cookies:
            site = sent.site() if self._may_name_host else sent.origin
            user.cookies.keep(site, sent.target, http.header_values(b"set-cookie"))
        if not user.scope.pass_number and user.scope.user:
            redirects.note_login(user, sent)
        if http.outcome == 401 and sent.digest is not None and not sent.was_challenged:
            following = self._answer_challenge(user, request, http)
        elif 300 <= http.outcome < 400 and http.outcome in REDIRECTS:
            following = self._redirect(user, sent, http)
        if following is None and sent.redirects and redirects.has_lost_session(user, sent):
            http.error = problem("journey.session_lost", chain=redirects.chain(sent, http.outcome))
            http.outcome = SESSION_LOST
        elif following is None and type(http.sink) is not BodySink:
            self._judge_body(http)
        return following

    def body_sink(self, user: User, answer: Answer) -> BodySink:
        """A hot path. Under load, a body is decompressed only if something reads it."""
        if self._stream is None and not (self._is_once or self.contains):
            return BodySink(self._body_limit + _SLACK if self.keeps_bodies else _SAMPLE_LIMIT)
        assert isinstance(answer, HttpAnswer)
        limit = self._body_limit if self.keeps_bodies else _SAMPLE_LIMIT
        # An answer that refuses the request is no stream, and its body says why.
        if self._stream is None or not 200 <= answer.outcome < 300:
            return PlainBody(limit, answer, self.contains)
        limits = self._stream_limits
        return Events(limit, limits, self.observer, user, answer, self._stream, self.contains)

    def accepts(self, answer: Answer) -> bool:
        sink: Any = answer.sink
        if self.contains and not sink.search.is_found:
            self.observer.warn(problem("load.body_unexpected", status=answer.outcome))
            return False
        return True

    def report(self, tracer: Tracer, request: Outgoing, answer: Answer) -> None:
        redirected_from = request.source.redirects
        first = redirected_from[0][0] if redirected_from else request.source
        facts = {
            "method": first.method.decode(),
            "url": cut(request.source.written_url.decode(errors="replace")),
        }
        facts |= {"status": answer.outcome, "ms": answer.latency_ms}
        if isinstance(answer.sink, Events) and answer.sink.count:
            times = answer.sink.summary()
            facts |= {"events": times.events, "first_ms": times.first_event_ms}
        key = "step.http_stream" if "events" in facts else "step.http"
        if request.source.redirects:
            key += "_redirected"
            facts["chain"] = redirects.chain(request.source, answer.outcome)
        tracer.note(key, facts)

    def problem(self, request: Outgoing, answer: Answer) -> Problem:
        if isinstance(answer, HttpAnswer) and answer.outcome >= 100:
            detail = excerpt(answer)
            if request.source.redirects:
                way = redirects.chain(request.source, answer.outcome)
                detail = f"{way}: {detail}" if detail else way
            return problem("journey.status", status=answer.outcome, detail=detail)
        return Driver.problem(self, request, answer)

    def request_line(self, request: Outgoing) -> str:
        return f"{request.source.method.decode()} {request.source.url}"

    def trace_id(self, request: Outgoing) -> str | None:
        return trace_id_in(request.source.headers)

    def traced_request(self, request: Outgoing) -> tuple[str, RawHeaders, bytes]:
        sent = request.message
        headers = [(each.name, each.value) for each in sent.headers]
        return f"{sent.method.decode()} {sent.url}", headers, sent.body

    def status_line(self, answer: Answer, status: str) -> str:
        assert isinstance(answer, HttpAnswer)
        return f"HTTP/{answer.version()} {status} {answer.reason()}"

    def sent_credentials(self, request: Outgoing) -> list[Found]:
        sent = request.message if isinstance(request.message, Prepared) else request.source
        texts = [(each.name.decode(), each.value) for each in sent.headers]
        texts += [("", sent.target), ("", sent.body[:MAX_SAMPLE_BYTES])]
        return [
            found
            for name, data in texts
            for found in find_credentials(data.decode(errors="replace"), Place(name))
        ]

    def sample_body(self, answer: Answer) -> str:
        try:
            content = answer.beginning(MAX_SAMPLE_BYTES + 1)
        except LabError:
            return Driver.sample_body(self, answer)
        is_cut = len(content) > MAX_SAMPLE_BYTES or answer.is_truncated()
        return content[:MAX_SAMPLE_BYTES].decode(errors="replace") + CUT * is_cut

    def _endpoint_at(self, origin: Origin, scope: Any) -> HttpEndpoint:
        endpoint = None if self._way_varies else self._endpoints.get(origin)
        if endpoint is None:
            request, (tls, connect_to, proxy) = self.node.request, self._render_way(scope)
            endpoint = endpoint_of(
                self.context, origin, request.version, tls, connect_to, request.reuse, proxy
            )
            if len(self._endpoints) < _REMEMBERED_ENDPOINTS:
                self._endpoints[origin] = endpoint
        return endpoint

    def signed(self, endpoint: Any, request: Prepared, user: User | None) -> Outgoing:
        """The request with the user's cookies, and its answer to a Digest challenge."""
        cookie, signature = self._run_cookie, b""
        if user is not None and self._keeps_cookies:
            site = request.site() if self._may_name_host else request.origin
            cookie = user.cookies.header(site, request.target)
        if user is not None and request.digest is not None:
            login = user.logins.get((self, endpoint))
            if isinstance(login, DigestLogin) and login.account == request.digest:
                signature = login.authorization(request.method, request.target, request.body)
        if request.has_own_cookie:
            cookie = b""
        if not (cookie or signature):
            return Outgoing(endpoint, request, request)
        headers = request.headers[:]
        if cookie:
            headers.append(Header(b"Cookie", cookie))
        if signature:
            headers.append(Header(b"Authorization", signature))
        return Outgoing(endpoint, request.copy(headers), request)

    def _resent(self, user: User, request: Outgoing) -> Outgoing:
        """It is sent again on a new connection, which cannot be stale, so only once."""
        self.observer.counts()["resent"] += 1
        if user.tracer is not None:
            user.tracer.warn(problem("http.resent"))
        return request

    def _answer_challenge(self, user: User, request: Outgoing, answer: Answer) -> Outgoing | None:
        """The request again, now signed. If it gets a second 401, that is its final answer."""
        login = DigestLogin(*request.source.digest)
        if not login.accept(answer.header_values(b"www-authenticate")):
            return None
        user.logins[self, request.endpoint] = login
        challenged = request.source.copy(request.source.headers)
        challenged.was_challenged = True
        return self.signed(request.endpoint, challenged, user)

    def _redirect(self, user: User, sent: Prepared, answer: Answer) -> Outgoing | None:
        locations = answer.header_values(b"location")
        if not (locations and locations[0]):
            return None
        if self._follows_redirects:
            rule = self.planned.request.redirect_method
            onward = redirected(sent, answer.outcome, locations[0], self.context.secrets, rule)
            self.observer.counts(self.node.id)["redirects"] += 1
            return self.signed(user.first_endpoint.after_redirect(onward.origin), onward, user)
        if self.is_plain_load and answer.outcome not in self.ok and not self._has_warned:
            self._has_warned = True
            location = urljoin(sent.url, locations[0].decode(errors="replace"))
            self.observer.warn(problem("load.redirected", location=cut(location)))
        return None

    def _note_missing_stream(self, user: User) -> None:
        """Not even the head came, so the first event counts with the time waited."""
        observer, began = self.observer, user.began + user.own_s
        observer.counts(self.node.id)["streams"] += 1
        if began >= observer.start + observer.warmup_s:
            observer.times("first_event", self.node.id).append(clock() - began)

    def _judge_body(self, answer: HttpAnswer) -> None:
        sink: Any = answer.sink
        if isinstance(sink, Events) and sink.failure:
            answer.outcome, answer.error = sink.failed_outcome(), sink.failure
            self.observer.warn(sink.failure)
        elif sink.failure:
            raise LabError(sink.failure)


def _may_name_host(headers: list[tuple[Any, Any]]) -> bool:
    """Whether a planned request can have a `Host` of its own. Any varying name could be it."""
    return any(not isinstance(name, str) or name.strip().lower() == "host" for name, _ in headers)


DRIVERS = {"http": HttpDriver}
