"""`signallab send http`."""

from typing import Annotated

from typer import Argument, Option

from cli_front.commands.send.base import Url, User, ask, login, show
from cli_front.options import Body, Engine, Headers, at_most_one, parse_body, parse_headers
from cli_front.output import Output
from signallab.commands.sends import HttpRequest, HttpResponse
from signallab.errors import Exit, LabError, problem
from signallab.sources import checked


async def http(
    *,
    method: Annotated[str, Argument(metavar="METHOD")],
    url: Url,
    header: Headers = None,
    body: Body = None,
    expect_status: Annotated[
        int | None, Option(metavar="N", min=100, max=599, help="Fail on any other status.")
    ] = None,
    timeout: Annotated[int, Option(metavar="MS", help="For the whole exchange.")] = 10_000,
    user: User = None,
    digest: Annotated[bool, Option("--digest", help="Log in by Digest, not Basic.")] = False,
    bearer: Annotated[str | None, Option(metavar="TOKEN", help="Send this token.")] = None,
    engine: Engine,
    out: Output,
) -> Exit:
    """Send one HTTP request. The body goes to stdout, and the status to stderr."""
    at_most_one(user=user, bearer=bearer)
    if digest and user is None:
        raise LabError("cli.needs", option="--digest", other="--user")
    auth = None if bearer is None else {"scheme": "bearer", "token": bearer}
    if user is not None:
        auth = {"scheme": "digest" if digest else "basic", **login(user)}
    request = {"method": method, "url": url, "headers": parse_headers(header), "auth": auth}
    request |= {"body": parse_body(body)}
    command = checked(HttpRequest, request={**request, "timeout_ms": timeout})
    response = await ask(command, engine, out)
    show(command, response, out)
    if expect_status not in (None, response.status):
        wrong = problem("cli.status", actual=response.status, expected=expect_status)
        return out.failure([wrong], Exit.FAILED)
    return Exit.PASSED


@show.register
def _show_response(command: HttpRequest, response: HttpResponse, out: Output, **more: str) -> None:
    if not response.status:
        raise LabError(response.failure(command.request.url))
    out.event("response", response, **more)
    status = f"HTTP {response.status} {response.status_text}".rstrip()
    out.note(f"{status}, {response.latency_ms:.1f} ms, {response.body_bytes} B", "faint")
    if not out.json:
        exact = response.body_hex or ""  # With a secret masked in it, it is hex no longer.
        out.body(response.body, bytes.fromhex(exact) if exact.isascii() else b"")
    if response.truncated:
        out.warn([problem("cli.body_cut", size=response.body_bytes)])


COMMANDS = {"http": http}
