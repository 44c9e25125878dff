"""What the sending of all protocols shares."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from signallab.command_types import SingleSend
from workers.runtime import JobContext

C = TypeVar("C", bound=SingleSend[Any])
Send = Callable[[C, JobContext], Awaitable[Any]]
SENDS: dict[type[SingleSend[Any]], Send[Any]] = {}


def answers(kind: type[C]) -> Callable[[Send[C]], Send[C]]:
    """Register what the sender does for a single send. It returns the command's reply."""

    def register(send: Send[C]) -> Send[C]:
        SENDS[kind] = send
        return send

    return register
