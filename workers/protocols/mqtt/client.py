"""An MQTT session on a connection of its own, for waits, `listen` and a load's subscribers."""

import asyncio
from collections.abc import Callable
from typing import Any, cast

from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.protocols.mqtt.codec import library
from signallab.protocols.mqtt.packets import FIRST_FAILURE, Publish
from signallab.protocols.mqtt.parts import Broker, MqttConfig
from signallab.settings.engine import EngineOptions
from workers.network.routes import Route, find_route, transport_error, transport_errors
from workers.protocols.mqtt.session import Session, reason_facts
from workers.protocols.mqtt.showing import shown_properties

ACKNOWLEDGED_S = 15
#: The key under which the login is awaited. No packet has this id.
_LOGIN = 0


async def route_to(
    config: MqttConfig, broker: Broker, options: EngineOptions, *, load: bool = False
) -> Route:
    """The way to a broker, within the fence."""
    return await find_route(
        broker.address, options, secure=broker.is_secure, tls=config.tls, load=load
    )


class Client(asyncio.Protocol):
    """`on_message` gets what the broker delivers, and `on_end` why the connection was lost."""

    def __init__(
        self,
        config: MqttConfig,
        on_message: Callable[[Publish], None] = lambda _: None,
        on_end: Callable[[Problem], None] = lambda _: None,
    ) -> None:
        self.session = Session(config, self)
        self.target = str(config.broker().address)
        self.heard = on_message
        self._config = config
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None
        self._awaited: dict[int, asyncio.Future[tuple[int, str | None] | Problem]] = {}
        self._ended: Problem | None = None
        self.is_over = asyncio.Event()
        #: While a read is handled, its acknowledgements gather here for one write.
        self._replies: list[bytes] | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def open(self, options: EngineOptions, *, load: bool = False) -> None:
        """Connect and log in. Whatever happens, the caller must `close`."""
        library(self.session.version)  # The import must not count against the time limit.
        with transport_errors(self.target):
            async with asyncio.timeout(ACKNOWLEDGED_S):
                route = await route_to(self._config, self._config.broker(), options, load=load)
                await route.connect(lambda: self)
        if self.session.state != "open":
            await self._answer(_LOGIN)

    async def subscribe(self, topic_filter: str, qos: int) -> None:
        reason, detail = await self._answer(self.session.subscribe(topic_filter, qos))
        if reason >= FIRST_FAILURE:
            facts = reason_facts(reason, detail) | {"topic": topic_filter}
            facts["detail"] = facts["detail"] or facts["name"]
            raise LabError("mqtt.subscribe_refused", target=self.target, **facts)

    def close(self) -> None:
        """End the connection at once."""
        self._on_end = lambda _: None
        self.session.disconnect()
        self._end(problem("transport.reset", target=self.target))

    # What the session calls:

    def write(self, data: bytes) -> None:
        if self._replies is not None:
            self._replies.append(data)
        elif self._transport and not self._transport.is_closing():
            self._transport.write(data)

    def opened(self) -> None:
        self._keep_alive()
        self.answered(_LOGIN, 0, None)

    def answered(self, packet_id: int, reason: int, detail: str | None) -> None:
        awaited = self._awaited.pop(packet_id, None)
        if awaited and not awaited.done():
            awaited.set_result((reason, detail))

    # What the loop calls:

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.session.start()

    def data_received(self, data: bytes) -> None:
        replies: list[bytes] = []
        self._replies = replies
        try:
            self.session.receive(data)
        except LabError as error:
            self._end(error.problem)
        self._replies = None
        if replies:
            self.write(b"".join(replies))

    def connection_lost(self, exc: Exception | None) -> None:
        self._end(transport_error(exc or ConnectionResetError(), self.target).problem)

    async def _answer(self, packet_id: int) -> tuple[int, str | None]:
        if self._ended:
            raise LabError(self._ended)
        awaited = self._awaited[packet_id] = self._loop.create_future()
        with transport_errors(self.target):
            async with asyncio.timeout(ACKNOWLEDGED_S):
                outcome: tuple[int, str | None] | Problem = await awaited
        if isinstance(outcome, Problem):
            raise LabError(outcome)
        return outcome

    def _keep_alive(self) -> None:
        if self.session.tick_s:
            self._timer = self._loop.call_later(self.session.tick_s, self._tick)

    def _tick(self) -> None:
        try:
            self.session.tick()
            self._keep_alive()
        except LabError as error:
            self._end(error.problem)

    def _end(self, why: Problem) -> None:
        if self._ended:
            return
        self._ended = why
        self.is_over.set()
        if self._timer:
            self._timer.cancel()
        if self._transport:
            self._transport.abort()
        for awaited in self._awaited.values():
            if not awaited.done():
                awaited.set_result(why)
        self._on_end(why)


def facts_of(message: Publish) -> dict[str, Any]:
    """What a wait's variable and `listen` show of a message, besides its payload."""
    facts = {"topic": message.topic, "qos": message.qos, "retained": message.retain}
    return facts | {"properties": shown_properties(message.properties)}
