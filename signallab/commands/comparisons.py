"""Comparing stored runs."""

from typing import Annotated

from signallab.commands.base import Command
from signallab.comparison.results import Comparison
from signallab.documents.fields import about

Side = Annotated[str, about("a run's name, or several separated by commas", max_length=65_536)]


class ExperimentCompare(Command[Comparison]):
    """Compare the loads of runs `a` (before) and `b` (after)."""

    read_only = True

    a: Side
    b: Side
