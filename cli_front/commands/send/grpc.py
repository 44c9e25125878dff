"""`signallab send grpc`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cli_front.commands.send.base import ask
from cli_front.options import Engine, Headers, parse_body, parse_headers
from cli_front.output import Output
from cli_front.request_options import Resolve, StreamMaxEvents, StreamMaxMs, connect_to
from cli_front.tls_options import TlsOptions
from signallab.documents.reading import read
from signallab.errors import located
from signallab.preparing.sources import checked
from signallab.problems import Exit, problem
from signallab.protocols.grpc.commands import GrpcCall, GrpcResponse
from signallab.protocols.grpc.nodes import GrpcStatus, parse_server, split_url
from signallab.protocols.grpc.protos import ProtoFile
from signallab.text import compact_json


async def grpc(
    *,
    target: Annotated[str, Argument(metavar="HOST:PORT", help="Or grpcs://HOST:PORT for TLS.")],
    method: Annotated[str, Argument(metavar="[SERVICE/METHOD]", show_default=False)] = "",
    body: Annotated[
        str | None,
        Option("--body", "--message", metavar="JSON|@FILE", help="The message; @- is stdin."),
    ] = None,
    header: Headers = None,
    proto: Annotated[
        str | None, Option(metavar="FILE", help="A .proto or a descriptor set, if no reflection.")
    ] = None,
    expect_status: Annotated[str, Option(metavar="NAME", help="Fail on any other status.")] = "OK",
    timeout: Annotated[int, Option(metavar="MS", help="For the whole call.")] = 10_000,
    stream_max_ms: StreamMaxMs = None,
    stream_max_events: StreamMaxEvents = None,
    resolve: Resolve = None,
    tls_options: TlsOptions,
    engine: Engine,
    out: Output,
) -> Exit:
    """Call one gRPC method. Each message of the answer is a line of JSON on stdout."""
    if not method:
        target, method = split_url(target)
    with located(field="expect-status"):
        expected = read(expect_status, GrpcStatus)[0]
    command = checked(
        GrpcCall,
        target=target,
        method=method,
        message=parse_body(body),
        metadata=parse_headers(header),
        proto=proto and {"name": proto} | ProtoFile.read(Path(proto)),
        tls=tls_options.tls(),
        connect_to=connect_to(resolve, f"grpc://{parse_server(target)[0]}"),
        timeout_ms=timeout,
        stream_max_ms=stream_max_ms,
        stream_max_events=stream_max_events,
    )
    response = await ask(command, engine, out)
    _show(command, response, out)
    if response.status == expected:
        return Exit.PASSED
    wrong = problem("cli.status", actual=response.status, expected=expected)
    return out.failure([wrong], Exit.FAILED)


def _show(command: GrpcCall, response: GrpcResponse, out: Output) -> None:
    out.event("response", response)
    out.note(response.sentence(command.method, out.words), "faint")
    if response.stream:
        out.note(response.stream.sentence(out.words), "faint")
    messages = response.json if response.stream else [response.json]
    if not out.json:
        out.body("".join(f"{compact_json(each)}\n" for each in messages if each is not None))
    if response.truncated:
        out.warn([problem("grpc.stream_cut", kept=len(messages))])


COMMANDS = {"grpc": grpc}
