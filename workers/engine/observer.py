"""What drivers and channels tell of their work, besides each request's answer."""

from collections import Counter

from signallab.commands.snapshots import Published
from signallab.problems import Problem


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

    def connected(self, seconds: float) -> None:
        self.counts()["connections"] += 1
        self.times("connect").append(seconds)

    def unsolicited(self, *, is_ambiguous: bool) -> None:
        """A message answered no request. It is ambiguous if it would have passed for an answer."""
        self.counts().update(unsolicited=1, ambiguous=is_ambiguous)
