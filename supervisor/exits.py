"""Which of the engine's relays and emulators pass traffic on to outside the private ranges."""

import asyncio
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

import psutil

from signallab.commands.jobs import ExitsChange
from signallab.documents.fields import texts
from signallab.errors import LabError
from signallab.experiments.emulators import Emulator
from signallab.network.addresses import Address, parse_bind, parse_target, parse_url
from signallab.network.fence import ExitPort, Onward, exit_at, permits
from signallab.templating import Scope, as_str, compile_template
from supervisor.jobs import RunningJob
from supervisor.table import JobTable

_LOOK_UP_S = 5


def onward_of(emulator: Emulator, params: Mapping[str, str]) -> list[Onward]:
    """Where its proxy, its webhooks and its replies go, unless each request chooses that."""
    found = []
    for text in texts(emulator):
        with suppress(LabError):
            if text.path == ("proxy",) or text.path[-2:] == ("http", "url"):
                server = parse_url(_known_start(text.value, params), "http", "https")
                found.append(Onward(server, is_udp=False))
            elif text.path[0] == "rules" and text.path[2:] == ("to",):
                found.append(Onward(parse_target(text.filled_in(Scope(params))), is_udp=True))
    return found


def _known_start(url: str, params: Mapping[str, str]) -> str:
    """The start of a URL that parameters alone decide, or nothing if that lacks its host."""
    template = compile_template(url)
    start = template.first
    for hole in template.holes:
        try:
            start += as_str(hole.expression.evaluate(Scope(params))) + hole.after
        except LabError:
            server = start.partition("://")[2]
            if not any(mark in server for mark in "/?:"):
                return ""
            return start if "/" in server or "?" in server else start.rpartition(":")[0]
    return start


async def exits_of(jobs: JobTable) -> list[ExitPort]:
    """Each port that leads outside, directly or through the engine's other services.

    There are none with --allow-target, which holds relays and emulators to the same list as loads.
    """
    services = [job for job in jobs.running.values() if job.onward and job.is_ready]
    if jobs.options.allow_targets or not services:
        return []
    onward = {job: await _resolved(job.onward) for job in services}
    exits: list[ExitPort] = []
    while True:
        ways = {job: _way_out(addresses, exits) for job, addresses in onward.items()}
        if not any(ways.values()):
            return exits
        for job, way in ways.items():
            if way:
                exits += _ports(job, way)
                del onward[job]


async def announce_exits(jobs: JobTable) -> None:
    """Tell the runs and loads under way, and end each load that now reaches the outside."""
    exits = await exits_of(jobs)
    for job in list(jobs.running.values()) if exits else ():
        if job.info.kind in ("experiment", "load") and job.has_task and not job.is_ending:
            try:
                await job.link.call(ExitsChange(exits))
            except LabError as error:
                if error.code == "target.leads_outside":
                    job.stop(error.problem)


def _way_out(onward: list[Onward], exits: list[ExitPort]) -> str | None:
    for address, is_udp in onward:
        if not permits(None, address.host, load=True):
            return str(address)
        if further := exit_at(exits, address, is_udp=is_udp):
            return further.onward
    return None


def _ports(job: RunningJob[Any], onward: str) -> Iterator[ExitPort]:
    local = parse_bind(job.info.params["local"])
    networks = [local.host.partition("%")[0]]
    if ip_address(networks[0]).is_unspecified:
        networks = ["127.0.0.0/8", "::1"] + [
            each.address.partition("%")[0]
            for interface in psutil.net_if_addrs().values()
            for each in interface
            if each.family in (socket.AF_INET, socket.AF_INET6)
        ]
    protocol = job.info.params["protocol"]
    # An OSC emulator listens on UDP or on TCP, as its document says.
    for is_udp in (True, False) if protocol == "osc" else (protocol == "udp",):
        yield from (ExitPort(network, local.port, is_udp, onward) for network in networks)


async def _resolved(targets: list[Onward]) -> list[Onward]:
    found = []
    for (host, port), is_udp in dict.fromkeys(targets):
        with suppress(OSError, UnicodeError):  # A name that does not resolve leads nowhere.
            async with asyncio.timeout(_LOOK_UP_S):
                answers = await asyncio.get_running_loop().getaddrinfo(host, None)
            found += [Onward(Address(str(each[4][0]), port), is_udp) for each in answers]
    return found
