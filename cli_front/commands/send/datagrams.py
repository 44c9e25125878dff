"""`signallab send osc` and `signallab send udp`."""

import re
from typing import Annotated, Any

from typer import Argument

from cli_front.commands.send.base import Hex, Target, Text, deliver, show
from cli_front.declaring import takes_negative_numbers
from cli_front.options import Engine
from cli_front.output import Output
from signallab.commands.sends import BroadcastResult, BroadcastSend, OscSend
from signallab.documents.messages import typed_osc_arg
from signallab.errors import Exit, LabError, Problem, problem
from signallab.sources import checked
from signallab.text import cut

_OSC_TYPES = {"i": "int", "f": "float", "d": "double", "h": "long", "s": "str", "b": "blob"}
_OSC_CONSTANTS = {"T": True, "F": False, "N": None}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def osc_argument(word: str) -> Any:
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


@takes_negative_numbers
async def osc(
    *,
    target: Target,
    address: Annotated[str, Argument(metavar="ADDRESS")],
    args: Annotated[list[str] | None, Argument(metavar="[ARG]...")] = None,
    engine: Engine,
    out: Output,
) -> Exit:
    """Send one OSC message.

    Whole numbers are ints, decimals are floats, T, F and N are true, false and nil, and the rest
    are strings. A prefix chooses the type: i: f: d: (double) h: (long) s: b: (blob, in hex).
    """
    typed = list(map(osc_argument, args or ()))
    return await deliver(checked(OscSend, target=target, address=address, args=typed), engine, out)


async def udp(
    *, target: Target, text: Text = None, hex: Hex = None, engine: Engine, out: Output
) -> Exit:
    """Send one datagram."""
    if (text is None) == (hex is None):
        raise LabError("command.one_of", names=["--text", "--hex"])
    payload = {"kind": "text", "text": text} if hex is None else {"kind": "hex", "hex": hex}
    command = checked(BroadcastSend, config={"target": target, "payload": payload})
    return await deliver(command, engine, out)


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
