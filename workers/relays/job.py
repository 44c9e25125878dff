"""The worker of one impairment relay."""

import secrets
import socket
from time import perf_counter

from signallab.commands.relays import (
    NetsimCut,
    NetsimRead,
    NetsimSetProfile,
    NetsimStart,
    RelayState,
    RelayTotals,
)
from signallab.commands.traffic import TrafficDump
from signallab.documents.messages import MAX_SEED
from signallab.errors import LabError, located
from signallab.experiments.ports import leads_to
from signallab.network.addresses import Address, parse_bind, parse_target
from signallab.results.packets import Capture
from signallab.results.services import RelayRecord
from signallab.runtime.clock import ms_since, now_ms
from signallab.runtime.tasks import is_set_within
from signallab.wire.link import Emit
from workers.network.routes import bound_socket, resolve
from workers.relays.capture import Ring
from workers.relays.phases import TCP_COUNTS, UDP_COUNTS, PhaseLog
from workers.relays.tcp import TcpRelay
from workers.relays.udp import UdpRelay
from workers.relays.udp_capture import CapturingUdpRelay
from workers.runtime import JobContext

TOTALS_EVERY_S = 2


async def work(task: NetsimStart, job: JobContext) -> None:
    """Relay traffic and answer queries about it until the job is stopped."""
    config = task.config
    is_tcp = config.protocol == "tcp"
    with located(field="target"):
        target = await resolve(parse_target(config.target), job.options)
    with located(field="listen"):
        kind = socket.SOCK_STREAM if is_tcp else socket.SOCK_DGRAM
        listener = bound_socket(parse_bind(config.listen), kind)
    local = Address.of(listener.getsockname())
    if _leads_back(target, local):
        listener.close()
        raise LabError("impair.loop", field="target")
    seed = secrets.randbelow(MAX_SEED + 1) if config.seed is None else config.seed
    capture = Ring(config.protocol, local, target) if config.capture else None
    relay: TcpRelay | UdpRelay
    if is_tcp:
        relay = TcpRelay(listener, target, seed, capture)
    elif capture:
        relay = CapturingUdpRelay(listener, target, seed, capture)
    else:
        relay = UdpRelay(listener, target, seed)
    phases = PhaseLog(TCP_COUNTS if is_tcp else UDP_COUNTS)
    opened_ms, began = now_ms(), perf_counter()

    def record() -> RelayRecord:
        return RelayRecord(
            node=task.source,
            protocol=config.protocol,
            listen=str(local),
            target=config.target,
            opened_ms=opened_ms,
            counts=phases.totals(),
            phases=phases.until(int(ms_since(began))),
            earlier_phases=phases.earlier,
        )

    def state() -> RelayState:
        return RelayState(record(), capture.contents() if capture else None)

    async def set_profile(command: NetsimSetProfile, _: Emit) -> None:
        relay.impair(command.profile, phases.begin(command.profile, int(ms_since(began))))
        await relay.open()

    async def cut(_: NetsimCut, __: Emit) -> int:
        if not isinstance(relay, TcpRelay):
            raise LabError("impair.cut_udp")
        return relay.cut()

    async def dump(query: TrafficDump, _: Emit) -> Capture:
        return query.answer_from(state())

    async def read(_: NetsimRead, __: Emit) -> RelayRecord:
        return record()

    relay.impair(config.profile, phases.begin(config.profile, 0))
    await relay.open()
    job.answer(NetsimSetProfile, set_profile)
    job.answer(NetsimCut, cut)
    job.answer(NetsimRead, read)
    job.answer(TrafficDump, dump)
    job.emit(RelayTotals(record()))
    job.ready(
        protocol=config.protocol,
        local=str(local),
        target=config.target,
        seed=seed,
        capture=config.capture,
    )
    while not await is_set_within(job.stopping, TOTALS_EVERY_S):
        job.emit(RelayTotals(record()))
    relay.close()
    job.leave(state())
    job.emit(RelayTotals(record()))


def _leads_back(target: Address, local: Address) -> bool:
    """Whether the target is the relay itself, also by another address of this machine."""
    if leads_to(target, local):
        return True
    if target.port != local.port or local.reachable() == local:
        return False
    try:
        bound_socket(Address(target.host, 0), socket.SOCK_DGRAM).close()
    except LabError:
        return False
    return True
