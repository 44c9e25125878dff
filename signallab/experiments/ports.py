"""Checks of the ports that an experiment opens: none twice, and no relays in a circle."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.network.addresses import Address, overlap, parse_bind, parse_target
from signallab.problems import Path, Problem, problem
from signallab.protocols.http.nodes import WaitHttp
from signallab.protocols.osc.nodes import Osc, WaitOsc
from signallab.protocols.udp.nodes import Udp, WaitUdp


class _Claim(NamedTuple):
    """A port that a node opens."""

    node: str
    field: Path
    bind: Address
    transport: str
    #: The emulator's protocol, "relay", or what a wait or a reply listens for.
    use: str
    is_service: bool


def port_problems(
    all_nodes: Iterable[nodes.Node], final: Callable[[str], str]
) -> Iterator[Problem]:
    """Find ports that clash and relays in a circle. `final` fills in a text's parameters."""
    claims: dict[tuple[str, int], list[_Claim]] = defaultdict(list)
    forwards: dict[_Claim, Address] = {}
    for node in all_nodes:
        try:
            claim = _claim(node, final)
            if claim and isinstance(node, nodes.Impairment):
                forwards[claim] = parse_target(final(node.target))
        except LabError:
            continue  # The field's own rule has already reported the mistake.
        if claim is None or not claim.bind.port:
            continue
        others = claims[claim.transport, claim.bind.port]
        rival = next((other for other in others if _clash(claim, other)), None)
        if rival:
            code = (
                "impair.bind_taken" if "relay" in (claim.use, rival.use) else "emulator.bind_taken"
            )
            blamed, other = (
                (rival, claim) if rival.is_service > claim.is_service else (claim, rival)
            )
            yield problem(
                code, node=blamed.node, field=blamed.field, bind=str(blamed.bind), other=other.node
            )
        elif not any(other[2:] == claim[2:] for other in others):
            others.append(claim)
    yield from _circles(forwards, claims)


def _claim(node: nodes.Node, final: Callable[[str], str]) -> _Claim | None:
    path: Path = ("bind",)
    match node:
        case nodes.EmulatorNode(emulator=emulator) if emulator:
            path, bind, use = ("emulator", "bind"), final(emulator.bind), emulator.protocol
            transport = _transport(emulator) if use in ("osc", "udp") else "tcp"
            use = _framed(use, emulator)
        case nodes.Impairment():
            path, bind, use, transport = ("listen",), final(node.listen), "relay", node.protocol
        case WaitOsc() | WaitUdp():
            bind, use, transport = node.bind, _framed("wait", node), _transport(node)
        case WaitHttp():
            bind, use, transport = node.bind, "wait", "tcp"
        case Osc(reply=reply) | Udp(reply=reply) if reply and _transport(node) == "udp":
            path, bind, use, transport = ("reply", "bind"), reply.bind, "reply", "udp"
        case _:
            return None
    is_own_port = not use.startswith(("wait", "reply"))
    return _Claim(node.id, path, parse_bind(bind), transport, use, is_own_port)


def _transport(part: object) -> Literal["udp", "tcp"]:
    return "udp" if getattr(part, "transport", "udp") == "udp" else "tcp"


def _framed(use: str, part: object) -> str:
    """Add the TCP framing to a port's use, since only users of one framing can share a port."""
    framing = getattr(part, "transport", "udp")
    return use if framing == "udp" else f"{use} {framing}"


def _clash(one: _Claim, other: _Claim) -> bool:
    """Whether two claims conflict.

    Waits may share an address with each other, and with an emulator of their protocol.
    """
    if not overlap(one.bind, other.bind):
        return False
    (one_use, *one_framing), (other_use, *other_framing) = one.use.split(), other.use.split()
    uses = {one_use, other_use}
    shareable = one_framing == other_framing and (
        uses <= {"wait", "reply"} or ("wait" in uses and uses <= {"wait", "osc", "udp", "http"})
    )
    return not shareable or one.bind != other.bind


def _circles(
    forwards: dict[_Claim, Address], claims: dict[tuple[str, int], list[_Claim]]
) -> Iterator[Problem]:
    """Report relays whose targets lead back to themselves."""

    def next_relay(relay: _Claim) -> _Claim | None:
        target = forwards[relay]
        for other in claims.get((relay.transport, target.port), ()):
            if other in forwards and leads_to(target, other.bind):
                return other
        return None

    visited: set[_Claim] = set()
    for first in forwards:
        chain: set[_Claim] = set()
        relay: _Claim | None = first
        while relay and relay not in visited:
            visited.add(relay)
            chain.add(relay)
            relay = next_relay(relay)
        if relay and relay in chain:
            yield problem("impair.loop", node=relay.node, field="target")


def leads_to(target: Address, bind: Address) -> bool:
    """Whether traffic to `target` plainly arrives at a socket bound to `bind` on this host."""
    host = "127.0.0.1" if target.host.lower() == "localhost" else target.reachable().host
    is_loopback = host.startswith("127.") or host == "::1"
    return target.port == bind.port and (
        host == bind.host or (is_loopback and overlap(target, bind))
    )
