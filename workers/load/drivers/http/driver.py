"""An http node under load: its requests, with their cookies, logins and redirects."""

from urllib.parse import urljoin

from signallab.errors import LabError
from signallab.load.evidence import MAX_SAMPLE_BYTES
from signallab.problems import problem
from signallab.protocols.http.nodes import Http
from signallab.protocols.http.request import DigestAuth
from signallab.text import CUT, cut
from workers.checks import Response
from workers.load.answers import STALE, Answer, BodySink
from workers.load.driver import Driver, Endpoint, Outgoing
from workers.load.drivers.http.endpoint import HttpEndpoint, endpoint_of
from workers.load.drivers.http.heads import serialized, split_head, target_in, with_header
from workers.load.drivers.http.patterns import RequestPattern
from workers.load.drivers.http.reading import LazyResponse, Search
from workers.load.user import User
from workers.protocols.credentials import MAX_REDIRECTS
from workers.protocols.http.bodies import MAX_BODY, header_values
from workers.protocols.http.cookies import CookieJar
from workers.protocols.http.destinations import Destination
from workers.protocols.http.digest import DigestLogin
from workers.protocols.http.requests import (
    REDIRECTS,
    Origin,
    Prepared,
    prepare,
    redirected,
)

#: These may be sent again without the risk of being done twice.
_SAFE = (b"GET ", b"HEAD ", b"OPTIONS ")
#: Compressed, the beginning of a body may need more bytes than it gives.
_SLACK = 4096
#: Keys in a user's state. They mark the request under way, by the time at which it began.
_CHALLENGED, _LEFT_SERVER = "was challenged", "was redirected to another server"


class HttpDriver(Driver[Http]):
    """Builds an http node's requests, and follows up on their answers.

    An `Outgoing`'s source is the request without what its user adds: cookies and Digest.
    """

    may_get_extras = True

    def prepare(self) -> None:
        request, expect = self.node.request, self.plan.load.expect
        self.timeout_s = request.timeout_ms / 1000
        self.ok = frozenset((expect and expect.status) or range(200, 300))
        self._is_digest = isinstance(request.auth, DigestAuth)
        self._follows_redirects = self.plan.is_journey and request.follow_redirects
        self.followed = frozenset(
            (*(REDIRECTS if self._follows_redirects else ()), *([401] * self._is_digest))
        )
        has_own_cookie = any(name.strip().lower() == "cookie" for name, _ in request.headers)
        self._uses_jar = self.plan.is_journey and self.plan.keeps_cookies and not has_own_cookie
        self._run_cookie = b"" if has_own_cookie else (self.plan.cookie or "").encode()
        self._pattern: RequestPattern | None = None
        self._steady: Outgoing | None = None

    def ready(self) -> None:
        self.prepare()
        self.reads_answers = bool(self.contains)
        if not self.varying:
            self._steady = self.outgoing(self.node)
            self.endpoint = self._steady.endpoint
            if not (self._uses_jar or self._is_digest):
                self.fixed = self._signed(self._steady, None)
            return
        self._pattern = RequestPattern.of(self.node.request, self.varying, self.setting)
        if self._pattern:
            self.endpoint = self._endpoint_at(self.node, self._pattern.prepared.origin)
        elif not self.plan.is_journey:
            self.endpoint = self.outgoing(self.render(self.setting.scope())).endpoint

    def connects_early(self) -> bool:
        return self.node.request.reuse

    def outgoing(self, node: Http) -> Outgoing:
        prepared = prepare(node.request)
        return self._unsigned(self._endpoint_at(node, prepared.origin), prepared)

    def build(self, user: User) -> Outgoing:
        """This is a hot path."""
        if self._pattern:
            assert self.endpoint
            made = self._pattern.fill(user.scope)
            message = made if isinstance(made, bytes) else serialized(made)
            request = Outgoing(self.endpoint, message, message)
        else:
            node = self.node if self._steady else self.render(user.scope)
            request = self._steady or self.outgoing(node)
            if self._is_digest:
                user.state[self, DigestAuth] = node.request.auth
        if user.state or self._run_cookie:
            return self._signed(request, user)
        return request

    def follow(self, user: User, request: Outgoing, answer: Answer, hops: int) -> Outgoing | None:
        status, origin = answer.outcome, _origin(request)
        if status == STALE and request.message.startswith(_SAFE):
            # The new connection is younger than the request, so this happens once at most.
            self.recorder.tally.counts["resent"] += 1
            return request
        if answer.notable:
            jar = user.state.setdefault(CookieJar, CookieJar())
            cookies = header_values(answer.headers(), b"set-cookie")
            jar.keep(origin, target_in(request.message), cookies)
        if status == 401 and self._is_digest:
            return self._answer_challenge(user, request, answer)
        if status in REDIRECTS:
            return self._redirect(user, request, answer, hops)
        return None

    def body_sink(self, answer: Answer) -> BodySink:
        limit = (MAX_BODY if self.keeps_bodies else MAX_SAMPLE_BYTES) + _SLACK
        return Search(answer, self.contains.decode(), limit) if self.contains else BodySink(limit)

    def accepts(self, answer: Answer) -> bool:
        search = answer.sink
        if search is None:
            if self.contains.isascii() and self.contains in answer.body:
                return True
            search = self.body_sink(answer)
            search.feed(answer.body)
        if isinstance(search, Search) and not search.is_found:
            self.recorder.warn(problem("load.body_unexpected", status=answer.outcome))
            return False
        return True

    def response(self, answer: Answer, took_s: float) -> Response:
        return LazyResponse(answer, took_s)

    def has_plain_body(self, answer: Answer) -> bool:
        return True

    def request_line(self, request: Outgoing) -> str:
        method = request.source[: request.source.index(b" ")].decode()
        return f"{method} {_origin(request)}{target_in(request.source).decode()}"

    def sample_body(self, answer: Answer) -> str:
        body = answer.body[: MAX_SAMPLE_BYTES + 1]
        if body.isascii() and b"\0" not in body:  # It needs no decoding, whatever its headers say.
            return super().sample_body(answer)
        try:
            response = LazyResponse(answer, 0, MAX_SAMPLE_BYTES)
            return response.body + CUT * response.truncated
        except LabError:
            return super().sample_body(answer)

    def _endpoint_at(self, node: Http, origin: Origin) -> Endpoint:
        destination = Destination.of(node.request, origin)
        return endpoint_of(self.setting, destination, reuse=node.request.reuse)

    def _unsigned(self, endpoint: Endpoint, prepared: Prepared) -> Outgoing:
        message = serialized(prepared)
        return Outgoing(endpoint, message, message)

    def _signed(self, request: Outgoing, user: User | None) -> Outgoing:
        """The request with the user's cookies, and its answer to a Digest challenge."""
        message, cookie, state = request.source, self._run_cookie, user.state if user else {}
        if self._uses_jar and CookieJar in state:
            cookie = state[CookieJar].header(_origin(request), target_in(message))
        if cookie:
            message = with_header(message, b"Cookie", cookie)
        if self._is_digest and (self, request.endpoint) in state:
            prepared = self._prepared(request)
            login: DigestLogin = state[self, request.endpoint]
            signature = login.authorization(prepared.method, prepared.target, prepared.body)
            message = with_header(message, b"Authorization", signature)
        return Outgoing(request.endpoint, message, request.source)

    def _answer_challenge(self, user: User, request: Outgoing, answer: Answer) -> Outgoing | None:
        """A second challenge to one request is its answer. Other servers get no login."""
        is_second = user.state.get(_CHALLENGED) == (user.began, request.source)
        if is_second or user.state.get(_LEFT_SERVER) == user.began:
            return None
        auth = user.state.get((self, DigestAuth), self.node.request.auth)
        assert isinstance(auth, DigestAuth)
        login = DigestLogin(auth)
        if not login.accept(header_values(answer.headers(), b"www-authenticate")):
            return None
        user.state[self, request.endpoint] = login
        user.state[_CHALLENGED] = user.began, request.source
        return self._signed(request, user)

    def _redirect(
        self, user: User, request: Outgoing, answer: Answer, hops: int
    ) -> Outgoing | None:
        location = next(iter(header_values(answer.headers(), b"location")), None)
        before = self._prepared(request)
        if not self._follows_redirects:
            if location and answer.outcome not in self.ok and not self.plan.is_journey:
                onward = urljoin(before.url, location.decode(errors="replace"))
                self.recorder.warn(problem("load.redirected", location=cut(onward)))
            return None
        after = redirected(before, answer.outcome, location, self.plan.secrets.values())
        if after is None:
            return None
        if hops >= MAX_REDIRECTS:
            raise LabError("http.redirects", max=MAX_REDIRECTS, url=cut(after.url, 120))
        assert isinstance(request.endpoint, HttpEndpoint)
        endpoint = request.endpoint.after_redirect(after.origin)
        if before.digest and not after.digest:
            user.state[_LEFT_SERVER] = user.began
        return self._signed(self._unsigned(endpoint, after), user)

    def _prepared(self, request: Outgoing) -> Prepared:
        """Read back from its bytes, since a pattern makes nothing else."""
        line, headers, body_at = split_head(request.source)
        method, target, _ = line.split(b" ")
        auth = self.node.request.auth
        digest = auth if isinstance(auth, DigestAuth) else None
        body = request.source[body_at:]
        return Prepared(_origin(request), method.decode(), target, headers, body, digest)


def _origin(request: Outgoing) -> Origin:
    origin: Origin = request.endpoint.origin  # type: ignore[attr-defined]
    return origin
