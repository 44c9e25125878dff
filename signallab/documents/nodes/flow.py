"""Nodes that steer a run and send nothing."""

from typing import Annotated

from signallab.documents.fields import about
from signallab.documents.messages import (
    Pause,
    Templated,
)
from signallab.documents.nodes.base import Comparison, Node


class Start(Node):
    """Where the run begins. Exactly one."""


class End(Node):
    """Passes once, after the last branch. Exactly one."""

    outputs = ()


class Fork(Node):
    """Runs two branches in parallel, each with its own copy of the variables."""

    outputs = ("branch1", "branch2")


class Join(Node):
    """Waits for every incoming edge, and merges the variables; the later edge wins."""


class Delay(Node):
    """Pauses its branch."""

    example = {"ms": 500}

    ms: Pause


class Log(Node):
    """Writes a line into the steps."""

    example = {"message": "run {{run.id}} began"}

    message: Templated


class Loop(Node):
    """Runs `body`, one branch that leads back here, until the condition holds after a pass.
    Running out with a condition takes `limit`, or fails if that is not wired."""

    outputs = ("body", "done")
    optional_outputs = ("limit",)
    example = {"max": 5, "until": {"value": "{{counter}}", "op": "ge", "expected": "3"}}

    max: Annotated[int, about(ge=1, le=1000)]
    until: Comparison | None = None
