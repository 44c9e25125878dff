"""`user.http`, and the answers that it gives. This is a hot path."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict

from signallab.documents.rendering import Given
from signallab.errors import LabError
from signallab.problems import problem
from signallab.protocols.http import request as written
from signallab.protocols.http.nodes import Http
from signallab.runtime import octets
from signallab.scripts.user import RequestFailed, RequestOptions
from signallab.templating.escaping import FORM
from signallab.text import cut, nearest
from workers.engine.answers import MAX_BODY, excerpt, whole_body
from workers.protocols.http.answers import HttpAnswer
from workers.protocols.http.bodies import decompressed
from workers.scripts.headers import Headers
from workers.scripts.requests import Kinds, ScriptRequest, as_bytes, timeout_ms
from workers.scripts.uploads import multipart

_encode_json = msgspec.json.Encoder().encode
_decode_json = msgspec.json.Decoder().decode
_WORDS = {True: b"true", False: b"false", None: b""}


class _Rare(NamedTuple):
    """The options that few requests have."""

    has_login: bool = False
    timeout: float | None = None
    follow_redirects: bool | None = None
    ok: frozenset[int] | None = None


class ScriptResponse:
    """See `signallab.Response`."""

    def init(self, answer: HttpAnswer, sent: Any) -> None:
        self.status_code = answer.outcome
        self._answer = answer
        self._sent = sent

    @property
    def is_success(self) -> bool:
        return 200 <= self.status_code < 300

    @property
    def headers(self) -> Headers:
        return Headers(self._answer.headers())

    @property
    def content(self) -> bytes:
        whole_body(self._answer)
        return decompressed(self._answer.coding, self._answer.body, MAX_BODY)

    @property
    def text(self) -> str:
        return whole_body(self._answer).decode(errors="replace")

    @property
    def url(self) -> str:
        url: str = self._sent.url
        return url

    @property
    def latency_ms(self) -> float:
        return self._answer.latency_ms

    def json(self) -> Any:
        answer = self._answer
        try:
            is_plain = not answer.coding and len(answer.body) <= MAX_BODY
            return _decode_json(answer.body if is_plain else whole_body(answer))
        except ValueError:
            pass
        # This reads other charsets and NaN too, and raises what scripts expect to catch.
        return json.loads(whole_body(answer))

    def raise_for_status(self) -> "ScriptResponse":
        if not self.is_success:
            detail = excerpt(self._answer)
            raise RequestFailed(problem("script.status", status=self.status_code, detail=detail))
        return self

    def __repr__(self) -> str:
        return f"<Response [{self.status_code}]>"


class ScriptHttpRequest(ScriptRequest):
    def read(self) -> Any:
        answer = self.answer
        if not isinstance(answer, HttpAnswer) or answer.outcome < 100:
            raise self.failure()
        assert self.outgoing is not None
        response = ScriptResponse.__new__(ScriptResponse)
        response.init(answer, self.outgoing.source)
        return response


class ScriptHttp:
    """See `signallab.HttpClient`."""

    def __init__(self, session: Any, kinds: Kinds, base_url: str) -> None:
        self.base_url = base_url
        self.headers = Headers()
        self._fields = self.headers.fields
        self._session = session
        self._kinds = kinds

    @property
    def cookies(self) -> dict[str, str]:
        pairs = (each.decode(errors="replace") for each in self._session.root.cookies.pairs())
        return dict(each.split("=", 1) for each in pairs)

    def get(self, url: str, **options: Any) -> Any:
        return self._request("GET", url, options)

    def post(self, url: str, **options: Any) -> Any:
        return self._request("POST", url, options)

    def put(self, url: str, **options: Any) -> Any:
        return self._request("PUT", url, options)

    def patch(self, url: str, **options: Any) -> Any:
        return self._request("PATCH", url, options)

    def delete(self, url: str, **options: Any) -> Any:
        return self._request("DELETE", url, options)

    def head(self, url: str, **options: Any) -> Any:
        return self._request("HEAD", url, options)

    def options(self, url: str, **options: Any) -> Any:
        return self._request("OPTIONS", url, options)

    def request(self, method: str, url: str, **options: Any) -> Any:
        return self._request(method, url, options)

    def _request(self, method: str, url: str, options: dict[str, Any]) -> Any:
        """Build a request. Options are popped as they are read, so any left over are unknown."""
        step = self._kinds.step_name(options.pop("name", ""))
        arguments = [self._url(url, options.pop("params", None))]
        content_type = self._add_body(arguments, options) if options else b""
        has_body = len(arguments) > 1
        headers = options.pop("headers", None)
        names = self._add_headers(arguments, headers) if headers or self._fields else ()
        rare = self._add_rare(arguments, options) if options else None
        key = step, method, content_type, has_body, names, rare
        kind = self._kinds.by_key.get(key)
        if kind is None:
            rare = rare or _Rare()
            node = self._node(step, method, content_type.decode(), has_body, names, rare)
            kind = self._kinds.add(key, node, rare.ok)
        request = ScriptHttpRequest.__new__(ScriptHttpRequest)
        request.init(self._session, step, kind, arguments)
        return request

    def _url(self, url: str, params: Any) -> bytes:
        if not url.startswith("http") or "://" not in url:
            url = self._under_base(url)
        if not params:
            return url.encode()
        data = url.encode()
        fragment = octets.find(data, 35, 0, len(data))
        data = data if fragment < 0 else data[:fragment]
        mark = b"?" if octets.find(data, 63, 0, len(data)) < 0 else b"&"
        return octets.joined([data, mark, _as_form(params)])

    def _under_base(self, url: str) -> str:
        if not url.startswith("/") and "://" in url.partition("?")[0]:
            return url
        if not self.base_url:
            raise LabError("script.no_base", url=cut(url, 120))
        return f"{self.base_url.rstrip('/')}/{url.removeprefix('/')}" if url else self.base_url

    def _add_body(self, arguments: list[bytes], options: dict[str, Any]) -> bytes:
        """Add the body, if there is one, and give the type that it implies, if any."""
        data, value = options.pop("data", None), options.pop("json", None)
        files, content = options.pop("files", None), options.pop("content", None)
        if (value is not None) + (content is not None) + (data is not None or bool(files)) > 1:
            raise LabError("command.one_of", names=["data", "json", "content"])
        if value is not None:
            body, content_type = _encode_json(value), b"application/json"
        elif files:
            body, content_type = multipart(_as_form(data or ()), _pairs(files))
        elif data is not None and not isinstance(data, (str, bytes)):
            body, content_type = _as_form(data), b"application/x-www-form-urlencoded"
        else:
            body, content_type = as_bytes(data or content or b""), b""
        if body:
            arguments.append(body)
        return content_type

    def _add_rare(self, arguments: list[bytes], options: dict[str, Any]) -> "_Rare":
        login, statuses = options.pop("auth", None), options.pop("expect_status", None)
        timeout, follows = options.pop("timeout", None), options.pop("follow_redirects", None)
        for name in options:
            known = list(RequestOptions.__annotations__)
            raise LabError("doc.key_refused", key=name, known=known, **nearest(name, known))
        if login is not None:
            username, password = login
            arguments += as_bytes(username), as_bytes(password)
        if statuses is not None:
            statuses = frozenset(map(int, [statuses] if isinstance(statuses, int) else statuses))
        return _Rare(login is not None, timeout, follows, statuses)

    def _add_headers(self, arguments: list[bytes], headers: Any) -> tuple[str, ...]:
        """Add the values of the call's and the user's headers, and give their names."""
        names, own = [], self._fields
        if headers:
            own = own.copy() if own else own
            for name, value in _pairs(headers):
                names.append(name)
                arguments.append(as_bytes(value))
                if own:
                    own.pop(name.lower(), None)
        for name, value in own.values():
            names.append(name)
            arguments.append(as_bytes(value))
        return tuple(names)

    def _node(
        self,
        step: str,
        method: str,
        content_type: str,
        has_body: bool,
        names: tuple[str, ...],
        rare: "_Rare",
    ) -> Http:
        """The arguments are the URL, any body, each header's value, and then any login."""
        defaults, first = self._session.scripts.defaults, 1 + has_body
        own = {name.lower() for name in names}
        headers = [each for each in defaults.headers if each[0].lower() not in own]
        headers += [(name, Given(first + at)) for at, name in enumerate(names)]
        untyped = [each for each in headers if each[0].lower() != "content-type"]
        # A multipart body is unreadable unless its type names our boundary.
        if content_type and (untyped == headers or content_type.startswith("multipart/")):
            headers = [*untyped, ("Content-Type", content_type)]
        fields: dict[str, Any] = asdict(defaults) | {"headers": headers}
        del fields["proto"]
        fields |= {
            "method": method.upper(),
            "url": Given(0),
            "body": Given(1) if has_body else None,
        }
        fields["timeout_ms"] = timeout_ms(rare.timeout, defaults.timeout_ms)
        if rare.has_login:
            fields["auth"] = written.BasicAuth(
                Given(first + len(names)), Given(first + len(names) + 1)
            )
        elif "authorization" in own:
            fields["auth"] = None
        if rare.follow_redirects is not None:
            fields["follow_redirects"] = rare.follow_redirects
        return Http(id=step, request=written.Request(**fields))


def _pairs(given: Any) -> Any:
    return given.items() if type(given) is dict or isinstance(given, Mapping) else given


def _as_field(value: Any) -> bytes:
    """As httpx has it, booleans are written as in JSON."""
    if isinstance(value, (str, bytes)):
        return as_bytes(value)
    return _WORDS[value] if value is None or isinstance(value, bool) else str(value).encode()


def _as_form(given: Any) -> bytes:
    pieces: list[bytes] = []
    if type(given) is dict:
        for name, value in given.items():
            _add_field(pieces, name, value)
    else:
        for name, value in _pairs(given):
            _add_field(pieces, name, value)
    return octets.joined(pieces)


def _add_field(pieces: list[bytes], name: Any, value: Any) -> None:
    if isinstance(value, (list, tuple)):
        for each in value:
            _add_field(pieces, name, each)
        return
    if pieces:
        pieces.append(b"&")
    pieces.append(FORM.encode(_as_field(name)))
    pieces.append(b"=")
    pieces.append(FORM.encode(_as_field(value)))
