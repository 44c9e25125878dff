"""An HTTP request as a document writes it, and tests of one that arrives."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from signallab.documents import field_rules
from signallab.documents.attachments import File
from signallab.documents.fields import Part, about
from signallab.documents.messages import EventCount, Expected, Headers, Payload, Templated, Timeout
from signallab.documents.options import option
from signallab.documents.tls import ConnectTo, Tls
from signallab.network.proxies import parse_proxy
from signallab.problems import Problem, problem
from signallab.protocols.http.bodies import FormFields, FormParts
from signallab.templating.matching import Op

Url = Annotated[
    str,
    about(
        scope="run",
        rule=field_rules.http_url,
        accept=field_rules.trimmed,
        is_url=True,
        min_length=1,
    ),
]


# The `auth` of a request that uses no authentication scheme.
class NoAuth(Part, tag_field="scheme", tag="none"):
    pass


# A user name and password, sent with the request as HTTP Basic authentication.
class BasicAuth(Part, tag_field="scheme", tag="basic"):
    username: Templated = ""
    password: Templated = ""


# A user name and password, used to answer the server's HTTP Digest challenge.
class DigestAuth(BasicAuth, tag="digest"):
    pass


# A token, sent as `Authorization: Bearer <token>`.
class BearerAuth(Part, tag_field="scheme", tag="bearer"):
    token: Annotated[str, about(scope="run", rule=field_rules.header_value)]


class OAuth2Auth(Part, kw_only=True, tag_field="scheme", tag="oauth2"):
    """Gets a bearer token, by the password grant if there is a username. Renews it before it
    expires, and after a 401."""

    token_url: Url
    client_id: Templated = ""
    client_secret: Templated = ""
    scope: Templated = ""
    username: Templated = ""
    password: Templated = ""
    client_auth: Literal["basic", "body"] = "basic"
    form: Annotated[FormFields, option(about="such as audience", schema={"type": "object"})] = []

    def faults(self) -> Iterator[Problem]:
        if self.password and not self.username:
            yield problem("node.required", field="username")
        elif not (self.client_id or self.username):
            yield problem("node.required", field="client_id")


Auth = NoAuth | BasicAuth | DigestAuth | BearerAuth | OAuth2Auth


HttpVersion = Literal["1.1", "2", "auto"]
StreamKind = Literal["sse", "lines", "openai", "anthropic"]
#: The kinds whose events are a model's tokens.
MODEL_STREAMS = ("openai", "anthropic")


def _proxy(text: str, _: Any) -> None:
    if text.strip():
        parse_proxy(text)


Proxy = Annotated[str, about("http://user:password@host:port", scope="run", rule=_proxy)]


class Request(Part, kw_only=True):
    """An HTTP request, and how its answer is read."""

    refused = {"before": "script.before_misplaced"}

    method: Annotated[
        str, about(scope="run", rule=field_rules.token, accept=field_rules.upper_case)
    ] = "GET"
    url: Url
    headers: Headers = []
    body: Payload | None = None
    timeout_ms: Annotated[Timeout, about("for the whole exchange")] = 10_000
    auth: Auth | None = None
    body_file: File | None = None
    form: FormFields | None = None
    multipart: FormParts | None = None
    version: HttpVersion = "1.1"
    tls: Tls | None = None
    connect_to: ConnectTo = ""
    proxy: Proxy = ""
    reuse: Annotated[bool, about("false: a new connection for each request")] = True
    follow_redirects: bool = True
    redirect_method: Annotated[
        Literal["usual", "same", "get"],
        about("after a 301, 302 or 303; get and same drop the body"),
    ] = "usual"
    omit_headers: list[Literal["accept", "user-agent"]] = []
    stream: Annotated[StreamKind, about("read the answer as events")] | None = None
    stream_max_ms: Annotated[Timeout, about("cut the stream off then")] | None = None
    stream_max_events: EventCount | None = None

    @classmethod
    def accept(cls, value: Any) -> Any:
        """Add the JSON content type to a body written as an object or array, if it has none."""
        if not isinstance(value, dict) or not isinstance(value.get("body"), dict | list):
            return value
        headers = field_rules.pairs(value.get("headers") or [])
        if not isinstance(headers, list) or any(map(_is_content_type, headers)):
            return value
        return value | {"headers": [*headers, ("Content-Type", "application/json")]}

    def faults(self) -> Iterator[Problem]:
        bodies = ("body", "body_file", "form", "multipart")
        given = [name for name in bodies if getattr(self, name) is not None]
        if len(given) > 1:
            yield problem("node.one_body", field=given[1], names=given)
        if not self.stream and (self.stream_max_ms or self.stream_max_events):
            yield problem("node.required", field="stream")


def _is_content_type(header: Any) -> bool:
    name = header[0] if isinstance(header, list | tuple) and header else ""
    return str(name).strip().lower() == "content-type"


class Condition(Part, kw_only=True):
    """A test of an HTTP request. What is absent is empty."""

    on: Literal["header", "query", "body", "json"]
    name: Annotated[
        str, about("header, key or JSON path", scope="run", rule=field_rules.condition_name)
    ] = ""
    op: Op = "eq"
    value: Expected = ""
