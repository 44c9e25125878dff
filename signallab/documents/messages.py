"""Pieces that nodes, emulators, signals and single sends have in common."""

import math
import re
import struct
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from signallab.documents import field_rules
from signallab.documents.attachments import File
from signallab.documents.bodies import FormFields, FormParts
from signallab.documents.fields import Part, about
from signallab.documents.tls import ConnectTo, Tls
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.templating.hexadecimal import from_hex
from signallab.templating.matching import Mode, Op
from signallab.text import as_text, cut

MAX_SEED = 2**53 - 1

Seed = Annotated[int, about(ge=0, le=MAX_SEED)]
Port = Annotated[int, about(ge=1, le=65_535)]
Timeout = Annotated[int, about(ge=1, le=120_000)]
Pause = Annotated[int, about(ge=0, le=60_000)]
Status = Annotated[int, about(ge=100, le=599)]
Qos = Annotated[int, about(ge=0, le=2)]
Name = Annotated[str, about(rule=field_rules.name, accept=field_rules.trimmed)]
Bind = Annotated[str, about("IP:port", rule=field_rules.bind)]
Method = Annotated[str, about(rule=field_rules.token, accept=field_rules.upper_case)]
Templated = Annotated[str, about(scope="run")]
Payload = Annotated[str, about(scope="run", accept=field_rules.json_as_text)]
Pattern = Annotated[str, about(scope="run", rule=field_rules.pattern)]
Expected = Annotated[str, about(scope="run", rule=field_rules.expected)]
Headers = Annotated[
    list[
        tuple[
            Annotated[str, about(scope="run", rule=field_rules.header_name)],
            Annotated[str, about(scope="run", rule=field_rules.header_value)],
        ]
    ],
    about(accept=field_rules.pairs, max_length=256),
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


Auth = NoAuth | BasicAuth | DigestAuth | BearerAuth


HttpVersion = Literal["1.1", "2", "auto"]
StreamKind = Literal["sse", "lines", "openai"]


class Request(Part, kw_only=True):
    """An HTTP request, and how its answer is read."""

    method: Method = "GET"
    url: Annotated[
        str, about(scope="run", rule=field_rules.http_url, accept=field_rules.trimmed, min_length=1)
    ]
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
    reuse: Annotated[bool, about("false: a new connection for each request")] = True
    follow_redirects: bool = True
    stream: Annotated[StreamKind, about("read the answer as events")] | None = None
    stream_max_ms: Annotated[Timeout, about("cut the stream off then")] | None = None
    stream_max_events: Annotated[int, about(ge=1, le=10**9)] | None = None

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


OscType = Literal["int", "float", "str", "long", "double", "bool", "blob", "nil"]
OscValue = int | float | str | bool | bytes | None

_OSC_NUMBERS = {"int": ">i", "long": ">q", "float": ">f", "double": ">d"}
_TRUTHS = dict.fromkeys(("true", "1", "yes", "on"), True)
_TRUTHS |= dict.fromkeys(("false", "0", "no", "off", ""), False)


def osc_value(kind: OscType, value: Any) -> OscValue:
    """Read a JSON value or rendered text as an OSC type. Nothing, or empty text, is its zero."""
    text = "" if value is None else as_text(value)
    try:
        if kind in _OSC_NUMBERS:
            number = _osc_number(text.strip() or "0", whole=kind in ("int", "long"))
            struct.pack(_OSC_NUMBERS[kind], number)
            return number
        if kind == "bool":
            return _TRUTHS[text.strip().lower()]
        if kind == "blob":
            return bytes(value) if isinstance(value, list) else from_hex(text)
        if "\0" not in text:
            return text if kind == "str" else None
    except (ValueError, TypeError, KeyError, OverflowError, struct.error):
        pass
    raise LabError("node.osc_value", type=kind, value=cut(text, 60))


def _osc_number(text: str, *, whole: bool) -> int | float:
    if whole and text.lstrip("+-").isdecimal():
        return int(text)
    number = float(text)
    if not math.isfinite(number) or (whole and not number.is_integer()):
        raise ValueError(text)
    return int(number) if whole else number


def osc_rule(text: str, owner: "OscArg") -> None:
    """Require text that can be read as the argument's OSC type."""
    osc_value(owner.type, text)


class OscArg(Part):
    """One typed argument. A bare number, string, boolean or null works too."""

    type: OscType
    value: Annotated[Any, about("blob: bytes or hex", scope="run", rule=osc_rule)] = None

    def faults(self) -> Iterator[Problem]:
        if not isinstance(self.value, str):
            try:
                osc_value(self.type, self.value)
            except LabError as error:
                yield error.problem.at(field="value")


def typed_osc_arg(value: Any) -> Any:
    """Give a bare JSON value the OSC type that suits it."""
    if isinstance(value, dict | list):
        return value
    kind = {bool: "bool", int: "int", float: "float", str: "str"}.get(type(value), "nil")
    if kind == "int" and not -(2**31) <= value < 2**31:
        kind = "long"
    if kind == "str" and re.fullmatch(r"\{\{\s*wave\([^{}]*\)\s*\}\}", value):
        kind = "float"
    return {"type": kind, "value": value}


OscArgs = Annotated[list[Annotated[OscArg, about(accept=typed_osc_arg)]], about(max_length=1024)]


# A condition on one argument of a received OSC message, which must hold for a wait to take it.
class ArgTest(Part, kw_only=True):
    index: Annotated[int, about("from 0", ge=0, le=1023)]
    op: Op = "eq"
    value: Expected = ""


ArgTests = Annotated[list[ArgTest], about(max_length=16)]


# A message body that is written as text and sent as UTF-8.
class TextPayload(Part, tag_field="kind", tag="text"):
    text: Annotated[str, about(scope="request", accept=field_rules.json_as_text)] = ""

    def data(self) -> bytes:
        return self.text.encode()


# A binary message body, written as hex digits.
class HexPayload(Part, tag_field="kind", tag="hex"):
    hex: Annotated[str, about(scope="request", rule=field_rules.hex_text)] = ""

    def data(self) -> bytes:
        return from_hex(self.hex)


class Expectation(Part):
    """What a message must be like to count as the answer."""

    mode: Mode = "any"
    pattern: Pattern = ""
    timeout_ms: Timeout = 2000
