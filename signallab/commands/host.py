"""The engine as a whole."""

from msgspec import Struct

from signallab.commands.base import Command
from signallab.results.loads import LoadResult

#: The media type in which a lab host streams a call's events, a JSON object to a line.
NDJSON = "application/x-ndjson"


class Health(Struct):
    status: str
    version: str
    #: Whether the other routes need a token.
    auth: bool


class AppFacts(Struct):
    version: str
    mode: str
    secrets_writable: bool
    data_dir: str
    os: str
    arch: str


class AppInfo(Command[AppFacts]):
    """What is running here."""

    read_only = True


class RunningLoad(Struct):
    job_id: int
    experiment: str
    node: str
    so_far: LoadResult


class Vitals(Struct):
    #: How many jobs of each kind are running.
    jobs: dict[str, int]
    crashes: int
    loads: list[RunningLoad]


class VitalsRead(Command[Vitals]):
    """What the lab host's metrics are made from."""

    public = False
    read_only = True


class EventsWatch(Command[None]):
    """Stream every job's JobEnded, and every run's StepEvent and RunEnded, until cancelled."""

    public = False
