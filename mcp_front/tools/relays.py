"""Impairment relays that run by themselves, outside any experiment."""

from typing import Annotated, Literal

from msgspec import field

from mcp_front.tool import Answer, Arguments, Call, shown_as, tool
from mcp_front.tools.arguments import Seed
from signallab.commands.relays import NetsimRead, NetsimSetProfile, NetsimStart, RelayConfig
from signallab.documents.fields import about
from signallab.documents.relays import Impairments, RelayProfile


class Starting(Arguments):
    listen: Annotated[str, about("IP:port for clients; port 0 picks a free one")]
    target: Annotated[str, about("host:port of the real service")]
    protocol: Literal["udp", "tcp"] = "udp"
    profile: RelayProfile = field(default_factory=Impairments)
    seed: Seed | None = None


class Steering(Arguments):
    job_id: int
    profile: (
        Annotated[RelayProfile, about("as in start_relay; {} is clean"), shown_as(type="object")]
        | None
    ) = None


@tool()
async def start_relay(arguments: Starting, call: Call) -> Answer:
    """Start a relay that delays, drops or corrupts traffic in both directions, until stop_job.
    Send to its `local` address instead of the target. HTTP, WebSocket and MQTT need tcp."""
    config = RelayConfig(
        arguments.listen, arguments.target, arguments.profile, arguments.seed, arguments.protocol
    )
    job = await call.client.call(NetsimStart(config))
    local = job.params.get("local", arguments.listen)
    return Answer(
        {"job_id": job.id, "local": local, "protocol": arguments.protocol},
        call.words.text("mcp.started", job_id=job.id, local=local),
        warnings=arguments.profile.warnings(arguments.protocol),
    )


@tool()
async def set_relay(arguments: Steering, call: Call) -> Answer:
    """Replace a running relay's profile, or omit `profile` to only read its counts and phases."""
    if arguments.profile is not None:
        await call.client.call(NetsimSetProfile(arguments.job_id, arguments.profile))
    record = await call.client.call(NetsimRead(arguments.job_id))
    return Answer(
        {"counts": record.counts, "phases": record.phases},
        warnings=arguments.profile.warnings(record.protocol) if arguments.profile else [],
    )
