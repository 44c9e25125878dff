"""The worker that collects datagrams for someone who listens by hand."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from signallab.commands.sends import Listen
from signallab.errors import LabError, located
from signallab.network.addresses import Address, parse_bind
from signallab.problems import Problem
from signallab.protocols.udp.commands import DatagramHeard, Heard
from signallab.runtime.tasks import is_set_within
from signallab.text import cut
from workers.engine import payloads
from workers.engine.inbox import Received
from workers.protocols.osc import packets as osc
from workers.protocols.osc.tcp import StreamPort
from workers.protocols.udp.sockets import Port
from workers.runtime import JobContext


async def work(task: Listen, job: JobContext) -> Heard:
    """Listen until the time is up or enough has come, streaming each datagram."""
    heard: list[dict[str, Any]] = []
    errors: list[Problem] = []

    def take(received: Received) -> None:
        if len(heard) < task.max:
            ms = round((received.at - began) * 1000, 3)
            heard.append({"ms": ms, "from": received.peer, **_shown(received.data, task)})
            job.emit(DatagramHeard(heard[-1]))
        if len(heard) == task.max:
            job.stopping.set()

    def fail(error: Problem) -> None:
        errors.append(error)
        job.stopping.set()

    began = time.perf_counter()
    with ExitStack() as ports:
        port: Port | StreamPort
        if task.transport == "udp":
            port = _open_udp(task, take, ports)
        elif task.groups:
            raise LabError("osc.udp_only", field="groups")
        else:
            with located(field="bind"):
                port = StreamPort(parse_bind(task.bind), task.transport, take, fail)
            await port.open()
            ports.callback(port.close)
        job.ready(protocol=task.protocol, local=str(port.local))
        await is_set_within(job.stopping, task.seconds)
        if isinstance(port, Port):
            port.read()
    if errors:
        raise LabError(errors[0])
    return Heard(heard, str(port.local))


def _open_udp(task: Listen, take: Callable[[Received], None], ports: ExitStack) -> Port:
    with located(field="bind"):
        bind = parse_bind(task.bind)
        port = ports.enter_context(closing(Port(bind, take)))
    with located(field="groups"):
        local = ip_address(bind.host)
        for group in _groups(task.groups, local):
            if local.is_unspecified or local == group:
                port.join(group, "0.0.0.0")
            else:  # A socket bound to one address gets nothing that is sent to a group.
                member = Port(Address(str(group), port.local.port), take)
                ports.enter_context(closing(member)).join(
                    group, "0.0.0.0" if local.is_multicast else bind.host
                )
    return port


def _shown(data: bytes, task: Listen) -> dict[str, Any]:
    messages = osc.decode(data) if task.protocol == "osc" else None
    return {"osc": [each.typed() for each in messages]} if messages else payloads.view(data)


def _groups(names: list[str], local: IPv4Address | IPv6Address) -> set[IPv4Address | IPv6Address]:
    """The groups to join: those named, and the bound address if it is a group itself."""
    groups = {local} if local.is_multicast else set()
    for name in names:
        with suppress(ValueError):
            group = ip_address(name.strip().strip("[]"))
            if group.is_multicast and group.version == local.version:
                groups.add(group)
                continue
        raise LabError("listen.group_invalid", value=cut(name, 60))
    return groups
