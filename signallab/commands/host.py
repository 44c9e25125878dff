"""The engine as a whole."""

from msgspec import Struct

from signallab.command_types import Command
from signallab.results.loads import LoadResult

#: The media type in which a lab host streams a call's events, a JSON object to a line.
NDJSON = "application/x-ndjson"


class Health(Struct):
    """A lab host's answer to a health check, which needs no token."""

    status: str
    version: str
    #: Whether the other routes need a token.
    auth: bool


class AppFacts(Struct):
    """The engine's version, its data folder and the platform that it runs on."""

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
    """A load under way or just ended: its run and node, and its numbers so far."""

    job_id: int
    experiment: str
    node: str
    so_far: LoadResult


class Vitals(Struct):
    """The counts of jobs and crashes, and the latest loads, for a lab host's metrics."""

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
