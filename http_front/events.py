"""The engine's events, as the readers of the WebSocket get them."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from http_front.wire import result_fields
from signallab.commands.jobs import JobEnded
from signallab.commands.runs import RunEnded
from signallab.results.events import Event
from signallab.results.runs import StepEvent

#: A reader that is this many events or bytes behind loses the oldest, and is told so.
MAX_BEHIND = 4096
MAX_BYTES_BEHIND = 8 * 2**20


class Subscription:
    """One reader's queue of messages."""

    def __init__(self) -> None:
        self._waiting: deque[bytes] = deque()
        self._bytes = 0
        self._skipped = 0
        self._arrived = asyncio.Event()

    def put(self, message: bytes) -> None:
        """Queue a message, dropping the oldest if the reader is too far behind."""
        while len(self._waiting) == MAX_BEHIND or self._bytes > MAX_BYTES_BEHIND:
            self._take_oldest()
            self._skipped += 1
        self._waiting.append(message)
        self._bytes += len(message)
        self._arrived.set()

    async def next(self) -> str:
        """Wait for the next message. After a loss, the first one says how many were skipped."""
        while not self._waiting:
            self._arrived.clear()
            await self._arrived.wait()
        skipped, self._skipped = self._skipped, 0
        if skipped:
            return _message("server://lagged", {"skipped": skipped}).decode()
        return self._take_oldest().decode()

    def _take_oldest(self) -> bytes:
        message = self._waiting.popleft()
        self._bytes -= len(message)
        return message


class Broadcast:
    """Passes the engine's events on to every reader."""

    def __init__(self) -> None:
        self._subscriptions: set[Subscription] = set()

    @contextmanager
    def subscribed(self) -> Iterator[Subscription]:
        """A subscription that lasts as long as the `with` block."""
        subscription = Subscription()
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)

    def take(self, event: Event) -> None:
        """Publish an engine's event under its public name, if it has one."""
        if not self._subscriptions:
            return
        match event:
            case StepEvent():
                self.publish("experiment://step", _without(msgspec.to_builtins(event), "type"))
            case RunEnded(result=result):
                fields = result_fields(replace(result, steps=[]))
                self.publish("experiment://ended", _without(fields, "steps"))
            case JobEnded():
                self.publish("job://ended", msgspec.structs.asdict(event))

    def publish(self, name: str, payload: dict[str, Any]) -> None:
        """Queue `{event, payload}` for every reader."""
        message = _message(name, payload)
        for subscription in self._subscriptions:
            subscription.put(message)


def _without(fields: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != key}


def _message(name: str, payload: dict[str, Any]) -> bytes:
    return msgspec.json.encode({"event": name, "payload": payload})
