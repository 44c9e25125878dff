"""`signallab send http`."""

from typing import Annotated

from typer import Argument, Option

from cli_front.commands.send.base import Url, ask, show
from cli_front.options import Engine
from cli_front.output import Output
from cli_front.request_options import RequestOptions
from signallab.errors import LabError
from signallab.network.addresses import with_scheme
from signallab.preparing.sources import checked
from signallab.problems import Exit, problem
from signallab.protocols.http.commands import MAX_DOWNLOAD, HttpRequest, HttpResponse
from signallab.runtime.outputs import write_output


async def http(
    *,
    method: Annotated[str, Argument(metavar="METHOD")],
    url: Url,
    options: RequestOptions,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Save the whole body here.")
    ] = None,
    no_follow: Annotated[bool, Option("--no-follow", help="Do not follow redirects.")] = False,
    expect_status: Annotated[
        int | None, Option(metavar="N", min=100, max=599, help="Fail on any other status.")
    ] = None,
    timeout: Annotated[int, Option(metavar="MS", help="For the whole exchange.")] = 10_000,
    engine: Engine,
    out: Output,
) -> Exit:
    """Send one HTTP request. The body goes to stdout, and the status to stderr."""
    url = with_scheme(url)
    request = {"method": method, "url": url, "timeout_ms": timeout, **options.fields(url)}
    request["follow_redirects"] = not no_follow
    command = checked(HttpRequest, request=request, download=output is not None)
    response = await ask(command, engine, out)
    if output in (None, "-"):
        show(command, response, out)
    else:
        _save(response, command, str(output), out)
    if expect_status not in (None, response.status):
        wrong = problem("cli.status", actual=response.status, expected=expect_status)
        return out.failure([wrong], Exit.FAILED)
    return Exit.PASSED


@show.register
def _show_response(command: HttpRequest, response: HttpResponse, out: Output, **more: str) -> None:
    _show_status(command, response, out)
    out.event("response", response, **more)
    if not out.json:
        out.body(response.body, response.content())
    if response.truncated:
        out.warn([problem("cli.body_cut", size=response.body_bytes)])


def _show_status(command: HttpRequest, response: HttpResponse, out: Output) -> None:
    if not response.status:
        raise LabError(response.failure(command.request.url))
    name = "HTTP/2" if response.version == "2" else "HTTP"
    status = f"{name} {response.status} {response.status_text}".rstrip()
    out.note(f"{status}, {response.latency_ms:.1f} ms, {response.body_bytes} B", "faint")
    if response.stream:
        out.note(response.stream.sentence(out.words), "faint")


def _save(response: HttpResponse, command: HttpRequest, path: str, out: Output) -> None:
    """Write the body to a file. One that was cut short is refused, as it would look whole."""
    _show_status(command, response, out)
    if response.truncated:
        raise LabError("http.download_too_large", size=response.body_bytes, max=MAX_DOWNLOAD)
    write_output(path, response.content())
    out.event("response", response.without_body(), saved=path)


COMMANDS = {"http": http}
