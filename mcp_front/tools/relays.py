"""Impairment relays that run by themselves, outside any experiment."""

from typing import Annotated, Literal

from msgspec import field
from msgspec.structs import asdict

from mcp_front.folding import page
from mcp_front.results import PAGE, plain
from mcp_front.tool import Arguments, ToolCall, ToolResult, shown_as, tool
from mcp_front.tools.arguments import Seed
from signallab.commands.relays import (
    NetsimCut,
    NetsimRead,
    NetsimSetProfile,
    NetsimStart,
    RelayConfig,
)
from signallab.commands.traffic import After, Decoding, Limit, TrafficRead
from signallab.documents.fields import about
from signallab.documents.relays import Direction, Impairments, RelayProfile
from signallab.problems import problem
from signallab.results.packets import Fate, Fault

_PROFILE = (
    "preset (lan wifi 4g satellite intermittent), latency_ms, jitter_ms, rate_kbps, offline, loss "
    "(UDP, 0-1), reset (TCP, 0-1), refuse. More, and each way apart: describe_nodes impairment"
)


class StartRelay(Arguments):
    """The arguments of `start_relay`: where to listen, where to forward, and what to impair."""

    listen: Annotated[str, about("IP:port for clients; port 0 picks a free one")]
    target: Annotated[str, about("host:port of the real service")]
    protocol: Literal["udp", "tcp"] = "udp"
    profile: Annotated[RelayProfile, about(_PROFILE), shown_as(type="object")] = field(
        default_factory=Impairments
    )
    seed: Seed | None = None
    capture: Annotated[bool, about("for read_traffic")] = False


class SetRelay(Arguments):
    """The arguments of `set_relay`: a new profile for a running relay, or a cut of connections."""

    job_id: int
    profile: (
        Annotated[RelayProfile, about("as in start_relay; {} is clean"), shown_as(type="object")]
        | None
    ) = None
    cut: Annotated[bool, about("cut the open TCP connections now")] = False


class ReadTraffic(Arguments):
    """The arguments of `read_traffic`: which captured traffic to show, and how to decode it."""

    job_id: int
    after: After = 0
    limit: Limit = 50
    newest: Annotated[bool, about("the last, not the first")] = False
    decode: Decoding = "auto"
    direction: Direction | None = None
    fate: (
        Annotated[
            Literal[Fate, Fault], about("or a fault, like dropped or cut"), shown_as(type="string")
        ]
        | None
    ) = None
    connection: int | None = None
    contains: str = ""


@tool()
async def start_relay(arguments: StartRelay, call: ToolCall) -> ToolResult:
    """Start a relay that delays, drops, cuts or captures traffic, until stop_job. Send to its
    `local` address instead of the target. HTTP, WebSocket and MQTT need tcp."""
    job = await call.client.call(NetsimStart(RelayConfig(**asdict(arguments))))
    local = job.params.get("local", arguments.listen)
    return ToolResult(
        {"job_id": job.id, "local": local, "protocol": arguments.protocol},
        call.words.text("mcp.started", job_id=job.id, local=local),
        warnings=arguments.profile.warnings(arguments.protocol),
    )


@tool()
async def set_relay(arguments: SetRelay, call: ToolCall) -> ToolResult:
    """Replace a relay's profile, or cut its connections. Always gives its counts and phases."""
    if arguments.profile is not None:
        await call.client.call(NetsimSetProfile(arguments.job_id, arguments.profile))
    cut = {"cut": await call.client.call(NetsimCut(arguments.job_id))} if arguments.cut else {}
    record = await call.client.call(NetsimRead(arguments.job_id))
    return ToolResult(
        {"counts": record.counts, "phases": record.phases, **cut},
        warnings=arguments.profile.warnings(record.protocol) if arguments.profile else [],
    )


@tool(read_only=True)
async def read_traffic(arguments: ReadTraffic, call: ToolCall) -> ToolResult:
    """The packets that a running or ended relay with `capture` saw, decoded, with their fates."""
    found = plain(await call.client.call(TrafficRead(**asdict(arguments))), call.words)
    packets = found["packets"]
    for packet in packets:  # It only repeats what the other keys hold.
        del packet["summary"]
    if arguments.newest:
        shown = packets[len(packets) - page(packets[::-1], PAGE) :]
    else:
        shown = packets[: page(packets, PAGE)]
    more = found["more"] or len(shown) < len(packets)
    hints = [problem("traffic.evicted", packets=found["evicted"])] * (
        found["evicted"] > arguments.after
    )
    if more and not arguments.newest:
        hints.append(problem("traffic.more", after=shown[-1]["seq"]))
    return ToolResult(found | {"packets": shown, "more": more}, warnings=hints)
