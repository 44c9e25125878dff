"""The engine's events, as the readers of the WebSocket get them."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from http_front.wire import result_fields
from signallab.commands.base import Event
from signallab.commands.jobs import JobEnded
from signallab.commands.runs import RunEnded
from signallab.results.runs import StepEvent

#: A reader that is this many events behind loses the oldest, and is told so.
MAX_BEHIND = 4096


class Subscription:
    def __init__(self) -> None:
        self._waiting: deque[str] = deque(maxlen=MAX_BEHIND)
        self._skipped = 0
        self._arrived = asyncio.Event()

    def put(self, message: str) -> None:
        self._skipped += len(self._waiting) == MAX_BEHIND
        self._waiting.append(message)
        self._arrived.set()

    async def next(self) -> str:
        while not self._waiting:
            self._arrived.clear()
            await self._arrived.wait()
        skipped, self._skipped = self._skipped, 0
        if skipped:
            return _message("server://lagged", {"skipped": skipped})
        return self._waiting.popleft()


class Broadcast:
    def __init__(self) -> None:
        self._subscriptions: set[Subscription] = set()

    @contextmanager
    def subscribed(self) -> Iterator[Subscription]:
        subscription = Subscription()
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)

    def take(self, event: Event) -> None:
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
        message = _message(name, payload)
        for subscription in self._subscriptions:
            subscription.put(message)


def _without(fields: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != key}


def _message(name: str, payload: dict[str, Any]) -> str:
    return msgspec.json.encode({"event": name, "payload": payload}).decode()
