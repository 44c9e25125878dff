"""What the OSC node and a single OSC send share: bundles, time tags, TCP and multicast."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal, Protocol

from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.messages import OscArg, OscArgs
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.text import cut

#: Time tags count seconds from 1900, which is this long before the Unix epoch.
NTP_TO_UNIX_S = 2_208_988_800

#: Over TCP, OSC 1.0 puts each packet's length before it, and OSC 1.1 uses SLIP.
Transport = Literal["udp", "tcp-slip", "tcp-length"]


_RELATIVE = re.compile(r"([-+][0-9]{1,8}(?:\.[0-9]+)?) ?(ms|s)")
_UNIX_SECONDS = re.compile(r"[0-9]{10}(\.[0-9]+)?")
#: From 1970 to 2104, after which a time tag's seconds would be read as a time in 1968.
_LAST_TIME = 2**32 + 2**31 - NTP_TO_UNIX_S


def time_of(time_tag: str, now: float) -> float | None:
    """The Unix time that a `time_tag` names, or None for "at once"."""
    text = time_tag.strip()
    if text.lower() in ("", "now"):
        return None
    relative = _RELATIVE.fullmatch(text)
    if relative:
        return now + float(relative[1]) / (1000 if relative[2] == "ms" else 1)
    seconds = float(text) if _UNIX_SECONDS.fullmatch(text) else -1
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        if moment.tzinfo:  # Without a zone it would mean another time on another machine.
            seconds = moment.timestamp()
    if not 0 <= seconds < _LAST_TIME:
        raise LabError("osc.time_tag", value=cut(text, 60))
    return seconds


def is_relative(time_tag: str) -> bool:
    """Whether a `time_tag` names another time at each send."""
    return _RELATIVE.fullmatch(time_tag.strip()) is not None


def _address_unless_bundled(text: str, owner: Any) -> None:
    if text or not owner.bundle:
        field_rules.osc_address(text, owner)


class OscMessage(Part):
    """One message of a bundle."""

    address: Annotated[str, about(scope="run", rule=field_rules.osc_address, min_length=1)]
    args: OscArgs = []


class Multicast(Part):
    """How a datagram to a multicast group leaves."""

    interface: Annotated[
        str,
        about("its name or IPv4 address", scope="run", accept=field_rules.trimmed, max_length=100),
    ] = ""
    ttl: Annotated[int, about("0: this machine; 1: this network", ge=0, le=255)] = 1


OwnAddress = Annotated[str, about(scope="run", rule=_address_unless_bundled)]
Bundle = Annotated[list[OscMessage], about("instead of address and args", max_length=1024)]
TimeTag = Annotated[
    str,
    about(
        "sends a bundle: now, +250ms, ISO 8601 or Unix seconds",
        scope="run",
        rule=lambda text, _: time_of(text, 0),
    ),
]


class OscSending(Protocol):
    """The fields that say what is sent, and how."""

    address: str
    args: list[OscArg]
    bundle: list[OscMessage]
    time_tag: str
    transport: Transport
    multicast: Multicast | None


def messages_of(sending: OscSending) -> Sequence[OscMessage]:
    """The bundle's messages, or else the only one."""
    return sending.bundle or [OscMessage(sending.address, sending.args)]


def sending_faults(sending: OscSending) -> Iterator[Problem]:
    """The problems of fields that exclude each other, or of a missing address."""
    if sending.bundle and (sending.address or sending.args):
        yield problem("osc.bundle_or_address", field="address" if sending.address else "args")
    elif not sending.bundle and not sending.address.strip():
        yield problem("node.required", field="address")
    if sending.multicast and sending.transport != "udp":
        yield problem("osc.udp_only", field="multicast")
