"""What a protocol adds to a load: how to connect, what to write, and where an answer ends."""

import asyncio
import errno
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from signallab.addresses import Address
from signallab.commands.loads import Loadable, LoadPlan
from signallab.errors import LabError, Path, located
from signallab.load.varying import generated_texts
from signallab.options import EngineOptions
from signallab.templating import Scope, compile_template
from workers.load.recorder import OK, OUTCOMES, RESET, UNEXPECTED, Recorder
from workers.protocols.network import cause_of, family_of, resolve, transport_error

if TYPE_CHECKING:
    from workers.load.slots import Slot

N = TypeVar("N", bound=Loadable)


class Connection(asyncio.Protocol):
    """Carries one request at a time, and tells its slot how it ended."""

    #: None before a slot has it and after that slot has let it go.
    slot: "Slot | None" = None
    transport: asyncio.Transport
    #: Hands a message to the system.
    write: Callable[[bytes], Any]

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.write = transport.write

    def connection_lost(self, exc: Exception | None) -> None:
        self.fail(RESET)

    def eof_received(self) -> None:
        """`connection_lost` comes a turn of the loop later, when a request may be on its way."""
        self.connection_lost(None)

    def take_over(self, transport: asyncio.BaseTransport) -> None:
        """Go on where a library has finished its handshake."""
        transport.set_protocol(self)
        self.connection_made(transport)

    @property
    def is_open(self) -> bool:
        return not self.transport.is_closing()

    @property
    def is_awaited(self) -> bool:
        return bool(self.slot and self.slot.began)

    def fail(self, outcome: int) -> None:
        """Give up the connection, and with it the request under way if there is one."""
        if slot := self.slot:
            slot.disconnect()
            if slot.began:
                slot.finish(outcome)

    def answer(self, outcome: int) -> None:
        """A message came. If no request awaits one, it is nobody's."""
        if (slot := self.slot) and slot.began:
            slot.finish(outcome)

    def close(self) -> None:
        self.transport.abort()

    def leave(self) -> None:
        """The load is over: part in the protocol's own way."""
        self.transport.close()


class Driver(Generic[N]):
    """`message(counter)` gives a request's bytes; `fixed` has them if they never change."""

    #: None for messages that await no answer.
    timeout_s: float | None
    #: Builds the message for the counter that the scope is at.
    build: Callable[[], bytes]

    def __init__(self, node: N, plan: LoadPlan, options: EngineOptions, recorder: Recorder) -> None:
        self.node = node
        self.plan = plan
        self.options = options
        self.recorder = recorder
        self.fixed: bytes | None = None
        self.contains = plan.load.expect.contains.encode() if plan.load.expect else b""
        self._varying: dict[Path, str] = {}
        self._scope = Scope({})
        if variation := plan.variation:
            self._scope = Scope(
                variation.params,
                variables=variation.variables,
                secrets=plan.secrets,
                run_id=variation.run_id,
                seed=plan.seed,
                node_id=node.id,
            )
            self._varying = generated_texts(variation.node)
        self._used: set[Path] = set()

    async def prepare(self) -> None:
        """Resolve the target within the fence, and set `timeout_s` and `build`. Send nothing."""
        raise NotImplementedError

    async def connect(self) -> Connection:
        raise NotImplementedError

    async def ready(self) -> None:
        await self.prepare()
        if unused := [path for path in self._varying if path not in self._used]:
            raise LabError("load.cannot_vary", field=unused[0])
        if not self._varying:
            self.fixed = self.build()

    def message(self, counter: int) -> bytes:
        self._scope.begin(counter)
        return self.build()

    def varies(self, *path: str | int) -> bool:
        return path in self._varying

    def text(self, rendered: str, *path: str | int) -> Callable[[], str]:
        """The field at this path for each request. Call these in the order of the node's fields."""
        if path not in self._varying:
            return lambda: rendered
        self._used.add(path)
        render, scope = compile_template(self._varying[path]).render, self._scope
        return lambda: render(scope)

    async def resolved(self, target: Address, *path: str) -> Address:
        with located(field=path):
            address = await resolve(target, self.options, load=True)
            _check_source(address)
        return address

    def failure(self, error: Exception) -> int:
        """The outcome of an error. Where its name does not say enough, a warning does."""
        cause = cause_of(error)
        if cause in ("tls", "failed"):
            known = error if isinstance(error, LabError) else None
            self.recorder.warn((known or transport_error(error, self.plan.target)).problem)
        return OUTCOMES.index(cause)

    def judged(self, answer: bytes | bytearray) -> int:
        """The outcome of an answer that has no status."""
        self.recorder.received_bytes += len(answer)
        return OK if self.contains in answer else UNEXPECTED


def _check_source(target: Address) -> None:
    """To have no address to send from, as without IPv6, would later look like a lack of ports."""
    try:
        with socket.socket(family_of(target), socket.SOCK_DGRAM) as probe:
            probe.connect(target)  # This sends nothing.
    except OSError as error:
        if error.errno == errno.EADDRNOTAVAIL:
            raise transport_error(error, target) from error


class OneWayDriver(Driver[N]):
    """Can send messages that await no answer, and does when `timeout_s` is None."""

    async def open(self, connections: int) -> None:
        raise NotImplementedError

    def has_room(self) -> bool:
        return True

    def send(self, messages: list[bytes]) -> list[int]:
        """Give the outcome of each."""
        raise NotImplementedError

    async def drain(self) -> None:
        """Wait until all that was sent has left."""

    def close(self) -> None:
        raise NotImplementedError
