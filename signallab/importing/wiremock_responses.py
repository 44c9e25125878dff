"""The `response` of a WireMock mapping, as a route's."""

import base64
import math
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from signallab.documents.emulators.base import MAX_BODY
from signallab.documents.files import read_bytes
from signallab.errors import LabError
from signallab.importing.journey import CONNECTION_HEADERS
from signallab.importing.loose import Json, Notes, header, items, number, obj, text
from signallab.importing.recorded import response_of
from signallab.importing.wiremock_templates import template_of
from signallab.protocols.http.bodies import charset_of
from signallab.protocols.http.emulator import MAX_BINARY_BODY
from signallab.text import compact_json, cut

_MAX_DELAY_MS = 60_000
_MAX_CHUNKS = 1000
_MAX_HEADERS = 63
#: How many standard deviations above its median a normal distribution's 99th percentile lies.
_P99_SIGMAS = 2.3263
_TEMPLATING = "response-template"
_CARRIED_OVER = (
    *("status", "headers", "body", "jsonBody", "base64Body", "bodyFileName", "fault"),
    *("fixedDelayMilliseconds", "delayDistribution", "chunkedDribbleDelay", "transformers"),
    "fromConfiguredStub",
)


def wiremock_response(
    given: Json, variables: dict[str, int], bodies: Path | None, notes: Notes
) -> Json:
    """`variables` are those of the path template, and `bodies` is the `__files` folder."""
    transformers = [text(each) for each in items(given.get("transformers"))]
    for key in (*(key for key in given if given[key]), *transformers):
        if key == "proxyBaseUrl":
            notes.warn("wiremock.not_sent", what=key)
        elif key not in (*_CARRIED_OVER, _TEMPLATING):
            _differs(key, notes)
    body = _body(given, bodies, notes)
    headers = _headers(given, len(body), notes)
    response = response_of(int(number(given.get("status"), 200)), headers, body)
    if _TEMPLATING in transformers:
        _fill_in(response, lambda written: template_of(written, variables, notes), notes)
    # WireMock sends the bytes as they are. Given text, the emulator would encode it as declared.
    charset = charset_of(header(headers, "content-type").encode())
    if "body" in response and (header(headers, "content-encoding") or not _is_alike(body, charset)):
        if response.pop("body") != response_of(200, [], body)["body"]:
            notes.warn("wiremock.unrendered", what="body")
        response["body_base64"] = base64.b64encode(body).decode()
    fault = text(given.get("fault"))
    if fault:
        response["fault"] = (
            "reset"  # Each of WireMock's faults leaves the client without an answer.
        )
        if fault != "CONNECTION_RESET_BY_PEER":
            notes.warn("wiremock.fault", what=cut(fault, 100))
    return _dribbled(response, obj(given.get("chunkedDribbleDelay")), body, notes) | _delays(
        given, notes
    )


def _differs(what: str, notes: Notes) -> None:
    notes.warn("wiremock.other_answer", what=cut(what, 100))


def _is_alike(body: bytes, charset: str) -> bool:
    """Whether the charset writes this UTF-8 text with the same bytes."""
    try:
        return body.decode().encode(charset) == body
    except (UnicodeError, LookupError):
        return False


def _headers(given: Json, length: int, notes: Notes) -> list[tuple[str, str]]:
    listed = [
        (name, text(each))
        for name, value in obj(given.get("headers")).items()
        for each in items(value) or [value]
    ]
    if header(listed, "content-length") not in ("", str(length)):
        _differs("Content-Length", notes)
    headers = [pair for pair in listed if pair[0].lower() not in CONNECTION_HEADERS]
    if len(headers) > _MAX_HEADERS:
        _differs(f"headers > {_MAX_HEADERS}", notes)
    is_typed = not length or header(headers, "content-type")
    return headers[:_MAX_HEADERS] + ([] if is_typed else [("Content-Type", "")])


def _fill_in(response: Json, template: Callable[[str], str], notes: Notes) -> None:
    """Turn the texts of a response, which are escaped, into templates."""
    headers = response.get("headers", {})
    if isinstance(headers, dict):
        headers.update({name: template(value) for name, value in headers.items()})
    else:
        headers[:] = [[name, template(value)] for name, value in headers]
    if "body" in response:
        response["body"] = template(response["body"])
    elif b"{{" in base64.b64decode(response.get("body_base64", "")):
        notes.warn("wiremock.unrendered", what="body")


def _dribbled(response: Json, dribble: Json, body: bytes, notes: Notes) -> Json:
    count = int(min(number(dribble.get("numberOfChunks")), len(body), _MAX_CHUNKS))
    if count <= 0:
        return response
    after_ms = min(round(number(dribble.get("totalDuration")) / count), _MAX_DELAY_MS)
    if "{{" in response.get("body", "").replace("\\{{", "") or len(body) > count * MAX_BODY:
        _differs("chunkedDribbleDelay", notes)
        return response
    cuts = [len(body) * at // count for at in range(count + 1)]
    chunks = [{"after_ms": after_ms, "hex": body[start:end].hex()} for start, end in pairwise(cuts)]
    return {key: response[key] for key in response if not key.startswith("body")} | {
        "chunks": chunks
    }


def _body(given: Json, bodies: Path | None, notes: Notes) -> bytes:
    """The response's body. Of several keys, WireMock takes the first in the order below."""
    if given.get("body") is not None:
        return text(given["body"]).encode(errors="replace")
    if given.get("jsonBody") is not None:
        return compact_json(given["jsonBody"]).encode(errors="replace")
    if "base64Body" in given:
        try:
            return base64.b64decode(text(given["base64Body"]))
        except ValueError:
            _differs("base64Body", notes)
    name = text(given.get("bodyFileName"))
    if name:
        path = (bodies / name.lstrip("/").replace("\0", "")).resolve() if bodies else None
        if bodies and path and path.is_relative_to(bodies.resolve()):
            with suppress(LabError):
                return read_bytes(path, MAX_BINARY_BODY)
        notes.warn("import.file_missing", path=f"__files/{name}")
    return b""


def _delays(given: Json, notes: Notes) -> Json:
    spread = obj(given.get("delayDistribution"))
    fixed = number(given.get("fixedDelayMilliseconds")) + number(spread.get("milliseconds"))
    lower, upper = number(spread.get("lower")), number(spread.get("upper"))
    wanted = {"delay_ms": fixed + lower, "jitter_ms": upper - lower}
    delays: Json = {key: min(round(ms), _MAX_DELAY_MS) for key, ms in wanted.items() if ms > 0}
    if max(wanted.values()) > _MAX_DELAY_MS:
        _differs(f"delay > {_MAX_DELAY_MS} ms", notes)
    if "maxValue" in spread:
        _differs("maxValue", notes)
    median = min(number(spread.get("median")), _MAX_DELAY_MS)
    if median > 0:
        p99 = median * math.exp(_P99_SIGMAS * min(abs(number(spread.get("sigma"))), 10))
        delays["delay"] = {"p50_ms": median, "p99_ms": round(min(p99, _MAX_DELAY_MS), 3)}
    return delays
