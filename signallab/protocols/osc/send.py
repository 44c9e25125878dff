"""The options of a single OSC message or bundle, and of a sweep."""

import re
from collections.abc import Iterator
from typing import Annotated

import msgspec

from signallab.documents.fields import about
from signallab.documents.options import option
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.protocols.osc.commands import OscSend
from signallab.protocols.osc.nodes import Osc
from signallab.protocols.sending import OBJECT, SendOptions

_WAVE = re.compile(rb"\{\{\s*wave\(")


class OscOptions(SendOptions, kw_only=True):
    """Send an OSC message or bundle. With `seconds` it sweeps an argument such as
    "{{wave(sine, hz=0.5, min=0, max=1)}}" (or ramp, triangle, square, noise). To check a reply,
    run an experiment whose osc node has `reply`."""

    summary = "Send an OSC message or bundle once, or sweep a value with --for."
    node = Osc
    left_out = ("reply",)
    positional = {"target": "HOST:PORT"}
    marks = {
        "address": option(about="like /cue/1/go"),
        "args": option(
            schema={"type": "array", "items": {}},
            about='like [1, 0.5, "go", true], or {"type": "float", "value": 1} with a type of int, '
            "float, str, long, double, bool, blob or nil",
        ),
        "bundle": option(
            schema={"type": "array", "items": OBJECT}, about="or several {address, args}"
        ),
        "time_tag": option(metavar="TIME", about="send a bundle for +250ms, or an ISO 8601 time"),
        "transport": option(help="UDP, or TCP with either framing."),
    }

    seconds: Annotated[
        Annotated[float, about(ge=0.001, le=300)] | None,
        option("--for", metavar="SECONDS", help="Sweep for so long.", about="repeat for so long"),
    ] = None
    rate_hz: Annotated[
        Annotated[float, about(ge=0.01, le=1000)] | None,
        option("--rate", metavar="HZ", about="messages a second, default 60"),
    ] = None

    def faults(self) -> Iterator[Problem]:
        try:
            has_wave = _WAVE.search(msgspec.json.encode(self.command()))
        except LabError as error:
            yield from error.problems
            return
        if self.seconds is None and (self.rate_hz or has_wave):
            yield problem("osc.needs_duration", option="seconds")

    def command(self) -> OscSend:
        return self.build(OscSend)
