"""What OSC's nodes, single send and emulator share: arguments, bundles and time tags."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal, Protocol

from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.messages import Expected
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.protocols.udp.nodes import Multicast
from signallab.templating.hexadecimal import from_hex
from signallab.templating.matching import Op
from signallab.text import as_text, cut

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


OscType = Literal["int", "float", "str", "long", "double", "bool", "blob", "nil"]
OscValue = int | float | str | bool | bytes | None

#: The `struct` format of each numeric type.
OSC_NUMBERS = {"int": ">i", "long": ">q", "float": ">f", "double": ">d"}
_TRUTHS = dict.fromkeys(("true", "1", "yes", "on"), True)
_TRUTHS |= dict.fromkeys(("false", "0", "no", "off", ""), False)


def osc_value(kind: OscType, value: Any) -> OscValue:
    """Read a JSON value or rendered text as an OSC type. Nothing, or empty text, is its zero."""
    text = "" if value is None else as_text(value)
    try:
        if kind in OSC_NUMBERS:
            number = _osc_number(text.strip() or "0", whole=kind in ("int", "long"))
            struct.pack(OSC_NUMBERS[kind], number)
            return number
        if kind == "bool":
            return _TRUTHS[text.strip().lower()]
        if kind == "blob":
            return bytes(value) if isinstance(value, list) else from_hex(text)
        if "\0" not in text:
            return text if kind == "str" else None
    except (ValueError, TypeError, KeyError, OverflowError, struct.error):
        pass
    raise LabError("node.osc_value", type=kind, value=cut(text, 60))


def _osc_number(text: str, *, whole: bool) -> int | float:
    if whole and text.lstrip("+-").isdecimal():
        return int(text)
    number = float(text)
    if not math.isfinite(number) or (whole and not number.is_integer()):
        raise ValueError(text)
    return int(number) if whole else number


def osc_rule(text: str, owner: "OscArg") -> None:
    """Require text that can be read as the argument's OSC type."""
    osc_value(owner.type, text)


class OscArg(Part):
    """One typed argument. A bare number, string, boolean or null works too."""

    type: OscType
    value: Annotated[Any, about("blob: bytes or hex", scope="run", rule=osc_rule)] = None

    def faults(self) -> Iterator[Problem]:
        if not isinstance(self.value, str):
            try:
                osc_value(self.type, self.value)
            except LabError as error:
                yield error.problem.at(field="value")


def typed_osc_arg(value: Any) -> Any:
    """Give a bare JSON value the OSC type that suits it."""
    if isinstance(value, dict | list):
        return value
    kind = {bool: "bool", int: "int", float: "float", str: "str"}.get(type(value), "nil")
    if kind == "int" and not -(2**31) <= value < 2**31:
        kind = "long"
    if kind == "str" and re.fullmatch(r"\{\{\s*wave\([^{}]*\)\s*\}\}", value):
        kind = "float"
    return {"type": kind, "value": value}


OscArgs = Annotated[list[Annotated[OscArg, about(accept=typed_osc_arg)]], about(max_length=1024)]


# A condition on one argument of a received OSC message, which must hold for a wait to take it.
class ArgTest(Part, kw_only=True):
    index: Annotated[int, about("from 0", ge=0, le=1023)]
    op: Op = "eq"
    value: Expected = ""


ArgTests = Annotated[list[ArgTest], about(max_length=16)]


def _address_unless_bundled(text: str, owner: Any) -> None:
    if text or not owner.bundle:
        field_rules.osc_address(text, owner)


class OscMessage(Part):
    """One message of a bundle."""

    address: Annotated[str, about(scope="run", rule=field_rules.osc_address, min_length=1)]
    args: OscArgs = []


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
