"""A sweep: one OSC send, repeated at a rate with its templates rendered, as an experiment."""

import msgspec

from signallab.commands.runs import ExperimentRun
from signallab.experiments.validation import fitting_timeout
from signallab.preparing.sources import checked
from signallab.protocols.osc.send import OscOptions

DEFAULT_RATE_HZ = 60


def sweep(sending: OscOptions) -> ExperimentRun:
    """The run that repeats a send for its `seconds`."""
    duration_ms = round((sending.seconds or 0) * 1000)
    repeat = {"duration_ms": duration_ms, "rate_hz": sending.rate_hz or DEFAULT_RATE_HZ}
    fields = msgspec.to_builtins(msgspec.structs.asdict(sending.command()))
    node = {"id": "sweep", "type": "osc", **fields, "repeat": repeat}
    document = {"name": "OSC sweep", "nodes": [node]}
    return checked(ExperimentRun, document=document, timeout=fitting_timeout(document))
