"""`signallab doctor`: what on this machine would spoil a run. It contacts nothing but --server."""

import os
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from cli_front.options import EngineFlags
from cli_front.output import Output
from signallab.client.remote import RemoteClient
from signallab.client.tokens import read_token
from signallab.commands.host import AppInfo
from signallab.errors import LabError
from signallab.problems import Exit, Problem, problem
from signallab.runtime import accelerator
from signallab.settings import data_folder

#: A load may hold 16,384 connections, and each takes a descriptor and a local port.
ENOUGH_DESCRIPTORS = 20_000
ENOUGH_PORTS = 16_384
#: What listeners, emulators and relays ask for, so that a burst of datagrams is not dropped.
ENOUGH_BUFFER_KIB = 4096
ENOUGH_SPACE_MIB = 300

_PATIENCE_S = 10
_SHOWN = {"ok": ("✓", None), "warning": ("!", "warning"), "failed": ("✗", "bad")}


class Diagnosis(NamedTuple):
    """The result of one check. A warning limits heavy work, and a failure stops all work."""

    check: str
    state: Literal["ok", "warning", "failed"]
    facts: Problem
    remedy: Problem | None = None


async def doctor(engine: EngineFlags, out: Output) -> Exit:
    """Check this machine, and with --server the lab host and its token."""
    findings = [
        _data_folder(data_folder(engine.data_dir)),
        _addresses(),
        *judge_limits(_descriptors(), _port_range(), _buffer_kib()),
        _firewall(),
        _accelerator(),
    ]
    if engine.server:
        findings += await _server(engine.server, engine.token_file)
    for check, state, facts, remedy in findings:
        said = out.words.error(facts)
        advice = out.words.problem(remedy) if remedy else None
        mark, style = _SHOWN[state]
        out.event("check", {"check": check, "state": state, **said, "remedy": advice})
        out.line(f"{mark} {said['message']} {advice or ''}".rstrip(), style)
    return Exit.BLOCKED if any(each.state == "failed" for each in findings) else Exit.PASSED


def judge_limits(
    descriptors: int, ports: tuple[int, int] | None, buffer_kib: int
) -> Iterator[Diagnosis]:
    """Say whether the system's limits leave room for a heavy load, and how to raise them."""
    yield _judged(
        "descriptors",
        problem("doctor.descriptors", limit=descriptors),
        descriptors >= ENOUGH_DESCRIPTORS,
        problem("doctor.raise_limit", setting="nofile = 1048576 (limits.conf, LimitNOFILE)"),
    )
    is_mac = sys.platform == "darwin"
    if ports:
        widen = "net.inet.ip.portrange.first=32768"
        yield _judged(
            "ports",
            problem("doctor.ports", first=ports[0], last=ports[1]),
            ports[1] - ports[0] + 1 >= ENOUGH_PORTS,
            _sysctl_remedy(widen if is_mac else "net.ipv4.ip_local_port_range='32768 60999'"),
        )
    yield _judged(
        "buffers",
        problem("doctor.buffers", kib=buffer_kib),
        buffer_kib >= ENOUGH_BUFFER_KIB,
        _sysctl_remedy("kern.ipc.maxsockbuf=8388608" if is_mac else "net.core.rmem_max=4194304"),
    )


def _accelerator() -> Diagnosis:
    if accelerator.is_used():
        return Diagnosis("accelerator", "ok", problem("load.accelerator_used"))
    remedy = problem("load.accelerator_remedy", switch=accelerator.SWITCH)
    return Diagnosis("accelerator", "warning", problem("load.accelerator_unused"), remedy)


def _judged(check: str, facts: Problem, is_fine: bool, remedy: Problem) -> Diagnosis:
    return Diagnosis(check, "ok", facts) if is_fine else Diagnosis(check, "warning", facts, remedy)


def _sysctl_remedy(setting: str) -> Problem:
    return problem("doctor.raise_limit", setting=f"sudo sysctl -w {setting}")


def _data_folder(folder: Path) -> Diagnosis:
    """The folder is made by the first run, so until then its nearest parent stands for it."""
    runs = folder / "runs"
    existing = next(each for each in (runs, *runs.parents) if os.path.lexists(each))
    remedy = problem("doctor.other_folder")
    try:
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"signallab")
    except OSError as error:
        facts = problem("file.unwritable", path=str(folder), detail=error.strerror)
        return Diagnosis("data_folder", "failed", facts)
    free_mib = shutil.disk_usage(existing).free // 2**20
    facts = problem("doctor.data_folder", path=str(folder), free_mib=free_mib)
    return _judged("data_folder", facts, free_mib >= ENOUGH_SPACE_MIB, remedy)


def _addresses() -> Diagnosis:
    is_up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    addresses = [
        each.address
        for name, its_addresses in psutil.net_if_addrs().items()
        for each in its_addresses
        if name in is_up and each.family in (socket.AF_INET, socket.AF_INET6)
    ]
    facts = problem("doctor.addresses", addresses=addresses)
    return _judged("addresses", facts, "127.0.0.1" in addresses, problem("doctor.no_loopback"))


def _descriptors() -> int:
    """The hard limit, since the engine raises its own soft one to that."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return 2**20 if hard == resource.RLIM_INFINITY else hard


def _port_range() -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        if sys.platform == "darwin":
            text = _output_of(
                "sysctl", "-n", "net.inet.ip.portrange.first", "net.inet.ip.portrange.last"
            )
        else:
            text = Path("/proc/sys/net/ipv4/ip_local_port_range").read_text()
        first, last = map(int, text.split())
        return first, last
    return None


def _buffer_kib() -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        with suppress(OSError):  # macOS refuses what Linux silently caps.
            datagrams.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, ENOUGH_BUFFER_KIB * 1024)
        granted = datagrams.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
    return granted // (2048 if sys.platform == "linux" else 1024)  # Linux reports it doubled.


def _firewall() -> Diagnosis:
    """Only root may read the rules, so this looks for the usual firewalls being switched on."""
    signs = {
        "ufw": ("ENABLED=yes", "grep", "^ENABLED", "/etc/ufw/ufw.conf"),
        "firewalld": ("=active", "systemctl", "show", "-p", "ActiveState", "firewalld"),
        "nftables": ("=active", "systemctl", "show", "-p", "ActiveState", "nftables"),
        "macOS": ("enabled", "/usr/libexec/ApplicationFirewall/socketfilterfw", "--getglobalstate"),
    }
    active = [name for name, (sign, *command) in signs.items() if sign in _output_of(*command)]
    if active:
        return Diagnosis("firewall", "warning", problem("doctor.firewall", names=active))
    return Diagnosis("firewall", "ok", problem("doctor.no_firewall"))


def _output_of(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE_S).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


async def _server(url: str, token_file: str | None) -> list[Diagnosis]:
    findings: list[Diagnosis] = []
    try:
        async with RemoteClient(url, None, silence_s=_PATIENCE_S) as anyone:
            health = await anyone.health()
        facts = problem("doctor.server", url=anyone.url, version=health.version)
        findings.append(Diagnosis("server", "ok", facts))
        async with RemoteClient(url, read_token(token_file), silence_s=_PATIENCE_S) as client:
            await client.call(AppInfo())
        code = "doctor.token" if health.auth else "doctor.no_token"
        findings.append(Diagnosis("token", "ok", problem(code)))
    except LabError as error:
        findings.append(Diagnosis("token" if findings else "server", "failed", error.problem))
    return findings
