"""Prints the replies to single sends."""

from functools import singledispatch
from typing import Any

from msgspec import to_builtins

from cli_front.output import Output
from signallab.command_types import SingleSend
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.protocols.grpc.commands import GrpcCall, GrpcResponse
from signallab.protocols.http.commands import MAX_DOWNLOAD, HttpRequest, HttpResponse
from signallab.protocols.mcp.commands import McpCall, McpResponse
from signallab.protocols.mqtt.commands import MqttPublishOnce
from signallab.protocols.osc.commands import OscSend
from signallab.protocols.udp.commands import BroadcastResult, BroadcastSend
from signallab.protocols.ws.commands import WsExchange, WsResult
from signallab.runtime.outputs import write_output
from signallab.text import compact_json


@singledispatch
def show(command: SingleSend[Any], reply: Any, out: Output, **more: str) -> Problem | None:
    """Print a reply, and say what failed. One that is not registered below is shown as JSON."""
    out.event("sent", result=reply, **more)
    out.line(compact_json(to_builtins(reply)))
    return None


@show.register
def _show_http(command: HttpRequest, response: HttpResponse, out: Output, **more: str) -> None:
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


def save_body(response: HttpResponse, command: HttpRequest, path: str, out: Output) -> None:
    """Write the body to a file. One that was cut short is refused, as it would look whole."""
    _show_status(command, response, out)
    if response.truncated:
        raise LabError("http.download_too_large", size=response.body_bytes, max=MAX_DOWNLOAD)
    write_output(path, response.content())
    out.event("response", response.without_body(), saved=path)


@show.register
def _show_grpc(command: GrpcCall, response: GrpcResponse, out: Output, **more: str) -> None:
    out.event("response", response, **more)
    out.note(response.sentence(command.method, out.words), "faint")
    if response.stream:
        out.note(response.stream.sentence(out.words), "faint")
    messages = response.json if response.stream else [response.json]
    if not out.json:
        out.body("".join(f"{compact_json(each)}\n" for each in messages if each is not None))
    if response.truncated:
        out.warn([problem("grpc.stream_cut", kept=len(messages))])


@show.register
def _show_mcp(command: McpCall, response: McpResponse, out: Output, **more: str) -> None:
    out.event("response", response, **more)
    out.note(response.sentence(command.tool, out.words), "faint")
    if not out.json:
        out.body(f"{compact_json(response.result)}\n")


@show.register
def _show_osc(command: OscSend, size: int, out: Output, **more: str) -> None:
    out.event("sent", sent=True, bytes=size, **more)
    out.line(out.words.text("step.sent", count=size, target=command.target))


@show.register
def _show_exchange(_: WsExchange, exchange: WsResult, out: Output, **more: str) -> Problem | None:
    out.event("exchange", exchange, **more)
    handshake, words = exchange.handshake, out.words
    out.note(words.text("cli.connected", url=handshake.url, ms=handshake.ms), "faint")
    if exchange.sent is not None:
        out.note(words.text("step.sent", count=exchange.sent, target=handshake.peer), "faint")
    reply = exchange.reply
    if reply and not out.json:
        out.body(f"{reply.text if reply.kind == 'text' else reply.hex}\n")
    return exchange.closed.error if exchange.reply is None else None


@show.register
def _show_published(command: MqttPublishOnce, summary: str, out: Output, **more: str) -> None:
    out.event("sent", sent=True, summary=summary, **more)
    out.line(command.summary(out.words))
    out.warn(command.warnings(summary))


@show.register
def _show_udp(_: BroadcastSend, reply: BroadcastResult, out: Output, **more: str) -> Problem | None:
    out.event("sent", sent=not reply.errors, result=reply, **more)
    if reply.packets:
        out.line(out.words.text("step.sent", count=reply.bytes, target=reply.resolved))
    if reply.errors:
        return problem("cli.not_sent", count=reply.errors, detail=reply.summary)
    return None
