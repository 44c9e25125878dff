"""Comparing stored runs."""

from typing import Annotated

from signallab.command_types import Command
from signallab.documents.fields import about
from signallab.results.comparisons import Comparison

Side = Annotated[
    str, about("run names with commas between, or last:3:EXPERIMENT", max_length=65_536)
]


class ExperimentCompare(Command[Comparison]):
    """Compare the loads of runs `a` (before) and `b` (after)."""

    read_only = True

    a: Side
    b: Side
