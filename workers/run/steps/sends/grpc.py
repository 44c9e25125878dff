"""Calling a gRPC method, as a step and as a single send."""

from contextlib import closing

from signallab.errors import LabError, located
from signallab.protocols.grpc.commands import GrpcCall, GrpcResponse
from signallab.protocols.grpc.nodes import Grpc
from signallab.protocols.http.commands import HttpResponse
from signallab.text import compact_json, cut
from workers.protocols.grpc.client import GrpcClient, load_protobuf
from workers.protocols.grpc.wire import HTTP_STATUSES
from workers.protocols.http.connections import Connections
from workers.run.context import Done, Run, Step, opens, performs
from workers.run.steps.sends.base import answers, begin_action
from workers.run.steps.sends.http import connections
from workers.runtime import JobContext


def _client(run: Run) -> GrpcClient:
    return GrpcClient(run.shared(connections))


@opens(Grpc)
async def open_grpc(_: Grpc, __: Run) -> None:
    """Import protobuf before the first step, so that no timed step waits for it."""
    load_protobuf()


@performs(Grpc)
async def call_grpc(node: Grpc, step: Step) -> Done:
    """Call the method, and leave its answer for the checks as if it were an HTTP response."""
    begin_action(step)
    with located(field="target"):
        response = await step.run.shared(_client).call(GrpcCall.of(node))
    facts = {"method": cut(node.method), "status": response.status}
    if not node.accepts(response.status):
        raise LabError("grpc.status", detail=response.status_message or None, **facts)
    step.branch.response = _as_checks_see(response)
    return Done("step.grpc", facts | {"ms": response.latency_ms})


def _as_checks_see(response: GrpcResponse) -> HttpResponse:
    body = compact_json(response.json)
    return HttpResponse(
        ok=response.ok,
        status=HTTP_STATUSES[response.status],
        status_text=response.status,
        latency_ms=response.latency_ms,
        headers=response.headers + response.trailers,
        body=body,
        body_bytes=len(body.encode()),
        truncated=response.truncated,
    )


@answers(GrpcCall)
async def call_grpc_once(command: GrpcCall, job: JobContext) -> GrpcResponse:
    """Call the method on a new connection."""
    with closing(Connections(job.options)) as own:
        return await GrpcClient(own).call(command)
