"""The options of a single gRPC call."""

from typing import Any

from signallab.documents.options import option
from signallab.problems import Problem, problem
from signallab.protocols.grpc.commands import GrpcCall, GrpcResponse
from signallab.protocols.grpc.nodes import Grpc, split_url
from signallab.protocols.sending import HEADERS, SendOptions


class GrpcOptions(SendOptions):
    """Call a gRPC method with JSON. A wrong name lists the right ones."""

    summary = "Call one gRPC method. Each message of the answer is a line of JSON on stdout."
    node = Grpc
    renamed = {"proto": "proto_file"}
    positional = {"target": "HOST:PORT", "method": "[SERVICE/METHOD]"}
    marks = {
        "target": option(about="host:port, or grpcs://host:port"),
        "method": option(about="package.Service/Method"),
        "message": option(
            *("--body", "--message"),
            metavar="JSON|@FILE",
            help="The message, or a list for a stream; @- is stdin.",
            about="JSON; a list for a stream",
        ),
        "keep_open": option(
            help="Do not end the stream of messages, as for a watch.", about="for a watch"
        ),
        "metadata": HEADERS,
        "proto_file": option(
            "--proto", metavar="FILE", about="a .proto or descriptor set, if no reflection"
        ),
        "expect_status": option(
            metavar="NAME",
            help="Fail on any other status. Repeatable. [default: OK]",
            schema={"type": "array", "items": {"type": "string"}},
            about="default: any",
        ),
    }

    @classmethod
    def accept(cls, value: dict[str, Any]) -> Any:
        """The method may follow the target, as in a load's URL."""
        if value.get("method") or not isinstance(value.get("target"), str):
            return value
        target, method = split_url(value["target"])
        return value | {"target": target, "method": method or None}

    def command(self) -> GrpcCall:
        return self.build(GrpcCall)

    def failure(self, reply: GrpcResponse) -> Problem | None:
        expected = self.value("expect_status")
        if expected and reply.status not in expected:
            return problem("cli.status", actual=reply.status, expected=", ".join(expected))
        return None
