"""A single HTTP request."""

from msgspec import UNSET

from signallab.errors import LabError
from signallab.protocols.http.commands import MAX_DOWNLOAD, MAX_SHOWN, HttpRequest, HttpResponse
from signallab.protocols.http.nodes import Http
from signallab.settings import EngineOptions
from signallab.wording import wording
from workers.engine.answers import RawHeaders
from workers.engine.once import send_once
from workers.protocols.http.answers import HttpAnswer
from workers.protocols.http.bodies import as_declared_text
from workers.protocols.http.events import Events


async def send(command: HttpRequest, options: EngineOptions) -> HttpResponse:
    """On a new connection, so that the latency includes connecting. A failure of the network is
    in the response."""
    limit = MAX_DOWNLOAD if command.download else MAX_SHOWN
    answer, failure = await send_once(Http(id="", request=command.request), options, limit)
    try:
        if failure:
            raise LabError(failure)
        assert isinstance(answer, HttpAnswer)
        return _response(answer, is_download=command.download)
    except LabError as error:
        family, _, cause = error.code.partition(".")
        if family not in ("transport", "http"):
            raise
        error.problem.field = None  # The command has only one place that this could be about.
        return HttpResponse(
            ok=False,
            status=0,
            latency_ms=answer.latency_ms,
            cause=cause if family == "transport" else "failed",
            problem=error.problem,
            error=wording().problem(error.problem),
        )


def shown_headers(headers: RawHeaders) -> list[tuple[str, str]]:
    """As a reply has them, with names in lower case."""
    return [
        (name.decode(errors="replace").lower(), value.decode(errors="replace"))
        for name, value in headers
    ]


def _response(answer: HttpAnswer, *, is_download: bool) -> HttpResponse:
    sink, kept = answer.sink, answer.body
    assert sink
    text = as_declared_text(answer.content_type(), kept)
    # A download is saved as it came, in whatever charset.
    needs_bytes = "\ufffd" in text or (is_download and text.encode(errors="replace") != kept)
    return HttpResponse(
        ok=200 <= answer.outcome < 300,
        status=answer.outcome,
        status_text=answer.reason(),
        version=answer.version(),
        latency_ms=answer.latency_ms,
        headers=shown_headers(answer.headers()),
        body=text,
        body_hex=kept.hex() if needs_bytes else UNSET,
        body_bytes=sink.plain_size if isinstance(sink, Events) else sink.size,
        truncated=sink.size > sink.limit,
        stream=sink.summary() if isinstance(sink, Events) else UNSET,
    )


SENDS = {HttpRequest: send}
