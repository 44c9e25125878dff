"""What is wrong with a node's load, given the node and the run that it is in."""

from collections.abc import Iterator

from signallab.documents import nodes
from signallab.documents.loads import Load
from signallab.errors import Problem, problem


def load_problems(node: nodes.Node, load: Load, timeout: float | None) -> Iterator[Problem]:
    """`timeout` is the run's, in seconds."""
    if load.profile and timeout and load.profile.duration_ms > timeout * 1000:
        seconds = load.profile.duration_ms / 1000
        yield problem("load.too_long", field=("load", "profile"), seconds=seconds, timeout=timeout)
