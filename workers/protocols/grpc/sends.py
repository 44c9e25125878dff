"""A single gRPC call."""

from msgspec.structs import asdict

from signallab.errors import LabError
from signallab.protocols.grpc.commands import GrpcCall, GrpcResponse
from signallab.protocols.grpc.nodes import STATUS_NAMES, Grpc
from signallab.settings import EngineOptions
from workers.engine.once import send_once
from workers.protocols.grpc.channel import OUTCOMES, GrpcAnswer, Messages
from workers.protocols.http.lanes import Http2Answer
from workers.protocols.http.sends import shown_headers

#: A reply has this much of a stream's messages.
MAX_SHOWN = 2**20


async def send(command: GrpcCall, options: EngineOptions) -> GrpcResponse:
    """On a new connection. Any status is a reply, and a failure of the network is raised."""
    node = Grpc(id="", expect_status=list(STATUS_NAMES), **asdict(command))
    answer, failure = await send_once(node, options, MAX_SHOWN)
    if failure:
        raise LabError(failure)
    assert isinstance(answer, GrpcAnswer)
    (status,) = (name for name, number in OUTCOMES.items() if number == answer.outcome)
    return GrpcResponse(
        ok=status == "OK",
        status=status,
        status_message=answer.status_message,
        latency_ms=answer.latency_ms,
        headers=shown_headers(Http2Answer.headers(answer)),
        trailers=shown_headers(answer.raw_trailers()),
        json=answer.value(),
        truncated=answer.is_truncated(),
        stream=answer.sink.summary() if isinstance(answer.sink, Messages) else None,
    )


SENDS = {GrpcCall: send}
