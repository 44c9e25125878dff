"""Comparing stored runs, and storing what a gate found."""

from typing import Annotated, Any

from signallab.command_types import Command
from signallab.documents.fields import about
from signallab.experiments.experiment import ParamValues
from signallab.results.comparisons import Comparison
from signallab.results.gates import GateResult

Side = Annotated[
    str, about("run names with commas between, or last:3:EXPERIMENT", max_length=65_536)
]


class ExperimentCompare(Command[Comparison]):
    """Compare the loads of runs `a` (before) and `b` (after)."""

    read_only = True

    a: Side
    b: Side


class GateStore(Command[GateResult]):
    """Store a gate's result among the runs, with the candidate's experiment. It gains a name."""

    result: GateResult
    sides: Annotated[ParamValues, about("what the sides were, shown as its parameters")]
    document: Any
    overrides: ParamValues = {}
    profile: str | None = None
