"""Changing a load while it runs."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Struct

from signallab.command_types import Command
from signallab.documents.fields import about
from signallab.documents.load_shapes import MAX_DURATION_MS, MAX_USERS, Profile, RateOrZero
from signallab.problems import Problem, problem
from signallab.results.load_events import LoadEvent
from signallab.wording import Wording

NewUsers = Annotated[int, about(ge=0, le=MAX_USERS)]
NewSeconds = Annotated[
    float, about("the whole length, from its start", ge=0.1, le=MAX_DURATION_MS // 1000)
]
WhichLoad = Annotated[str, about("its id, if the run has several under way")]


class Steered(Struct, kw_only=True):
    """A change that the shards have taken."""

    job_id: int
    node: str
    #: The load's whole length from now on.
    seconds: float
    #: As the load's `events` will have them.
    changes: list[LoadEvent]

    def sentence(self, words: Wording) -> str:
        changes = [f"{each.metric} {each.before:.10g} → {each.value:.10g}" for each in self.changes]
        facts = {"job_id": self.job_id, "node": self.node, "seconds": self.seconds}
        return words.text("steer.done", facts, at_s=self.changes[0].from_s, changes=changes)


class LoadSteer(Command[Steered]):
    """Give a running load another rate or number of users for the rest of it, or another length."""

    job_id: int
    rate: RateOrZero | None = None
    users: NewUsers | None = None
    seconds: NewSeconds | None = None
    node: WhichLoad = ""

    def faults(self) -> Iterator[Problem]:
        if self.rate is not None and self.users is not None:
            yield problem("command.one_of", names=["rate", "users"])
        elif (self.rate, self.users, self.seconds) == (None, None, None):
            yield problem("steer.nothing")


class ShardsSteer(Command[bool]):
    """To a load worker: follow this profile, which is the old one until a moment from now.

    False if its shards have ended.
    """

    public = False

    profile: Profile


class TimeoutChange(Command[None]):
    """To a run's worker: its time-out, counted from its start, is now this."""

    public = False

    seconds: float
