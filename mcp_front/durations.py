"""How long the engine will take over a command, as the `total` of a call's progress."""

from collections import Counter
from typing import Any

from signallab.command_types import Command
from signallab.commands.runs import ExperimentRun, RunGet
from signallab.commands.sends import Listen
from signallab.documents.load_shapes import Capacity
from signallab.documents.reading import Reader
from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.experiments.experiment import read_experiment
from signallab.runtime.abandoning import in_thread


async def expected_seconds(command: Command[Any]) -> float | None:
    """None if it cannot be known beforehand."""
    match command:
        case Listen():
            return command.seconds
        case RunGet():
            return command.wait_seconds
        case ExperimentRun():
            return await in_thread(_planned_seconds, command.document)
    return None


def _planned_seconds(document: Any) -> float | None:
    """The sum of its delays, repeats and loads, if they follow each other in a plain chain."""
    reader = Reader()
    try:
        experiment, _ = read_experiment(document, reader)
    except LabError:  # The engine will say what is wrong.
        return None
    exits = Counter(edge.source for edge in experiment.edges or ())
    if reader.problems or any(count > 1 for count in exits.values()):
        return None
    total_ms = 0
    for node in experiment.nodes:
        load, repeat = getattr(node, "load", None), getattr(node, "repeat", None)
        if isinstance(node, nodes.Wait | nodes.Loop) or (
            load and isinstance(load.profile, Capacity)
        ):
            return None
        if isinstance(node, nodes.Delay):
            total_ms += node.ms
        elif load and load.profile:
            total_ms += load.length_ms
        elif repeat:
            total_ms += repeat.planned_ms
    return total_ms / 1000
