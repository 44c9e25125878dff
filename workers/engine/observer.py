"""What drivers and channels tell of their work, besides each request's answer."""

import math
from collections import Counter
from contextlib import suppress

from signallab.commands.snapshots import Published
from signallab.documents.metrics import metric_name
from signallab.errors import LabError
from signallab.problems import Problem
from signallab.templating import as_str
from signallab.text import cut


class Observer:
    """This one keeps nothing, as suits a step that runs once. A load's recorder adds it all up."""

    def __init__(self) -> None:
        #: When the load began, by `clock`, and how long its warm-up lasts.
        self.start = 0.0
        self.warmup_s = 0.0
        self.published: Published | None = None

    def warn(self, warning: Problem) -> None:
        """Something that a load's result should mention once."""

    def counts(self, step: str | None = None) -> Counter[str]:
        """The counters of the load or of a step. `Tally` lists their names."""
        return Counter()

    def times(self, name: str, step: str | None = None) -> list[float]:
        """The buffer of seconds for a histogram of the load or of a step. Callers may keep it."""
        return []

    def values(self, name: str, step: str) -> list[float]:
        """The same for a step's distribution of numbers that are not times."""
        return []

    def declare(self, name: str) -> None:
        """List this metric even if it gets no value. Raises if the name is bad, or one too many."""
        metric_name(name)

    def record(self, name: str, value: object) -> float:
        """Add a number, or text that spells one, to a metric. Gives the number, or raises."""
        self.declare(name)
        return finite_number(value)

    def timed(self, name: str, began: float, ended: float, *, has_failed: bool = False) -> None:
        """One run of what results list among the groups, by `clock`. Its name may be refused."""

    def connected(self, seconds: float) -> None:
        self.counts()["connections"] += 1
        self.times("connect").append(seconds)

    def unsolicited(self, *, is_ambiguous: bool) -> None:
        """A message answered no request. It is ambiguous if it would have passed for an answer."""
        self.counts().update(unsolicited=1, ambiguous=int(is_ambiguous))


def finite_number(value: object) -> float:
    """The value as a float. Raises for what is no number, and for infinity and NaN."""
    with suppress(TypeError, ValueError, OverflowError):
        number = float(value)  # type: ignore[arg-type]
        if math.isfinite(number) and not isinstance(value, bool):
            return number
    raise LabError("metric.not_number", value=cut(as_str(value), 60))
