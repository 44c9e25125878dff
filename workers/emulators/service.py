"""A running emulator of any protocol: its port, its counts, its outages and its updates."""

import asyncio
import socket
import time
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from msgspec import UNSET, msgpack
from msgspec.structs import replace

from signallab.command_types import MAX_LAST_STATE
from signallab.commands.emulators import (
    EmulatorDown,
    EmulatorExchanges,
    EmulatorReadState,
    EmulatorRecording,
    EmulatorResetState,
    page_of,
)
from signallab.documents.emulators.base import BaseEmulator, Periodic
from signallab.errors import LabError, located
from signallab.network.addresses import Address, parse_bind
from signallab.problems import Problem, problem
from signallab.results.services import (
    EmulatorCounts,
    EmulatorRecord,
    EmulatorState,
    Exchange,
    Exchanges,
    Recording,
    SentAnswer,
)
from signallab.wire.link import Emit
from workers.alarm import LOOP_TIMER_S
from workers.emulators.context import EmulatorContext, Render
from workers.emulators.exchanges import MAX_KEPT, Ledger, RawExchange, WordedExchange, payload_line
from workers.emulators.follow_ups import FollowUps
from workers.emulators.outages import Outages
from workers.emulators.rule import Rule
from workers.emulators.tickers import Ticker, tickers_of
from workers.emulators.watches import Watches
from workers.network.routes import bound_socket
from workers.runtime import JobContext

MAX_DELAYED = 1024
MAX_EVENTS = 50
MAX_EVENT_BYTES = 64 * 1024


class EmulatorService(ABC):
    """The base of every emulator. A protocol fills in the abstract methods."""

    socket_kind: ClassVar[socket.SocketKind] = socket.SOCK_STREAM
    #: The fields of a document that a running emulator cannot change, besides its protocol.
    fixed_fields: ClassVar[tuple[str, ...]] = ("tls", "transport")
    rules: Sequence[Rule] = ()
    #: The PEM of the certificate authority that was generated for it, if any.
    ca: str | None = None

    def __init__(self, document: BaseEmulator, context: EmulatorContext, job: JobContext) -> None:
        self.job = job
        self.loop = asyncio.get_running_loop()
        self.document = document
        self.name = document.name
        self.protocol = document.protocol
        self.ledger = Ledger()
        #: What clients did besides sending messages. Only the MQTT broker keeps any.
        self.events = Ledger()
        self.watches = Watches()
        self.context = context
        self._delayed = 0
        self._tickers: list[Ticker] = []
        self._timers: list[asyncio.Task[None]] = []
        # The wall clock is read only once, so that setting it later cannot shift a schedule.
        self._epoch = time.time() - time.perf_counter()
        self.outages = Outages(document.outage, self.now_ms())
        follow_ups = FollowUps(job, self.ledger, self.outages, self.speak, self.line_of)
        context.renderer, context.follow = self.renderer, follow_ups.follow
        with located(field="state"):
            context.state.values.write(document.state)
        with located(field="bind"):
            self.socket = bound_socket(parse_bind(document.bind), self.socket_kind)
        self.local = Address.of(self.socket.getsockname())

    @abstractmethod
    async def configure(self, document: Any, context: EmulatorContext) -> None:
        """Compile a document's rules, at the start and at each update.

        Do everything that can fail or wait before changing anything, so that the old document keeps
        serving if the new one is refused.
        """

    @abstractmethod
    async def open(self) -> None:
        """Begin to serve `socket`."""

    @abstractmethod
    def close(self) -> None:
        """Stop serving, so that the last totals are final."""

    @abstractmethod
    def show(self, exchange: RawExchange) -> WordedExchange:
        """Put an exchange into words. Its rule may have been swapped since."""

    def answer_of(self, exchange: RawExchange) -> SentAnswer | None:
        """More of the reply than its one line. Only HTTP has that."""
        return None

    def renderer(self, send: Any) -> Render:
        """Compile the `send` of a `then` or an `every` into a function that makes the message."""
        raise NotImplementedError  # Every protocol but HTTP, which has no `send`, has its own.

    def speak(self, message: Any, cause: RawExchange | Periodic) -> bool:
        """Send a message of a `then` or an `every`. False if there is nobody to send it to."""
        raise NotImplementedError

    def line_of(self, message: Any) -> str:
        """One line for a message that `renderer` made."""
        return payload_line(message)

    def went_down(self) -> None:  # noqa: B027  (Only some protocols have connections to drop.)
        """Called when an outage begins."""

    def stock(self) -> None:  # noqa: B027  (Only HTTP has resources.)
        """Store the items that the document begins with."""

    async def start(self) -> None:
        """Compile the document, and begin to serve."""
        self._tickers = tickers_of(getattr(self.document, "every", ()), self.context)
        await self.configure(self.document, self.context)
        await self.open()
        self._restart_timers()

    async def update(self, document: BaseEmulator, params: Mapping[str, str]) -> list[Problem]:
        """Swap in a rendered document, and give warnings. Unchanged rules keep their hits."""
        self._refuse_fixed_changes(document)
        before, rules, tickers = self.document, self.rules, self._tickers
        context = replace(self.context, params=params, version=self.context.version + 1)
        new_tickers = tickers_of(getattr(document, "every", ()), context)
        values = context.state.values
        new_keys = (document.state.keys() - before.state.keys()) - values.current.keys()
        with located(field="state"):
            values.write({key: document.state[key] for key in new_keys})
        try:
            await self.configure(document, context)
        except BaseException:
            values.write(dict.fromkeys(new_keys))
            raise
        self.document, self.context, self._tickers = document, context, new_tickers
        self.name = document.name
        _carry_hits(before.numbered_rules(), rules, document.numbered_rules(), self.rules)
        entries = [each.entry for each in tickers]
        _carry_hits(entries, tickers, [each.entry for each in new_tickers], new_tickers)
        if document.outage != before.outage:
            self.outages.reschedule(document.outage, self.now_ms())
            self._advance()
        self._restart_timers()
        bind = parse_bind(document.bind)
        is_moved = bind.port and bind != self.local
        return (
            [problem("emulator.bind_kept", field="bind", local=str(self.local))] if is_moved else []
        )

    def now_ms(self) -> float:
        """Unix time in ms, which a change of the system's clock does not move."""
        return (self._epoch + time.perf_counter()) * 1000

    def at(self, due: float, action: Callable[..., object], *args: Any) -> None:
        """Call `action` once `perf_counter` reads `due`. uvloop's timers alone may fire early."""
        left = due - time.perf_counter()
        if left > 0:
            self.loop.call_later(max(left, LOOP_TIMER_S), self.at, due, action, *args)
        else:
            action(*args)

    def delay(self, exchange: RawExchange, seconds: float, send: Callable[[], object]) -> None:
        """Send a reply later, without holding up others. It is lost if an outage begins first."""

        def send_if_up() -> None:
            self._delayed -= 1
            exchange.pending = False
            if self.outages.fault:
                exchange.reply = None
            else:
                send()

        if self._delayed == MAX_DELAYED:
            exchange.reply = None
            self.ledger.fail(exchange, problem("emulator.too_many_delayed", max=MAX_DELAYED))
        else:
            self._delayed += 1
            exchange.seconds, exchange.pending = seconds, True
            self.at(exchange.at + seconds, send_if_up)

    async def set_down(self, command: EmulatorDown, _: Emit) -> None:
        """Take the emulator down, or hand it back to its schedule."""
        self.outages.forced = command.fault if command.down else None
        self._advance()

    async def read_state(self, query: EmulatorReadState, _: Emit) -> EmulatorState:
        return self.context.state.shown(query.limit)

    async def reset_state(self, command: EmulatorResetState, _: Emit) -> None:
        """Go back to the document's state and items, with the command's values on top."""
        self.context.state.values.replace(self.document.state | command.values)
        self.context.state.items.clear()
        self.context.state.turns.clear()
        self.stock()

    async def recording(self, query: EmulatorRecording, _: Emit) -> Recording:
        """What the proxy has passed on, which is nothing except for HTTP."""
        return Recording([], more=False, omitted=0)

    async def exchanges(self, query: EmulatorExchanges, _: Emit) -> Exchanges:
        """A page of the kept exchanges, in words."""
        later = [(seq, exchange) for seq, exchange in self.ledger.numbered() if seq > query.after]
        page = page_of((self._exchange(*each, query.answers) for each in later), query.limit)
        dropped = max(self.ledger.total - len(later) - query.after, 0)
        return self._page(page, more=len(page) < len(later), dropped=dropped)

    def last_exchanges(self) -> Exchanges:
        """As many of the newest exchanges as can be kept after the emulator has ended."""
        newest = (
            self._exchange(*each, with_answer=True) for each in reversed(self.ledger.numbered())
        )
        page = page_of(newest, MAX_KEPT, MAX_LAST_STATE // 2)[::-1]
        return self._page(page, more=False, dropped=self.ledger.total - len(page))

    def record(self) -> EmulatorRecord:
        """The emulator's entry in a run's report."""
        outages = self.outages.stretches(self.now_ms())
        return EmulatorRecord(
            self.context.node, self.name, self.protocol, str(self.local), self._counts(), outages
        )

    def _refuse_fixed_changes(self, document: BaseEmulator) -> None:
        changed = [
            name
            for name in ("protocol", *self.fixed_fields)
            if getattr(document, name, None) != getattr(self.document, name, None)
        ]
        if changed:
            raise LabError("emulator.needs_restart", field=changed[0])

    def _restart_timers(self) -> None:
        for timer in self._timers:
            timer.cancel()
        start = self.job.tasks.start
        self._timers = [
            start("every", each.run(self.outages, self.speak)) for each in self._tickers
        ]
        if self.document.outage:
            self._timers.append(start("outages", self._follow_schedule()))

    async def _follow_schedule(self) -> None:
        while True:
            now = self._advance()
            await asyncio.sleep(max(self.outages.next_change_ms(now) / 1000, LOOP_TIMER_S))

    def _advance(self) -> float:
        was_down = self.outages.fault
        now = self.now_ms()
        self.outages.advance(now)
        if self.outages.fault and not was_down:
            self.went_down()
        return now

    def _counts(self) -> EmulatorCounts:
        hits = [rule.hits for rule in self.rules]
        return replace(self.ledger.counts(hits), every=[each.hits for each in self._tickers])

    def _page(self, exchanges: list[Exchange], *, more: bool, dropped: int) -> Exchanges:
        return Exchanges(
            job_id=self.job.id,
            name=self.name,
            protocol=self.protocol,
            local=str(self.local),
            counts=self._counts(),
            forced=self.outages.forced,
            outage=self.outages.fault or UNSET,
            exchanges=exchanges,
            more=more,
            dropped=dropped,
            errors=[each.error for each in self._tickers if each.error],
            events=self._newest_events() or UNSET,
        )

    def _newest_events(self) -> list[Exchange]:
        newest = (self._exchange(*each) for each in reversed(self.events.numbered()))
        return page_of(newest, MAX_EVENTS, MAX_EVENT_BYTES)[::-1]

    def _exchange(self, seq: int, exchange: RawExchange, with_answer: bool = False) -> Exchange:
        worded = self.show(exchange)
        if exchange.left:
            worded = worded._replace(reply=None, status=None)
        return Exchange(
            seq=seq,
            ts=int((self._epoch + exchange.at) * 1000),
            rule=exchange.rule,
            fault=exchange.fault,
            ms=round(exchange.seconds * 1000, 3),
            error=exchange.error,
            down=exchange.down,
            pending=exchange.pending and not exchange.left,
            left=exchange.left,
            then=exchange.then or [],
            answer=self.answer_of(exchange) if with_answer and not exchange.left else None,
            **worded._asdict(),
        )


def _carry_hits(
    old_parts: Sequence[Any], old: Sequence[Rule], new_parts: Sequence[Any], new: Sequence[Rule]
) -> None:
    """Give each new rule the hits of an identical old one, even if its position has changed."""
    hits: dict[bytes, deque[int]] = defaultdict(deque)
    for part, rule in zip(old_parts, old, strict=True):
        hits[msgpack.encode(part)].append(rule.hits)
    for part, rule in zip(new_parts, new, strict=True):
        same = hits[msgpack.encode(part)]
        if same:
            rule.hits = same.popleft()
