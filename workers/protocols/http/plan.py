"""What is sent for a request. The same values always give the same bytes."""

from binascii import b2a_base64
from functools import lru_cache
from typing import Any

from signallab.documents.rendering import Field
from signallab.errors import LabError
from signallab.protocols.http.request import BasicAuth, BearerAuth, DigestAuth, Request
from signallab.templating.scope import Scope
from signallab.version import __version__
from workers.engine.header_values import has_control
from workers.network.origins import Origin
from workers.protocols.http.pieces import Body, Form, HeaderPlan, Multipart, Piece
from workers.protocols.http.requests import WITH_BODY, Header, Prepared
from workers.protocols.http.urls import server_end, server_of, target_of

_USER_AGENT = Header(b"User-Agent", f"signallab/{__version__}".encode(), True)
_ACCEPT_ALL = Header(b"Accept", b"*/*", True)
#: Some servers choose between a stream and a whole answer by this header.
_ACCEPT_EVENTS = Header(b"Accept", b"text/event-stream, */*;q=0.5", True)
_CLOSE = Header(b"Connection", b"close", True)
#: The body's true length is always sent in place of these.
_FRAMING = (b"content-length", b"transfer-encoding")
_NO_SCOPE = Scope({})


class RequestPlan:
    """Renders a planned request, in which each text that varies is a `Field`.

    Texts are rendered in the order of the request's fields, on which seeded values depend.
    """

    def __init__(self, request: Any) -> None:
        self._method_field = request.method if isinstance(request.method, Field) else None
        self._url = Piece(request.url)
        self._own = [HeaderPlan(name, value) for name, value in request.headers]
        self._accept = _ACCEPT_EVENTS if request.stream not in (None, "lines") else _ACCEPT_ALL
        self._omitted = [name.encode() for name in request.omit_headers]
        self._closes = not request.reuse
        self._plan_body(request)
        self._use_method("GET" if self._method_field else request.method)
        self._plan_login(request.auth)
        #: The latest URL up to its path, and what follows from that.
        self._server = b""
        self._origin: Origin | None = None
        self._host: Header | None = None
        self._url_login: Header | None = None
        #: The names of its own headers, as last rendered, and what follows from them: which are
        #: sent, and which take the place of a header that we would add.
        self._names: list[bytes] | None = None
        self._names_vary = any([each.name.field for each in self._own])  # noqa: C419
        self._sent: list[int] = []
        self._host_at = self._type_at = -1
        self._has_accept = self._has_agent = self._has_login = False
        self._has_connection = self._has_cookie = False

    def steady_origin(self) -> Origin | None:
        """The server that every request goes to, if that is known beforehand."""
        field = self._url.field
        url = (field.template.first.encode() if field else self._url.render(_NO_SCOPE)).lstrip()
        if field and server_end(url) == len(url):
            return None
        return server_of(url[: server_end(url)].rstrip()).origin

    def render(self, scope: Scope) -> Prepared:
        """The request, but for the jar's cookies and the answer to a challenge. A hot path."""
        if self._method_field is not None:
            self._use_method(self._method_field.render(scope))
        url = self._url.render(scope)
        target = self._target(url)
        own = [each.render(scope) for each in self._own]
        if self._names is None or self._names_vary:
            self._arrange(own)
        body = b"" if self._text is None else self._text.render(scope)
        digest = self._digest(scope) if self._is_digest else None
        login = self._login(scope)
        if self._form is not None:
            body = self._form.render(scope)
        assert self._host is not None and self._origin is not None
        headers = [self._host if self._host_at < 0 else own[self._host_at]]
        if not self._has_accept:
            headers.append(self._accept)
        if not self._has_agent:
            headers.append(_USER_AGENT)
        if self._form is not None:
            self._add_type(self._form, headers, own)
        if self._url_login is not None and not (self._has_login or login or digest):
            headers.append(self._url_login)
        for position in self._sent:
            headers.append(own[position])
        if login is not None:
            headers.append(login)
        if self._closes and not self._has_connection:
            headers.append(_CLOSE)
        if self._has_length:
            headers.append(_length_header(len(body)))
        request = Prepared(self._origin, self._method, target, headers, body)
        request.digest, request.has_own_cookie = digest, self._has_cookie
        request.written_url = url
        return request

    def _plan_body(self, request: Any) -> None:
        given = request.body_file.content if request.body_file is not None else request.body
        self._text = None if given is None else Body(given)
        self._form: Body | None = None
        if request.form is not None:
            self._form = Form(request.form)
        elif request.multipart is not None:
            self._form = Multipart(request.multipart)
        self._form_type = Header(b"Content-Type", b"")

    def _use_method(self, method: str) -> None:
        self._method = method.upper().encode()
        has_body = self._text is not None or self._form is not None
        self._has_length = has_body or self._method in WITH_BODY

    def _plan_login(self, auth: Any) -> None:
        self._is_digest = isinstance(auth, DigestAuth)
        self._token = Piece(auth.token) if isinstance(auth, BearerAuth) else None
        has_password = isinstance(auth, BasicAuth)
        self._username = Piece(auth.username) if has_password else None
        self._password = Piece(auth.password) if has_password else None
        pieces = filter(None, (self._token, self._username, self._password))
        self._is_login_steady = not any([each.field for each in pieces])  # noqa: C419

    def _target(self, url: bytes) -> bytes:
        """Also notes the server that the URL names."""
        if self._url.field is not None and has_control(url):
            self._url.field.check(url)
        if url and (url[0] <= 32 or url[len(url) - 1] <= 32):
            url = url.strip()
        end = server_end(url)
        if self._origin is None or end != len(self._server) or not url.startswith(self._server):
            self._meet_server(url, end)
        return target_of(url, end)

    def _meet_server(self, url: bytes, end: int) -> None:
        try:
            origin, login = server_of(url[:end])
        except LabError:
            if self._url.field is not None:
                self._url.field.check(url)  # Its error shows the whole URL, and names the field.
            raise
        self._server, self._origin = url[:end], origin
        self._host = _host_header(origin)
        self._url_login = None if login is None else _basic(login, True)

    def _arrange(self, own: list[Header]) -> None:
        names = [each.name.lower() for each in own]
        if names == self._names:
            return
        self._names = names
        positions = {name: at for at, name in enumerate(names)}
        self._host_at = positions.get(b"host", -1)
        self._type_at = positions.get(b"content-type", -1)
        settled = [*names, *self._omitted]
        self._has_accept, self._has_agent = b"accept" in settled, b"user-agent" in settled
        self._has_login, self._has_cookie = b"authorization" in positions, b"cookie" in positions
        self._has_connection = b"connection" in positions
        left_out = [b"", b"host", *_FRAMING]
        if self._token is not None or (self._username is not None and not self._is_digest):
            left_out.append(b"authorization")
        self._sent = [at for at, name in enumerate(names) if name not in left_out]

    def _add_type(self, form: Body, headers: list[Header], own: list[Header]) -> None:
        if self._type_at < 0:
            if self._form_type.value != form.content_type:
                self._form_type = Header(b"Content-Type", form.content_type, True)
            headers.append(self._form_type)
        elif isinstance(form, Multipart):  # It is unreadable unless the header names our boundary.
            given, boundary = own[self._type_at], form.content_type.partition(b";")[2]
            own[self._type_at] = Header(
                given.name, given.value.partition(b";")[0] + b";" + boundary
            )

    def _login(self, scope: Scope) -> Header | None:
        """The `Authorization` of a Basic or Bearer login. The driver adds that of Digest."""
        if self._token is not None:
            token = self._token.render_line(scope)
            value = b"Bearer " + token if token else b"Bearer"
            return Header(b"Authorization", value, self._is_login_steady)
        if self._username is None or self._password is None or self._is_digest:
            return None
        login = self._username.render(scope) + b":" + self._password.render(scope)
        return _basic(login, self._is_login_steady)

    def _digest(self, scope: Scope) -> tuple[bytes, bytes]:
        assert self._username is not None and self._password is not None
        username = self._username.render(scope)
        if has_control(username):  # Unlike the password, it is sent as it is.
            raise LabError("node.header_invalid", field=("request", "auth", "username"))
        return username, self._password.render(scope)


def prepare(request: Request) -> Prepared:
    """A request whose texts are final."""
    return RequestPlan(request).render(_NO_SCOPE)


def _basic(login: bytes, is_steady: bool) -> Header:
    return Header(b"Authorization", b"Basic " + b2a_base64(login, newline=False), is_steady)


@lru_cache(maxsize=1024)
def _length_header(size: int) -> Header:
    return Header(b"Content-Length", b"%d" % size)


@lru_cache(maxsize=1024)
def _host_header(origin: Origin) -> Header:
    return Header(b"Host", origin.authority.encode(), True)
