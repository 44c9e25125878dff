"""The engine as a whole."""

from msgspec import Struct

from signallab.commands.base import Command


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


class EventsWatch(Command[None]):
    """Stream every job's JobEnded, and every run's StepEvent and RunEnded, until cancelled."""

    public = False
