"""Starting, reading and steering emulators."""

from typing import Annotated, Any

from msgspec import Struct

from signallab.commands.base import Command, Event, JobQuery, JobStart
from signallab.documents.emulators import DownFault, Emulator
from signallab.documents.experiment import ParamValues
from signallab.documents.fields import about
from signallab.documents.messages import Seed
from signallab.results.services import EmulatorRecord, Exchanges


class EmulatorCheck(Command[None]):
    """Check an emulator without opening its port."""

    read_only = True

    emulator: Emulator
    params: ParamValues = {}


class EmulatorStart(JobStart):
    """Start an emulator. The job's params have name, protocol, local and seed."""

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

    after: Annotated[int, about(ge=0)] = 0
    limit: Annotated[int, about(ge=1, le=500)] = 500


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


class EmulatorTotals(Event):
    """From an emulator's worker, now and then and when it stops: its entry in a run's report."""

    record: EmulatorRecord
