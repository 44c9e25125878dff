"""The client that every front holds. It cannot tell whether its engine is here or elsewhere."""

from abc import ABC, abstractmethod
from typing import Self, TypeVar

from signallab.command_types import Command
from signallab.wire.link import Emit

R = TypeVar("R")


class Client(ABC):
    """Sends commands to an engine, embedded or on a lab host, and returns their replies."""

    @abstractmethod
    async def call(self, command: Command[R], on_event: Emit | None = None) -> R:
        """Return the command's reply, or raise LabError. Cancelling ends the work behind it."""

    @abstractmethod
    async def close(self) -> None:
        """Let go of the engine. An embedded one stops with all its jobs."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
