"""The OSC and UDP devices. A hot path: the socket is drained in a loop, with no transport."""

import socket
from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

from signallab.addresses import Address, parse_target
from signallab.commands.emulators import Arrival
from signallab.documents import emulators
from signallab.documents.forms import osc_address
from signallab.documents.messages import ArgTest, OscArg
from signallab.documents.ports import leads_to
from signallab.errors import LabError, located
from signallab.templating import Scope, compile_template
from signallab.text import compact_json
from workers.emulators.exchanges import Kept, Shown, line, payload_line
from workers.emulators.payloads import PayloadRule, show_payloads
from workers.emulators.rules import ReplyRule, Setting, consult
from workers.emulators.service import Service
from workers.protocols import osc, payloads, udp
from workers.protocols.network import resolve, transport_error, transport_errors
from workers.runtime import JobContext

Peer = tuple[Any, ...]


class DatagramService(Service):
    socket_kind = socket.SOCK_DGRAM
    rules: Sequence[ReplyRule[bytes]]

    def __init__(
        self,
        document: emulators.OscEmulator | emulators.UdpEmulator,
        setting: Setting,
        job: JobContext,
    ) -> None:
        super().__init__(document, setting, job)
        self._written_to = [rule.to.strip() for rule in document.rules]
        self._to: dict[int, Peer] = {}

    def receive(self, now: float, data: bytes, peer: Peer) -> None:
        self.answer(now, data, peer)

    async def open(self) -> None:
        for index, to in enumerate(self._written_to):
            if to:
                with located(field=("rules", index, "to")):
                    target = await resolve(parse_target(to), self.job.options)
                    if leads_to(target, self.local):
                        raise LabError("emulator.reply_loop")
                    with transport_errors(target):
                        self._to[index + 1] = udp.destination(self.socket, target)
        udp.widen_buffer(self.socket)
        self.loop.add_reader(self.socket, self._drain)
        self.job.tasks.start("watches", self.watches.send_batches(_arrival, self.job.flushed))

    def close(self) -> None:
        self.loop.remove_reader(self.socket)
        self._drain()  # What a run sent in its last step still counts.
        self.socket.close()

    def answer(self, now: float, message: object, peer: Peer) -> None:
        kept = self.ledger.keep(now, (message, peer))
        if self.outages.fault:
            self.ledger.turn_away(kept)
            return
        rule = consult(self.rules, kept, self.ledger)
        if rule is None or kept.reply is None:
            return
        to = self._to.get(rule.number, peer)
        if rule.is_delayed:
            self.delay(kept, rule.delay_s(rule.timing), partial(self._send, kept, to))
        else:
            self._send(kept, to)

    def _drain(self) -> None:
        for _ in range(udp.READS_PER_TURN):
            try:
                data, peer = self.socket.recvfrom(65_536)
            except BlockingIOError:
                return
            now = perf_counter()
            if self.watches.emits:
                self.watches.offer(now, (data, peer), len(data))
            self.receive(now, data, peer)

    def _send(self, kept: Kept, to: Peer) -> None:
        try:
            self.socket.sendto(kept.reply, to)
        except OSError as error:
            self.ledger.fail(kept, transport_error(error, Address.of(to)).problem)
        kept.seconds = perf_counter() - kept.at


def _arrival(at: float, datagram: tuple[bytes, Peer]) -> Arrival:
    return Arrival(at, str(Address.of(datagram[1])), datagram[0])


class UdpService(DatagramService):
    rules: Sequence[PayloadRule]

    def __init__(self, document: emulators.UdpEmulator, setting: Setting, job: JobContext) -> None:
        super().__init__(document, setting, job)
        self.rules = [PayloadRule(at, rule, setting) for at, rule in enumerate(document.rules, 1)]

    def show(self, kept: Kept) -> Shown:
        return show_payloads(kept, self.rules)


class OscRule(ReplyRule[bytes]):
    def __init__(self, number: int, rule: emulators.OscRule, setting: Setting) -> None:
        tests = [ArgTest(index=test.index, op=test.op, value=test.value) for test in rule.args]
        self._matches = osc.matcher(rule.address, tests)
        self._answer = rule.reply
        super().__init__(number, rule, rule.reply, setting)

    def match(self, request: tuple[osc.Message | bytes, Peer]) -> str | None:
        return "" if isinstance(request[0], osc.Message) and self._matches(request[0]) else None

    def view(self, request: tuple[osc.Message, Peer], match: str) -> dict[str, Any]:
        return _osc_view(*request)

    def render(self, scope: Scope) -> bytes:
        assert self._answer
        address = compile_template(self._answer.address).render(scope)
        osc_address(address, None)
        args = [
            OscArg(arg.type, compile_template(arg.value).render(scope))
            if isinstance(arg.value, str)
            else arg
            for arg in self._answer.args
        ]
        return osc.encode(address, args)


class OscService(DatagramService):
    def __init__(self, document: emulators.OscEmulator, setting: Setting, job: JobContext) -> None:
        super().__init__(document, setting, job)
        self.rules = [OscRule(at, rule, setting) for at, rule in enumerate(document.rules, 1)]

    def receive(self, now: float, data: bytes, peer: Peer) -> None:
        for message in osc.decode(data) or (data,):
            self.answer(now, message, peer)

    def show(self, kept: Kept) -> Shown:
        message, peer = kept.request
        sender = str(Address.of(peer))
        if isinstance(message, bytes):
            return Shown(sender, payload_line(message), None, payloads.view(message, sender))
        replies = osc.decode(kept.reply) if kept.reply else None
        reply = _osc_line(replies[0]) if replies else None
        return Shown(sender, _osc_line(message), reply, _osc_view(message, peer))


def _osc_view(message: osc.Message, peer: Peer) -> dict[str, Any]:
    return {"address": message.address, "args": message.args, "from": str(Address.of(peer))}


def _osc_line(message: osc.Message) -> str:
    return line(" ".join((message.address, *map(compact_json, message.args))))
