"""`signallab send osc` and `signallab send udp`."""

import re
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Argument, Option

from cli_front.commands.send.base import Hex, Target, Text, deliver, show
from cli_front.declaring import takes_negative_numbers
from cli_front.options import Engine
from cli_front.output import Output
from signallab.commands.runs import ExperimentRun
from signallab.errors import LabError
from signallab.preparing.sources import checked
from signallab.preparing.sweeps import MAX_SECONDS, has_wave, sweep
from signallab.problems import Exit, Problem, problem
from signallab.protocols.osc.commands import OscSend
from signallab.protocols.osc.parts import Transport, typed_osc_arg
from signallab.protocols.udp.commands import BroadcastResult, BroadcastSend
from signallab.text import cut

_OSC_TYPES = {"i": "int", "f": "float", "d": "double", "h": "long", "s": "str", "b": "blob"}
_OSC_CONSTANTS = {"T": True, "F": False, "N": None}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def osc_argument(word: str) -> Any:
    """Read one word of the command line as a typed OSC argument."""
    prefix, colon, value = word.partition(":")
    if colon and prefix in _OSC_TYPES:
        return {"type": _OSC_TYPES[prefix], "value": value}
    if word in _OSC_CONSTANTS:
        return typed_osc_arg(_OSC_CONSTANTS[word])
    if _INTEGER.fullmatch(word):
        return typed_osc_arg(int(word)) if len(word) < 19 else {"type": "long", "value": word}
    if _DECIMAL.fullmatch(word):
        return {"type": "float", "value": word}
    if word.startswith("--"):  # A misspelt option must not travel as a string.
        raise LabError("cli.usage", command="signallab send osc", detail=cut(word, 60))
    return typed_osc_arg(word)


@dataclass(kw_only=True)
class MulticastOptions:
    """How a datagram to a multicast group leaves."""

    interface: Annotated[
        str | None, Option(metavar="NAME|IP", help="For multicast: where it leaves.")
    ] = None
    ttl: Annotated[
        int | None, Option(metavar="N", help="For multicast: how far it goes. [default: 1]")
    ] = None

    def multicast(self) -> dict[str, Any] | None:
        """The value of a `multicast` field, or None if neither flag was given."""
        given = {key: value for key, value in asdict(self).items() if value is not None}
        return given or None


@takes_negative_numbers
async def osc(
    *,
    target: Target,
    address: Annotated[str, Argument(metavar="ADDRESS")],
    args: Annotated[list[str] | None, Argument(metavar="[ARG]...")] = None,
    bundle: Annotated[
        bool, Option("--bundle", help="Send a bundle: each word that begins with / is an address.")
    ] = False,
    time_tag: Annotated[
        str, Option(metavar="TIME", help="Send a bundle for +250ms, or for an ISO 8601 time.")
    ] = "",
    transport: Annotated[Transport, Option(help="UDP, or TCP with either framing.")] = "udp",
    multicast: MulticastOptions,
    seconds: Annotated[
        float | None,
        Option("--for", metavar="SECONDS", min=0.001, max=MAX_SECONDS, help="Sweep for so long."),
    ] = None,
    rate: Annotated[
        float | None, Option(metavar="HZ", help="The sweep's messages a second. [default: 60]")
    ] = None,
    engine: Engine,
    out: Output,
) -> Exit:
    """Send an OSC message or bundle once, or sweep a value with --for.

    Whole numbers are ints, decimals are floats, T, F and N are true, false and nil, and the rest
    are strings. A prefix chooses the type: i: f: d: (double) h: (long) s: b: (blob, in hex).
    A sweep renders templates, such as '{{wave(sine, hz=0.5, min=0, max=1)}}'.
    """
    messages: list[dict[str, Any]] = [{"address": address, "args": []}]
    for word in args or ():
        if bundle and word.startswith("/"):
            messages.append({"address": word, "args": []})
        else:
            messages[-1]["args"].append(osc_argument(word))
    sending: dict[str, Any] = {"target": target, "time_tag": time_tag, "transport": transport}
    sending |= {"multicast": multicast.multicast()} | (
        {"bundle": messages} if bundle else messages[0]
    )
    if seconds is not None:
        return await _sweep(sweep(sending, seconds, rate), engine, out)
    if rate is not None or has_wave(sending):
        raise LabError("osc.needs_duration", option="--for")
    sending["timeTag"] = sending.pop("time_tag")
    return await deliver(checked(OscSend, **sending), engine, out)


async def _sweep(command: ExperimentRun, engine: Engine, out: Output) -> Exit:
    from cli_front.runs.batch import Batch  # A single send starts sooner without these.
    from cli_front.runs.plan import PlannedRun
    from cli_front.runs.records import Records

    async with engine.connected() as client:
        return await Batch(client, [PlannedRun(command)], out).perform(Records())


async def udp(
    *,
    target: Target,
    text: Text = None,
    hex: Hex = None,
    multicast: MulticastOptions,
    engine: Engine,
    out: Output,
) -> Exit:
    """Send one datagram."""
    if (text is None) == (hex is None):
        raise LabError("command.one_of", names=["--text", "--hex"])
    payload = {"kind": "text", "text": text} if hex is None else {"kind": "hex", "hex": hex}
    config = {"target": target, "payload": payload, "multicast": multicast.multicast()}
    return await deliver(checked(BroadcastSend, config=config), engine, out)


@show.register
def _show_osc(command: OscSend, size: int, out: Output, **more: str) -> None:
    out.event("sent", sent=True, bytes=size, **more)
    out.line(out.words.text("step.sent", count=size, target=command.target))


@show.register
def _show_udp(_: BroadcastSend, reply: BroadcastResult, out: Output, **more: str) -> Problem | None:
    out.event("sent", sent=not reply.errors, result=reply, **more)
    if reply.packets:
        out.line(out.words.text("step.sent", count=reply.bytes, target=reply.resolved))
    if reply.errors:
        return problem("cli.not_sent", count=reply.errors, detail=reply.summary)
    return None


COMMANDS = {"osc": osc, "udp": udp}
