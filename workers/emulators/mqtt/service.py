"""The MQTT emulator: who may connect, and the rules that answer what is published."""

import asyncio
from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from amqtt.errors import AMQTTError, MQTTError
from amqtt.mqtt import connack

from signallab.documents import emulators, forms
from signallab.errors import LabError, problem
from signallab.matching import payload_matcher, topic_matches
from signallab.templating import Scope, compile_template
from signallab.text import cut
from workers.emulators.connections import StreamService
from workers.emulators.exchanges import Kept, Shown, line, payload_line
from workers.emulators.mqtt.broker import CorrectedBroker
from workers.emulators.mqtt.clients import Client, Message, WrongVersion
from workers.emulators.rules import ReplyRule, Setting, consult
from workers.protocols.payloads import json_of
from workers.runtime import JobContext

SWEEP_S = 0.25


class Published(NamedTuple):
    """`message` is None for a connection that was refused or broken off."""

    message: Message | None
    client: str
    peer: str


class MqttRule(ReplyRule[Message]):
    def __init__(self, number: int, rule: emulators.MqttRule, setting: Setting) -> None:
        self._filter = rule.topic
        self._matches = payload_matcher(rule.mode, rule.pattern)
        self._answer = rule.reply
        super().__init__(number, rule, rule.reply, setting)

    def match(self, request: Published) -> str | None:
        message = request.message
        if message and topic_matches(self._filter, message.topic):
            return self._matches(message.payload)
        return None

    def view(self, request: Published, match: str) -> dict[str, Any]:
        return _view(request, match)

    def render(self, scope: Scope) -> Message:
        assert self._answer
        topic = compile_template(self._answer.topic).render(scope)
        forms.topic(topic, None)
        payload = compile_template(self._answer.payload).render(scope).encode()
        return Message(topic, payload, self._answer.qos, self._answer.retain)


class MqttService(StreamService):
    rules: Sequence[MqttRule]

    def __init__(self, document: emulators.MqttEmulator, setting: Setting, job: JobContext) -> None:
        super().__init__(document, setting, job)
        self.rules = [MqttRule(at, rule, setting) for at, rule in enumerate(document.rules, 1)]
        self.ledger.missed = 0
        self._login = (document.username, document.password) if document.username else None
        self._broker = CorrectedBroker(self._heard, self._missed)
        for each in document.retained:
            self._broker.route(Message(each.topic, each.payload.encode(), each.qos, retain=True))

    async def open(self) -> None:
        await super().open()
        self.job.tasks.start("sweep", self._sweep())

    def connection(self) -> asyncio.Protocol:
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), self._connected)

    def no_request(self, peer: str) -> Published:
        return Published(None, "", peer)

    def went_down(self) -> None:
        for client in list(self.connections):
            client.will = None  # A broker that is down publishes nothing.
            self._broker.leave(client)
            client.transport.abort()

    def show(self, kept: Kept) -> Shown:
        request: Published = kept.request
        if request.message is None:
            return Shown(request.peer, "", None, {"from": request.peer})
        match = self.rules[kept.rule - 1].match(request) if kept.rule else None
        reply = kept.reply and _line(kept.reply)
        return Shown(request.peer, _line(request.message), reply, _view(request, match or ""))

    def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = Client(reader, writer, self.job.tasks)
        if self.admit(client, client.transport):
            self.job.tasks.start("client", self._serve(client))

    async def _serve(self, client: Client) -> None:
        try:
            connect = await client.read()
            if connect and self._lets_in(client, connect):
                await self._broker.serve(client, connect)
        except (AMQTTError, MQTTError) as error:
            if isinstance(error, WrongVersion):
                _refuse(client, connack.UNACCEPTABLE_PROTOCOL_VERSION)
            self.fail(client.peer, problem("emulator.request_invalid", detail=cut(str(error))))
        except LabError as error:
            self.fail(client.peer, error.problem)
        except OSError:
            pass  # It has gone, which its will tells.
        finally:
            self._broker.leave(client)
            self.connections.discard(client)
            client.close()

    def _lets_in(self, client: Client, connect: Any) -> bool:
        if self.outages.fault:
            self.turn_away(client.peer)
            _refuse(client, connack.SERVER_UNAVAILABLE)
            return False
        if self._login and self._login != (connect.username, connect.password or ""):
            _refuse(client, connack.NOT_AUTHORIZED)
            raise LabError("emulator.login_refused")
        return True

    def _heard(self, client: Client, message: Message) -> None:
        kept = self.ledger.keep(perf_counter(), Published(message, client.client_id, client.peer))
        self._route(kept, message)
        rule = consult(self.rules, kept, self.ledger)
        if rule is None or kept.reply is None:
            return
        if rule.is_delayed:
            self.delay(kept, rule.delay_s(rule.timing), partial(self._route, kept, kept.reply))
        else:
            self._route(kept, kept.reply)

    def _route(self, kept: Kept, message: Message) -> None:
        try:
            self._broker.route(message)
        except LabError as error:
            self.ledger.fail(kept, error.problem)
        kept.seconds = perf_counter() - kept.at

    def _missed(self) -> None:
        self.ledger.missed = (self.ledger.missed or 0) + 1

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_S)
            now = perf_counter()
            for client in self.connections:
                if now - client.heard_at > client.patience_s:
                    client.transport.abort()


def _refuse(client: Client, code: int) -> None:
    client.write(connack.ConnackPacket.build(0, code))


def _line(message: Message) -> str:
    return f"{line(message.topic)} {payload_line(message.payload)}".rstrip()


def _view(request: Published, match: str) -> dict[str, Any]:
    message = request.message
    assert message
    text = message.payload.decode(errors="replace")
    return {
        "topic": message.topic,
        "levels": message.topic.split("/"),
        "payload": text,
        "json": json_of(text),
        "match": match,
        "qos": message.qos,
        "retain": message.retain,
        "client": request.client,
        "from": request.peer,
    }
