"""`user.http`, and the answers that it gives. This is a hot path."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import asdict

from signallab.documents.rendering import Given
from signallab.errors import LabError
from signallab.problems import problem
from signallab.protocols.http import request as written
from signallab.protocols.http.nodes import Http
from signallab.runtime import octets
from signallab.scripts.user import RequestFailed
from signallab.templating.escaping import FORM
from signallab.text import cut
from workers.engine.answers import MAX_BODY, excerpt, whole_body
from workers.protocols.http.answers import HttpAnswer
from workers.protocols.http.bodies import decompressed
from workers.scripts.headers import Headers
from workers.scripts.requests import Kinds, Request, as_bytes, timeout_ms
from workers.scripts.uploads import multipart

_encode_json = msgspec.json.Encoder().encode
_decode_json = msgspec.json.Decoder().decode
_WORDS = {True: b"true", False: b"false", None: b""}


class Response:
    """See `signallab.Response`."""

    def __init__(self, answer: HttpAnswer, sent: Any) -> None:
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
        content = whole_body(self._answer)
        try:
            return _decode_json(content)
        except msgspec.DecodeError:
            pass
        return json.loads(content)  # It reads NaN too, and raises what scripts expect to catch.

    def raise_for_status(self) -> "Response":
        if not self.is_success:
            detail = excerpt(self._answer)
            raise RequestFailed(problem("script.status", status=self.status_code, detail=detail))
        return self

    def __repr__(self) -> str:
        return f"<Response [{self.status_code}]>"


class HttpRequest(Request):
    def read(self) -> Any:
        answer: Any = self.answer
        if not isinstance(answer, HttpAnswer) or answer.outcome < 100:
            raise self.failure()
        assert self.outgoing is not None
        return Response(answer, self.outgoing.source)


class HttpClient:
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
        return self.request("GET", url, **options)

    def post(self, url: str, **options: Any) -> Any:
        return self.request("POST", url, **options)

    def put(self, url: str, **options: Any) -> Any:
        return self.request("PUT", url, **options)

    def patch(self, url: str, **options: Any) -> Any:
        return self.request("PATCH", url, **options)

    def delete(self, url: str, **options: Any) -> Any:
        return self.request("DELETE", url, **options)

    def head(self, url: str, **options: Any) -> Any:
        return self.request("HEAD", url, **options)

    def options(self, url: str, **options: Any) -> Any:
        return self.request("OPTIONS", url, **options)

    def request(
        self,
        method: str,
        url: str,
        *,
        name: str = "",
        params: Any = None,
        data: Any = None,
        json: Any = None,
        files: Any = None,
        content: Any = None,
        headers: Any = None,
        auth: Any = None,
        timeout: float | None = None,
        follow_redirects: bool | None = None,
        expect_status: Any = None,
    ) -> Any:
        step = self._kinds.step_name(name)
        body, content_type = self._body(data, json, files, content)
        arguments = [self._url(url, params), body]
        names = self._add_headers(arguments, headers, content_type)
        if auth is not None:
            username, password = auth
            arguments += as_bytes(username), as_bytes(password)
        if expect_status is not None:
            statuses = [expect_status] if isinstance(expect_status, int) else expect_status
            expect_status = frozenset(map(int, statuses))
        key = (
            step,
            method,
            names,
            bool(body),
            auth is not None,
            timeout,
            follow_redirects,
            expect_status,
        )
        kind = self._kinds.by_key.get(key)
        if kind is None:
            kind = self._kinds.add(key, self._node(*key[:-1]), expect_status)
        return HttpRequest(self._session, step, kind, arguments)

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

    def _body(self, data: Any, value: Any, files: Any, content: Any) -> tuple[bytes, bytes]:
        """The body and its type, which is empty if it implies none."""
        given = (value is not None) + (content is not None) + (data is not None or bool(files))
        if given > 1:
            raise LabError("command.one_of", names=["data", "json", "content"])
        if value is not None:
            return _encode_json(value), b"application/json"
        if files:
            return multipart(_fields(data or ()), _pairs(files), self._session.root.scope)
        if data is not None and not isinstance(data, (str, bytes)):
            return _as_form(data), b"application/x-www-form-urlencoded"
        return as_bytes(data or content or b""), b""

    def _add_headers(
        self, arguments: list[bytes], headers: Any, content_type: bytes
    ) -> tuple[str, ...]:
        """Add their values to the arguments, and give their names."""
        fields = self._fields
        if headers:
            fields = dict(fields)
            for name, value in _pairs(headers):
                fields[name.lower()] = name, value
        # A multipart body is unreadable unless its type names our boundary.
        has_type = bool(content_type) and (
            "content-type" not in fields or content_type.startswith(b"multipart/")
        )
        names = []
        for lower, (name, value) in fields.items():
            if not (has_type and lower == "content-type"):
                names.append(name)
                arguments.append(as_bytes(value))
        if has_type:
            names.append("Content-Type")
            arguments.append(content_type)
        return tuple(names)

    def _node(
        self,
        step: str,
        method: str,
        names: tuple[str, ...],
        has_body: bool,
        has_login: bool,
        timeout: float | None,
        follow_redirects: bool | None,
    ) -> Http:
        """The arguments are the URL, the body, each header's value, and then the login."""
        defaults = self._session.scripts.defaults
        fields = asdict(defaults)
        del fields["proto"]
        own = {name.lower() for name in names}
        fields["headers"] = [each for each in defaults.headers if each[0].lower() not in own]
        fields["headers"] += [(name, Given(2 + at)) for at, name in enumerate(names)]
        fields |= {
            "method": method.upper(),
            "url": Given(0),
            "body": Given(1) if has_body else None,
        }
        fields["timeout_ms"] = timeout_ms(timeout, defaults.timeout_ms)
        if has_login:
            fields["auth"] = written.BasicAuth(Given(2 + len(names)), Given(3 + len(names)))
        elif "authorization" in own:
            fields["auth"] = None
        if follow_redirects is not None:
            fields["follow_redirects"] = follow_redirects
        return Http(id=step, request=written.Request(**fields))


def _pairs(given: Any) -> Any:
    return given.items() if type(given) is dict or isinstance(given, Mapping) else given


def _fields(given: Any) -> list[tuple[str, bytes]]:
    """As httpx has it: a list repeats its name, and booleans are written as in JSON."""
    fields = []
    for name, value in _pairs(given):
        for each in value if isinstance(value, (list, tuple)) else (value,):
            if each is None or isinstance(each, bool):
                fields.append((name, _WORDS[each]))
            else:
                fields.append((name, each if isinstance(each, bytes) else str(each).encode()))
    return fields


def _as_form(given: Any) -> bytes:
    pieces: list[bytes] = []
    for name, value in _fields(given):
        if pieces:
            pieces.append(b"&")
        pieces.append(FORM.encode(str(name).encode()))
        pieces.append(b"=")
        pieces.append(FORM.encode(value))
    return octets.joined(pieces)
