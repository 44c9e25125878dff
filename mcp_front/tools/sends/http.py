"""The tool that sends one HTTP request."""

from typing import Annotated, Any

import msgspec

from mcp_front.tool import Answer, Arguments, Call, shown_as, tool
from mcp_front.tools.arguments import Headers
from mcp_front.tools.sends.base import TlsArgument, deliver, with_files, worded
from signallab.documents.fields import about
from signallab.documents.messages import Method, Payload, Timeout
from signallab.errors import LabError
from signallab.network.addresses import with_scheme
from signallab.problems import problem
from signallab.protocols.http.commands import HttpRequest, HttpResponse
from signallab.protocols.http.request import Auth, HttpVersion, Request, StreamKind
from signallab.text import CUT

MAX_BODY = 16 * 1024


class Http(Arguments, kw_only=True):
    """The arguments of `send_http`: one request, and limits on reading a streamed response."""

    method: Method = "GET"
    url: str
    headers: Headers = []
    body: Payload | None = None
    timeout_ms: Timeout = 10_000
    auth: Auth | None = None
    body_file: str = ""
    form: dict[str, Any] = {}
    multipart: Annotated[
        Any, shown_as(type="object", description='{name: text or {"file": path}}')
    ] = None
    version: HttpVersion = "1.1"
    tls: TlsArgument = {}
    connect_to: Annotated[str, about("use this address for the URL's host")] = ""
    stream: StreamKind | None = None
    stream_max_ms: int = 0
    stream_max_events: int = 0

    @classmethod
    def accept(cls, value: Any) -> Any:
        return Request.accept(value)


@tool()
async def send_http(arguments: Http, call: Call) -> Answer:
    """Send one HTTP request, and get the status, latency, headers and the body's first 16 KiB."""
    # Models fill in the arguments that they do not use, so an empty one counts as absent.
    given = {name: value for name, value in msgspec.to_builtins(arguments).items() if value}
    if arguments.body == "" and not given.keys() & {"body_file", "form", "multipart"}:
        given["body"] = ""
    request = await with_files(Request, **given | {"url": with_scheme(arguments.url)})
    return await deliver(HttpRequest(request), call)


@worded.register
def _response(command: HttpRequest, response: HttpResponse, call: Call) -> Answer:
    if not response.status:
        raise LabError(response.failure(command.request.url))
    whole = response.body.encode()
    body = whole[:MAX_BODY].decode(errors="ignore")
    is_cut = response.truncated or len(whole) > MAX_BODY
    shown = ("status", "status_text", "latency_ms", "headers")
    more = {name: getattr(response, name) for name in ("version", "stream")}
    times = [response.stream.sentence(call.words)] if response.stream else []
    return Answer(
        {name: getattr(response, name) for name in shown}
        | {name: value for name, value in more.items() if value}
        | {"body": body, "body_bytes": response.body_bytes, "truncated": is_cut},
        call.words.text(
            "mcp.response",
            status=f"{response.status} {response.status_text}".strip(),
            ms=response.latency_ms,
            count=response.body_bytes,
        ),
        [
            *times,
            *(f"{name}: {value}" for name, value in response.headers),
            f"\n{body}{CUT * is_cut}",
        ],
        [problem("mcp.body_cut", bytes=response.body_bytes)] if is_cut else [],
    )
