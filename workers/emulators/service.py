"""A running emulator, whatever its protocol: its port, its ledger, its outages and who watches."""

import asyncio
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from signallab.addresses import Address, parse_bind
from signallab.commands.emulators import EmulatorDown, EmulatorExchanges
from signallab.documents.emulators import BaseEmulator
from signallab.errors import located, problem
from signallab.link import Emit
from signallab.results.services import EmulatorCounts, EmulatorRecord, Exchange, Exchanges
from workers.emulators.exchanges import Kept, Ledger, Shown
from workers.emulators.outages import Outages
from workers.emulators.rules import Rule, Setting
from workers.emulators.watches import Watches
from workers.protocols.network import bound_socket
from workers.runtime import JobContext

#: uvloop's timers have steps of 1 ms, and a shorter one does not wait at all.
TIMER_STEP_S = 0.001
MAX_DELAYED = 1024


class Service(ABC):
    socket_kind: ClassVar[socket.SocketKind] = socket.SOCK_STREAM
    rules: Sequence[Rule]
    #: The PEM of the authority that was made for it, if any.
    ca: str | None = None

    def __init__(self, document: BaseEmulator, setting: Setting, job: JobContext) -> None:
        self.job = job
        self.loop = asyncio.get_running_loop()
        self.name = document.name
        self.protocol = document.protocol
        self.ledger = Ledger()
        self.watches = Watches()
        self._node = setting.node
        self._delayed = 0
        # Counted from one reading, so that a step of the system's clock cannot bend a schedule.
        self._epoch = time.time() - time.perf_counter()
        self.outages = Outages(document.outage, self.now_ms())
        with located(field="bind"):
            self.socket = bound_socket(parse_bind(document.bind), self.socket_kind)
        self.local = Address.of(self.socket.getsockname())

    @abstractmethod
    async def open(self) -> None:
        """Begin to serve `socket`."""

    @abstractmethod
    def close(self) -> None:
        """Stop serving, so that the last totals are final."""

    @abstractmethod
    def show(self, kept: Kept) -> Shown: ...

    def went_down(self) -> None:  # noqa: B027  (Only some protocols have connections to drop.)
        pass

    def now_ms(self) -> float:
        return (self._epoch + time.perf_counter()) * 1000

    def at(self, due: float, action: Callable[..., object], *args: Any) -> None:
        """Act once `perf_counter` reads `due`, and never before, as uvloop's timers may."""
        left = due - time.perf_counter()
        if left > 0:
            self.loop.call_later(max(left, TIMER_STEP_S), self.at, due, action, *args)
        else:
            action(*args)

    def delay(self, kept: Kept, seconds: float, send: Callable[[], None]) -> None:
        """Hold a reply that nothing else limits. It is lost if the emulator is down by then."""

        def send_if_up() -> None:
            self._delayed -= 1
            if self.outages.fault:
                kept.reply = None
            else:
                send()

        if self._delayed == MAX_DELAYED:
            kept.reply = None
            self.ledger.fail(kept, problem("emulator.too_many_delayed", max=MAX_DELAYED))
        else:
            self._delayed += 1
            kept.seconds = seconds
            self.at(kept.at + seconds, send_if_up)

    async def follow_schedule(self) -> None:
        while True:
            now = self._advance()
            await asyncio.sleep(max(self.outages.next_change_ms(now) / 1000, TIMER_STEP_S))

    async def set_down(self, command: EmulatorDown, _: Emit) -> None:
        self.outages.forced = command.fault if command.down else None
        self._advance()

    async def exchanges(self, query: EmulatorExchanges, _: Emit) -> Exchanges:
        exchanges, more, dropped = self.ledger.page(query.after, query.limit, self._exchange)
        return Exchanges(
            job_id=self.job.id,
            name=self.name,
            protocol=self.protocol,
            local=str(self.local),
            counts=self._counts(),
            forced=self.outages.forced,
            exchanges=exchanges,
            more=more,
            dropped=dropped,
        )

    def record(self) -> EmulatorRecord:
        outages = self.outages.stretches(self.now_ms())
        return EmulatorRecord(
            self._node, self.name, self.protocol, str(self.local), self._counts(), outages
        )

    def _advance(self) -> float:
        was_down = self.outages.fault
        self.outages.advance(now := self.now_ms())
        if self.outages.fault and not was_down:
            self.went_down()
        return now

    def _counts(self) -> EmulatorCounts:
        return self.ledger.counts([rule.hits for rule in self.rules])

    def _exchange(self, seq: int, kept: Kept) -> Exchange:
        return Exchange(
            seq=seq,
            ts=int((self._epoch + kept.at) * 1000),
            rule=kept.rule,
            fault=kept.fault,
            ms=round(kept.seconds * 1000, 3),
            error=kept.error,
            down=kept.down,
            **self.show(kept)._asdict(),
        )
