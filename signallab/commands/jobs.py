"""Jobs, and what passes between the supervisor and every worker."""

from typing import Any, Literal

from msgspec import Struct

from signallab.command_types import Command, Job
from signallab.network.fence import ExitPort
from signallab.problems import Problem
from signallab.results.events import Event
from signallab.settings import EngineOptions

EndState = Literal["finished", "stopped", "failed", "crashed"]


class EndedJob(Job, kw_only=True):
    """A job that is over, with when and how it ended."""

    state: EndState
    ended_ms: int
    #: The exit status, or minus the signal's number. None if it is not known.
    exit: int | None
    error: Problem | None


class JobLog(Struct):
    """The latest lines that a job's worker printed, and the state that the job is in."""

    id: int
    state: Literal["running"] | EndState
    lines: list[str]


class JobStarted(Event, tag="started"):
    """The first event of a call that has a job. A run's also has its seed and its start."""

    job_id: int
    experiment: str | None = None
    seed: int | None = None
    profile: str | None = None
    started_ms: int | None = None


class JobEnded(Event):
    """Tells subscribers that a job is over, with its error if it had one."""

    job_id: int
    kind: str
    error: Problem | None


class Ready(Event):
    """From a worker: its ports are open. `params` become the job's."""

    params: dict[str, Any] = {}


class LastState(Event):
    """From a worker, just before its reply: what queries are answered from after its end."""

    msgpack: bytes


class JobsList(Command[list[Job]]):
    """The running jobs."""

    read_only = True


class JobsEnded(Command[list[EndedJob]]):
    """The last 100 jobs that ended, newest first."""

    read_only = True


class JobLogs(Command[JobLog]):
    """The last output of a running or ended job."""

    read_only = True

    id: int


class JobStop(Command[bool]):
    """Stop a job and its children. False if it was not running."""

    id: int


class JobsStopAll(Command[None]):
    """Stop every job."""


class Briefing(Struct):
    """What a new worker reads from its lifeline, to find the supervisor."""

    endpoint: str
    job_id: int
    options: EngineOptions


class Stop(Command[None]):
    """To a worker: wind up and reply to your task."""

    public = False


class ExitsChange(Command[None]):
    """To a run's or a load's worker: these ports of the engine now lead outside.

    A load that has been sending to one of them fails.
    """

    public = False

    exits: list[ExitPort]


class Dismiss(Command[None]):
    """To a worker: your reply has arrived, so exit."""

    public = False
