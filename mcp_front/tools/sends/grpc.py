"""The tool that calls one gRPC method."""

from typing import Annotated, Any

import msgspec

from mcp_front.tool import Answer, Arguments, Call, shown_as, tool
from mcp_front.tools.arguments import Headers
from mcp_front.tools.sends.base import TlsArgument, deliver, with_files, worded
from signallab.documents.fields import about
from signallab.documents.messages import Timeout
from signallab.problems import problem
from signallab.protocols.grpc.commands import GrpcCall, GrpcResponse
from signallab.text import compact_json


class Grpc(Arguments):
    """The arguments of `send_grpc`: the server, the method, and the request message as JSON."""

    target: Annotated[str, about("host:port, or grpcs://host:port")]
    method: Annotated[str, about("package.Service/Method")]
    message: Annotated[Any, shown_as(type="object")] = None
    metadata: Headers = []
    proto_file: Annotated[str, about(".proto or descriptor set, if no reflection")] = ""
    tls: TlsArgument = {}
    timeout_ms: Timeout = 10_000
    stream_max_ms: int = 0
    stream_max_events: int = 0


@tool()
async def send_grpc(arguments: Grpc, call: Call) -> Answer:
    """Call a unary or server-streaming gRPC method with JSON. A wrong name lists the right ones."""
    given = {name: value for name, value in msgspec.structs.asdict(arguments).items() if value}
    given["proto"] = given.pop("proto_file", None)
    return await deliver(await with_files(GrpcCall, **given), call)


@worded.register
def _response(command: GrpcCall, response: GrpcResponse, call: Call) -> Answer:
    lines = [response.stream.sentence(call.words)] if response.stream else []
    lines += [f"{name}: {value}" for name, value in (*response.headers, *response.trailers)]
    messages = response.json if response.stream else [response.json]
    return Answer(
        response,
        response.sentence(command.method, call.words),
        [*lines, *(compact_json(each) for each in messages if each is not None)],
        [problem("grpc.stream_cut", kept=len(messages))] if response.truncated else [],
    )
