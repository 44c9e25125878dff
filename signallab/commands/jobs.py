"""Jobs, and what passes between the supervisor and every worker."""

from typing import Any, Literal

from msgspec import Struct

from signallab.commands.base import Command, Event, Job
from signallab.errors import Problem

EndState = Literal["finished", "stopped", "failed", "crashed"]


class EndedJob(Job, kw_only=True):
    state: EndState
    ended_ms: int
    #: The exit status, or minus the signal's number.
    exit: int | None
    error: Problem | None


class JobLog(Struct):
    id: int
    state: Literal["running"] | EndState
    lines: list[str]


class JobStarted(Event, tag="started"):
    """The first event of a call that has a job. A run's also has its seed."""

    job_id: int
    experiment: str | None = None
    seed: int | None = None
    profile: str | None = None


class JobEnded(Event):
    job_id: int
    kind: str
    error: Problem | None


class Ready(Event):
    """From a worker: its ports are open. `params` become the job's."""

    params: dict[str, Any] = {}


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


class Stop(Command[None]):
    """To a worker: wind up and reply to your task."""

    public = False


class Dismiss(Command[None]):
    """To a worker: your reply has arrived, so exit."""

    public = False
