"""Nodes that steer a run and send nothing."""

from typing import Annotated

from signallab.documents.fields import about
from signallab.documents.messages import LongPause, Templated
from signallab.documents.nodes import Comparison, Node


class Start(Node):
    """Where the run begins. Exactly one."""

    example = {}


class End(Node):
    """Passes once, after the last branch. Exactly one."""

    outputs = ()
    example = {}


class Fork(Node):
    """Runs two branches in parallel, each with its own copy of the variables."""

    outputs = ("branch1", "branch2")
    example = {}


class Join(Node):
    """Waits for every incoming edge, and merges the variables; the later edge wins."""

    example = {}


class Delay(Node):
    """Pauses its branch."""

    in_journey = True
    varying_numbers = ("ms", "jitter_ms")
    example = {"ms": 500, "jitter_ms": 0}

    ms: LongPause
    jitter_ms: Annotated[LongPause, about("up to this much longer, from the seed")] = 0


class ClearCookies(Node):
    """Forgets every cookie, as a new visitor has none."""

    in_journey = True
    example = {}


class Log(Node):
    """Writes a line into the steps."""

    in_journey = True
    example = {"message": "run {{run.id}} began"}

    message: Templated


class Loop(Node):
    """Runs `body`, one branch that leads back here, until the condition holds after a pass.
    Running out with a condition takes `limit`, or fails if that is not wired."""

    renders_itself = True
    outputs = ("body", "done")
    optional_outputs = ("limit",)
    example = {"max": 5, "until": {"value": "{{counter}}", "op": "ge", "expected": "3"}}

    max: Annotated[int, about(ge=1, le=1000)]
    until: Comparison | None = None
