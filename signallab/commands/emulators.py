"""Starting, reading and steering emulators."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any, TypeVar

from msgspec import Struct, msgpack
from msgspec.structs import replace

from signallab.command_types import Command, JobQuery, JobStart
from signallab.documents.emulators import DownFault
from signallab.documents.fields import about
from signallab.documents.messages import Seed
from signallab.experiments.emulators import Emulator
from signallab.experiments.experiment import ParamValues
from signallab.problems import Problem
from signallab.results.events import Event
from signallab.results.services import EmulatorRecord, EmulatorState, Exchanges, Recording

#: A page ends early past this size, because 500 large requests would stall whoever masks them.
MAX_PAGE_BYTES = 4 * 2**20

T = TypeVar("T")


def page_of(items: Iterable[T], limit: int, max_bytes: int = MAX_PAGE_BYTES) -> list[T]:
    """The first `limit` items, or fewer if they come to more than `max_bytes`."""
    page, size = [], 0
    for item in islice(items, limit):
        page.append(item)
        size += len(msgpack.encode(item))
        if size > max_bytes:
            break
    return page


class EmulatorCheck(Command[None]):
    """Check an emulator without opening its port."""

    read_only = True

    emulator: Emulator
    params: ParamValues = {}


class EmulatorStart(JobStart):
    """Start an emulator. The job's params have name, protocol, local, seed, tls and ca."""

    worker = "workers.emulators.job"
    kind = "emulator"

    emulator: Emulator
    params: ParamValues = {}
    seed: Seed | None = None
    source: Annotated[str, about("the node or library entry that it came from")] = ""

    def label(self) -> str:
        return self.emulator.name or self.emulator.protocol


class EmulatorExchanges(JobQuery[Exchanges]):
    """An emulator's counts, and its kept exchanges after the one numbered `after`."""

    read_only = True
    kind = "emulator"
    not_running = "emulator.not_running"
    last_state = Exchanges

    after: Annotated[int, about(ge=0)] = 0
    limit: Annotated[int, about(ge=1, le=500)] = 500
    answers: Annotated[bool, about("also each HTTP answer's headers and more of its body")] = False

    def answer_from(self, state: Exchanges) -> Exchanges:
        later = [each for each in state.exchanges if each.seq > self.after]
        shown = (each if self.answers else replace(each, answer=None) for each in later)
        page = page_of(shown, self.limit)
        dropped = max(state.dropped - self.after, 0)
        more = len(page) < len(later)
        return replace(state, exchanges=page, more=more, dropped=dropped, ended=True)


class EmulatorUpdate(JobQuery[list[Problem]]):
    """Swap a running emulator's document, and give warnings. Its port, state and exchanges stay."""

    kind = "emulator"
    not_running = "emulator.not_running"

    emulator: Emulator
    params: Annotated[ParamValues, about("added to those that it has")] = {}


class EmulatorReadState(JobQuery[EmulatorState]):
    """An emulator's state, and the newest `limit` items of each resource."""

    read_only = True
    kind = "emulator"
    not_running = "emulator.not_running"

    limit: Annotated[int, about(ge=0, le=10_000)] = 100


class EmulatorResetState(JobQuery[None]):
    """Put an emulator's state and resources back as its document gives them."""

    kind = "emulator"
    not_running = "emulator.not_running"

    values: Annotated[dict[str, Any], about("written after that", max_length=4096)] = {}


class EmulatorRecording(JobQuery[Recording]):
    """What an emulator's proxy has passed on, after the first `after` exchanges."""

    read_only = True
    kind = "emulator"
    not_running = "emulator.not_running"

    after: Annotated[int, about(ge=0)] = 0


class EmulatorDown(JobQuery[None]):
    """Take an emulator down until it is brought up."""

    kind = "emulator"
    not_running = "emulator.not_running"

    down: bool
    fault: DownFault = "unavailable"


class EmulatorWatch(JobQuery[None]):
    """Stream Arrivals until cancelled, for a run's waits. The first, empty one says it listens."""

    public = False
    kind = "emulator"
    not_running = "emulator.not_running"


class Arrival(Struct, array_like=True):
    """`at` is a `perf_counter` reading. `data` is the datagram, or an HTTP request's body."""

    at: float
    peer: str
    data: bytes
    #: HTTP only: what templates see as `request`.
    request: dict[str, Any] | None = None


class Arrivals(Event):
    """A batch. `dropped` counts those left out of it because they came too fast."""

    items: list[Arrival]
    dropped: int = 0


class EmulatorRead(JobQuery[EmulatorRecord]):
    """An emulator's entry in a run's report, as it stands."""

    public = False
    kind = "emulator"


class EmulatorTotals(Event):
    """From an emulator's worker, now and then and when it stops: its entry in a run's report."""

    record: EmulatorRecord
