"""The tool that sends one HTTP request."""

from mcp_front.tool import Answer, Arguments, Call, tool
from mcp_front.tools.arguments import Headers
from mcp_front.tools.sends.base import deliver, worded
from signallab.commands import sends
from signallab.documents import messages
from signallab.documents.messages import Auth, Method, Payload, Timeout
from signallab.errors import LabError, problem
from signallab.text import CUT

MAX_BODY = 16 * 1024


class Http(Arguments, kw_only=True):
    method: Method = "GET"
    url: str
    headers: Headers = []
    body: Payload | None = None
    timeout_ms: Timeout = 10_000
    auth: Auth | None = None


@tool()
async def send_http(arguments: Http, call: Call) -> Answer:
    """Send one HTTP request, and get the status, latency, headers and the body's first 16 KiB."""
    request = messages.Request(
        **{name: getattr(arguments, name) for name in Http.__struct_fields__}
    )
    return await deliver(sends.HttpRequest(request), call)


@worded.register
def _response(command: sends.HttpRequest, response: sends.HttpResponse, call: Call) -> Answer:
    if not response.status:
        raise LabError(response.failure(command.request.url))
    whole = response.body.encode()
    body = whole[:MAX_BODY].decode(errors="ignore")
    is_cut = response.truncated or len(whole) > MAX_BODY
    shown = ("status", "status_text", "latency_ms", "headers")
    return Answer(
        {name: getattr(response, name) for name in shown}
        | {"body": body, "body_bytes": response.body_bytes, "truncated": is_cut},
        call.words.text(
            "mcp.response",
            status=f"{response.status} {response.status_text}".strip(),
            ms=response.latency_ms,
            count=response.body_bytes,
        ),
        [*(f"{name}: {value}" for name, value in response.headers), f"\n{body}{CUT * is_cut}"],
        [problem("mcp.body_cut", bytes=response.body_bytes)] if is_cut else [],
    )
