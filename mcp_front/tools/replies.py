"""The replies to single sends, worded for a model."""

from functools import singledispatch
from typing import Any

from mcp_front.tool import ToolCall, ToolResult
from signallab.command_types import SingleSend
from signallab.errors import LabError
from signallab.problems import problem
from signallab.protocols.grpc.commands import GrpcCall, GrpcResponse
from signallab.protocols.http.commands import HttpRequest, HttpResponse
from signallab.protocols.mcp.commands import McpCall, McpResponse
from signallab.protocols.mqtt.commands import MqttPublishOnce
from signallab.protocols.osc.commands import OscSend
from signallab.protocols.udp.commands import BroadcastResult, BroadcastSend
from signallab.text import CUT, compact_json

MAX_BODY = 16 * 1024


@singledispatch
def worded(command: SingleSend[Any], reply: Any, call: ToolCall) -> ToolResult:
    """A reply as the tool's answer. One whose command is not registered below is given as JSON."""
    return ToolResult(reply)


@worded.register
def _http_response(command: HttpRequest, response: HttpResponse, call: ToolCall) -> ToolResult:
    if not response.status:
        raise LabError(response.failure(command.request.url))
    whole = response.body.encode()
    body = whole[:MAX_BODY].decode(errors="ignore")
    is_cut = response.truncated or len(whole) > MAX_BODY
    shown = ("status", "status_text", "latency_ms", "headers")
    more = {name: getattr(response, name) for name in ("version", "stream")}
    times = [response.stream.sentence(call.words)] if response.stream else []
    return ToolResult(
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


@worded.register
def _grpc_response(command: GrpcCall, response: GrpcResponse, call: ToolCall) -> ToolResult:
    lines = [response.stream.sentence(call.words)] if response.stream else []
    lines += [f"{name}: {value}" for name, value in (*response.headers, *response.trailers)]
    messages = response.json if response.stream else [response.json]
    return ToolResult(
        response,
        response.sentence(command.method, call.words),
        [*lines, *(compact_json(each) for each in messages if each is not None)],
        [problem("grpc.stream_cut", kept=len(messages))] if response.truncated else [],
    )


@worded.register
def _mcp_response(command: McpCall, response: McpResponse, call: ToolCall) -> ToolResult:
    summary = response.sentence(command.tool, call.words)
    return ToolResult(response, summary, [compact_json(response.result)])


@worded.register
def _published(command: MqttPublishOnce, reply: str, call: ToolCall) -> ToolResult:
    summary = command.summary(call.words)
    return ToolResult({"sent": True, "summary": summary}, warnings=command.warnings(reply))


@worded.register
def _osc_sent(command: OscSend, reply: int, call: ToolCall) -> ToolResult:
    summary = call.words.text("step.sent", count=reply, target=command.target)
    return ToolResult({"sent": True, "bytes": reply}, summary, ())


@worded.register
def _udp_sent(_: BroadcastSend, reply: BroadcastResult, call: ToolCall) -> ToolResult:
    size = reply.bytes // max(reply.packets, 1)
    summary = call.words.text("step.sent", count=size, target=reply.resolved)
    return ToolResult({"sent": reply.packets > 0, "result": reply}, summary)
