"""A sweep: one OSC send, repeated at a rate with its templates rendered, as an experiment."""

import re
from typing import Any

import msgspec

from signallab.commands.runs import ExperimentRun
from signallab.experiments.validation import fitting_timeout
from signallab.preparing.sources import checked

DEFAULT_RATE_HZ = 60
MAX_SECONDS = 300

_WAVE = re.compile(rb"\{\{\s*wave\(")


def has_wave(sending: dict[str, Any]) -> bool:
    """Whether these fields hold a wave, which a single send could not render."""
    return _WAVE.search(msgspec.json.encode(sending)) is not None


def sweep(sending: dict[str, Any], seconds: float, rate_hz: float | None = None) -> ExperimentRun:
    """The run that sends the fields of an osc node for so long."""
    rate_hz = DEFAULT_RATE_HZ if rate_hz is None else rate_hz
    repeat = {"until": "duration", "duration_ms": round(seconds * 1000), "rate_hz": rate_hz}
    node = {"id": "sweep", "type": "osc", **msgspec.to_builtins(sending), "repeat": repeat}
    document = {"name": "OSC sweep", "nodes": [node]}
    return checked(ExperimentRun, document=document, timeout=fitting_timeout(document))
