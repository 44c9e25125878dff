"""The command table: everything that can be asked of the engine, and what it answers."""

from functools import cache
from typing import Any, TypeVar, Union

import msgspec

from signallab.command_types import Command
from signallab.commands import (
    comparisons,
    emulators,
    host,
    jobs,
    loads,
    messenger,
    outputs,
    probe,
    relays,
    runs,
    saved,
    scraping,
    sends,
    steering,
    traffic,
)
from signallab.results.events import Event
from signallab.runtime.discovery import modules_named

T = TypeVar("T")

__all__ = [
    "comparisons",
    "emulators",
    "host",
    "jobs",
    "loads",
    "messenger",
    "outputs",
    "probe",
    "relays",
    "runs",
    "saved",
    "scraping",
    "sends",
    "steering",
    "traffic",
]

# The table finds the commands that have been imported.
modules_named("signallab.protocols", "commands")


def _descendants(base: type[T]) -> list[type[T]]:
    return [kind for child in base.__subclasses__() for kind in (child, *_descendants(child))]


def table() -> dict[str, type[Command[Any]]]:
    """Every command by its name."""
    return {kind.command_name(): kind for kind in _descendants(Command) if not kind.is_abstract()}


@cache
def command_decoder() -> msgspec.msgpack.Decoder[Command[Any]]:
    """Decodes any command from msgpack, by its tag."""
    return msgspec.msgpack.Decoder(Union[tuple(table().values())])  # noqa: UP007


@cache
def event_decoder() -> msgspec.msgpack.Decoder[Event]:
    """Decodes any event from msgpack, by its tag."""
    return msgspec.msgpack.Decoder(Union[tuple(_descendants(Event))])  # noqa: UP007
