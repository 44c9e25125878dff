"""The connections to a broker: each is one client, with a session of its own."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec import msgpack

from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.protocols.mqtt.codec import library
from signallab.protocols.mqtt.packets import FIRST_FAILURE, Publish, Reason, reason_name
from signallab.protocols.mqtt.parts import MqttConfig
from signallab.text import cut
from workers.engine.answers import Answer
from workers.engine.channel import Channel, Waiter
from workers.engine.connecting import open_channel
from workers.engine.context import Context
from workers.engine.endpoints import StreamEndpoint
from workers.engine.outcomes import FAILED, OK, RESET, SENT, TIMEOUT, outcome
from workers.engine.user import User
from workers.network.routes import transport_error, transport_errors
from workers.protocols.mqtt.session import ClientSession, reason_facts, version_of
from workers.protocols.mqtt.stamps import Stamper

C = TypeVar("C", bound="MqttChannel")

#: How long connecting, and each acknowledgement, may take.
ACKNOWLEDGED_S = 15
#: At QoS 0 a ping follows this many messages, and a client pauses at two unanswered pings.
#: Otherwise we would count megabytes as sent that only sit in the system's buffers.
_PING_AFTER = 128
#: How long a broker is given to hang up, once it has all that we wrote.
GOODBYE_S = 1


class BrokerEndpoint(StreamEndpoint):
    """A broker. `packed` is its `MqttConfig` as bytes, so that it can be a dictionary key."""

    #: Both are set by the driver. `login_of` gives the config with which a user logs in.
    login_of: Callable[["BrokerEndpoint", User], MqttConfig]
    stamper: Stamper | None = None

    def __init__(self, context: Context, packed: bytes) -> None:
        self.config = config = msgpack.decode(packed, type=MqttConfig)
        broker = config.broker()
        super().__init__(context, broker.address, secure=broker.is_secure, tls=config.tls)
        self.field = (config.place,)
        library(version_of(config.version))

    async def connect(self, user: User) -> "MqttChannel":
        kind = MqttChannel if self.context.plan else OneMessageChannel
        return await self.open(kind, self.login_of(self, user))

    async def open(self, kind: type[C], login: MqttConfig) -> C:
        """Connect and log in."""
        make = partial(kind, self, login)
        with transport_errors(self.address):
            async with asyncio.timeout(ACKNOWLEDGED_S):
                client = await open_channel(await self.route(), make, self.context)
                try:
                    await client.logged_in()
                except BaseException:
                    client.close()
                    raise
        return client


class MqttChannel(Channel):
    """One connection to the broker, which logs in, publishes and awaits acknowledgements."""

    def __init__(self, endpoint: BrokerEndpoint, config: MqttConfig) -> None:
        super().__init__(endpoint.observer)
        self.lost = asyncio.Event()
        self._session = ClientSession(config, self)
        self._target, self._stamper = endpoint.target, endpoint.stamper
        self._loop = asyncio.get_running_loop()
        self._login_ended = asyncio.Event()
        #: The first thing that went wrong.
        self._failure: Exception | None = None
        self._timer: asyncio.TimerHandle | None = None
        #: The packet id and the stamp's number of the message that awaits its acknowledgement.
        self._awaited_id = 0
        self._awaited_number: int | None = None
        self._unpinged = 0

    async def logged_in(self) -> None:
        """Wait for the login. Raises if it is refused, or the session ends in the same read."""
        await self._login_ended.wait()
        if self._failure:
            raise self._failure

    @property
    def has_room(self) -> bool:
        """Whether the broker is keeping up with what was sent at QoS 0."""
        return self._session.unanswered_pings < 2 and not self.transport.has_unsent()

    def send(self, message: Publish, waiter: Waiter) -> Answer | None:
        """A hot path."""
        if not message.qos:
            if self.publish([message]) != [SENT]:
                return Answer(FAILED)
            if self.has_room:
                return Answer(SENT)
            self._awaited_id, self.waiter = 0, waiter
            return None
        if self._stamper:
            message, self._awaited_number = self._stamper.stamp(message, self._session.version)
            if self._awaited_number is not None:
                self._stamper.unconfirmed.add(self._awaited_number)
        try:
            self._awaited_id = self._session.publish(message)
        except LabError as error:
            return Answer(FAILED, error=error.problem)
        self.waiter = waiter
        return None

    def publish(self, messages: Sequence[Publish]) -> list[int]:
        """Send messages at QoS 0 in one write, and give the outcome of each. A hot path."""
        session, stamper, number = self._session, self._stamper, None
        packets, outcomes = [], []
        for message in messages:
            if stamper:
                message, number = stamper.stamp(message, session.version)
            try:
                packets.append(session.encoded(message))
                outcomes.append(SENT)
            except LabError as error:
                self.observer.warn(error.problem)
                outcomes.append(FAILED)
                if stamper and number is not None:
                    stamper.unconfirmed.add(number)
        if packets:
            session.send_encoded(b"".join(packets))
        self._unpinged += len(packets)
        if self._unpinged >= _PING_AFTER:
            self._unpinged = 0
            session.ping()
        return outcomes

    def say_goodbye(self) -> None:
        """Send DISCONNECT. The broker then hangs up, which shows that it has read everything."""
        self.is_open = False
        self._session.disconnect()
        if self._session.triggers_will:
            self.transport.close()

    def release(self) -> None:
        self.waiter = None
        if self.is_open:
            self.say_goodbye()
            self.transport.close()

    def resume_writing(self) -> None:
        if not self._awaited_id and self.has_room:
            self.deliver(Answer(SENT))

    # What the session calls:

    def opened(self) -> None:
        self.is_open = True
        self._keep_alive()
        self._end_login(None)

    def answered(self, packet_id: int, reason: int, detail: str | None) -> None:
        if packet_id != self._awaited_id:
            return
        if reason >= FIRST_FAILURE:
            refusal = outcome(reason_name(reason), is_answer=True)
            self.deliver(Answer(refusal, (detail or "").encode()))
            return
        if self._stamper and self._awaited_number is not None:
            self._stamper.unconfirmed.discard(self._awaited_number)
        self.deliver_arrived(Answer(OK))

    def heard(self, message: Publish) -> None:
        """A publisher has no subscriptions, so any message is unsolicited."""
        self.observer.unsolicited(is_ambiguous=False)

    # What the loop calls:

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        transport.resume_reading()
        self._session.start()

    def data_received(self, data: bytes) -> None:
        try:
            self._session.receive(data)
        except LabError as error:
            self._give_up(error)
        if not self._awaited_id and self.waiter:
            self.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self.observer.counts()["dropped"] += self.is_open
        self.lost.set()
        self._end_login(exc or ConnectionResetError())
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def write(self, data: bytes) -> None:
        self.transport.write(data)

    def _end_login(self, failure: Exception | None) -> None:
        self._failure = self._failure or failure
        self._login_ended.set()

    def _give_up(self, error: LabError) -> None:
        """The broker has refused the login, said goodbye, fallen silent or broken the protocol."""
        self._end_login(error)
        if self.is_open:
            self.observer.counts()["dropped"] += 1
            self.observer.warn(error.problem)
        known = {"transport.timeout": TIMEOUT, "transport.reset": RESET, "mqtt.disconnected": RESET}
        self.fail(Answer(known.get(error.code, FAILED), error=error.problem))

    def _keep_alive(self) -> None:
        if self._session.tick_s:
            self._timer = self._loop.call_later(self._session.tick_s, self._tick)

    def _tick(self) -> None:
        if not self.is_open:
            return
        try:
            self._session.tick()
            self._keep_alive()
        except LabError as error:
            self._give_up(error)


class Acknowledgement(Answer):
    """The answer to a publish. `is_unheard` if the broker says that the topic has no subscriber."""

    is_unheard = False


class OneMessageChannel(MqttChannel):
    """The connection of a step that runs once.

    It publishes, sends DISCONNECT and waits for the broker to hang up. That shows that the broker
    has read the message, even at QoS 0.
    """

    def __init__(self, endpoint: BrokerEndpoint, config: MqttConfig) -> None:
        super().__init__(endpoint, config)
        self._topic = ""
        self._acknowledgement: Acknowledgement | None = None

    def send(self, message: Publish, waiter: Waiter) -> Answer | None:
        try:
            self._awaited_id = self._session.publish(message)
        except LabError as error:
            self.release()
            return Answer(FAILED, error=error.problem)
        self.waiter, self._topic = waiter, message.topic
        waiter.allow(ACKNOWLEDGED_S)
        if not message.qos:
            self.answered(0, 0, None)
        return None

    def answered(self, packet_id: int, reason: int, detail: str | None) -> None:
        if reason >= FIRST_FAILURE:
            facts = reason_facts(reason, detail) | {"topic": cut(self._topic)}
            refusal = problem("mqtt.publish_refused", target=self._target, **facts)
            self.say_goodbye()
            self.transport.close()
            self.deliver(Answer(FAILED, error=refusal))
            return
        self._acknowledgement = answer = Acknowledgement(OK if packet_id else SENT)
        answer.ended, answer.is_unheard = self.arrived(), reason == Reason.NO_MATCHING_SUBSCRIBERS
        self.say_goodbye()
        self.resume_writing()

    def resume_writing(self) -> None:
        if self._acknowledgement and self.waiter and not self.transport.has_unsent():
            self.waiter.allow(ACKNOWLEDGED_S)
            self._loop.call_later(GOODBYE_S, self.close)

    def abandon(self, waiter: Waiter) -> None:
        self.release()

    def deliver(self, answer: Answer) -> None:
        """After our goodbye, only a DISCONNECT with the broker's reason is a failure."""
        is_refusal = answer.error is not None and answer.error.code == "mqtt.disconnected"
        super().deliver(answer if is_refusal else self._acknowledgement or answer)


class Subscriber(MqttChannel):
    """A connection that subscribes, for waits, `listen` and a load's subscribers."""

    def __init__(self, endpoint: BrokerEndpoint, config: MqttConfig) -> None:
        super().__init__(endpoint, config)
        #: These get what the broker delivers, and why the connection was lost.
        self.on_message: Callable[[Publish], None] = lambda _: None
        self.on_end: Callable[[Problem], None] = lambda _: None
        self._suback: tuple[int, str | None] | None = None
        self._is_settled = asyncio.Event()

    async def subscribe(self, topic_filter: str, qos: int) -> None:
        """Subscribe and wait for the SUBACK. A failure closes the connection."""
        try:
            self.ask_for(topic_filter, qos)
            with transport_errors(self._target):
                async with asyncio.timeout(ACKNOWLEDGED_S):
                    await self._is_settled.wait()
            if self._suback is None:
                raise LabError(self._why_lost())
            if self._suback[0] >= FIRST_FAILURE:
                facts = reason_facts(*self._suback) | {"topic": topic_filter}
                facts["detail"] = facts["detail"] or facts["name"]
                raise LabError("mqtt.subscribe_refused", target=self._target, **facts)
        except BaseException:
            self.release()
            raise

    def ask_for(self, topic_filter: str, qos: int) -> None:
        """Subscribe without waiting for the answer."""
        self._session.subscribe(topic_filter, qos)

    def release(self) -> None:
        self.on_end = lambda _: None
        super().release()

    def answered(self, packet_id: int, reason: int, detail: str | None) -> None:
        self._suback = reason, detail
        self._is_settled.set()

    def heard(self, message: Publish) -> None:
        self.on_message(message)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._is_settled.set()
        self.on_end(self._why_lost())

    def _why_lost(self) -> Problem:
        assert self._failure
        if isinstance(self._failure, LabError):
            return self._failure.problem
        return transport_error(self._failure, self._target).problem
