"""The clients of a plain load at QoS 0, which take turns to send a batch."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from signallab.errors import LabError
from signallab.protocols.mqtt.packets import Publish
from signallab.runtime.tasks import Tasks
from workers.engine.answers import failure_of
from workers.engine.driver import Batcher
from workers.engine.endpoints import CONNECTING_S
from workers.engine.outcomes import FAILED, RESET
from workers.engine.resources import affordable, note_exhaustion
from workers.engine.user import User
from workers.protocols.mqtt.channel import BrokerEndpoint, MqttChannel

_RECONNECT_S = 0.1


class Publishers(Batcher):
    """Keeps a pool of clients connected, and gives each batch to the next that has room."""

    def __init__(self, broker: BrokerEndpoint) -> None:
        self._broker = broker
        self._clients: deque[MqttChannel] = deque()
        self._tasks = Tasks()
        #: The outcome of messages while no client is connected.
        self._why_none = RESET

    async def open(self, connections: int) -> None:
        context = self._broker.context
        assert context.plan
        tried = [asyncio.Event() for _ in range(affordable(connections, context.observer))]
        for place, each in enumerate(tried):
            user = User(place * context.plan.shards + context.shard + 1, context.scope())
            self._tasks.start("client", self._stay_connected(user, each))
        with suppress(TimeoutError):
            async with asyncio.timeout(CONNECTING_S):
                for each in tried:
                    await each.wait()

    def has_room(self) -> bool:
        """Move on to the next client that the broker is reading from."""
        clients = self._clients
        for _ in range(len(clients)):
            if not clients[-1].is_open:
                clients.pop()
                continue
            clients.rotate()
            if clients[0].has_room:
                return True
        return not clients

    def send(self, messages: Sequence[Publish]) -> list[int]:
        if self._clients:
            return self._clients[0].publish(messages)
        return [self._why_none] * len(messages)

    async def drain(self) -> None:
        self._tasks.cancel()
        clients = [each for each in self._clients if each.is_open]
        for client in clients:
            client.say_goodbye()
        with suppress(TimeoutError):
            async with asyncio.timeout(CONNECTING_S):
                for client in clients:
                    await client.lost.wait()

    def close(self) -> None:
        self._tasks.cancel()
        for client in self._clients:
            client.release()

    async def _stay_connected(self, user: User, tried: asyncio.Event) -> None:
        observer = self._broker.observer
        while True:
            try:
                client = await self._broker.connect(user)
            except LabError as error:
                self._why_none = failure_of(error, self._broker.address).outcome
                if not note_exhaustion(error, observer) and self._why_none == FAILED:
                    observer.warn(error.problem)
                tried.set()
            else:
                self._clients.append(client)
                self._why_none = RESET
                tried.set()
                await client.lost.wait()
            await asyncio.sleep(_RECONNECT_S)
