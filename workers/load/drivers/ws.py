"""WebSocket: a request is one message, and its answer is the next."""

from websockets.asyncio.client import ClientConnection
from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.protocol import State

from signallab.addresses import parse_url
from signallab.commands.sends import WsConfig
from signallab.documents.nodes import WsSend
from signallab.text import from_hex
from workers.load.driver import Connection, Driver
from workers.load.recorder import RESET
from workers.protocols import ws


class WsDriver(Driver[WsSend]):
    async def prepare(self) -> None:
        like = self.plan.connection
        assert like
        self.timeout_s = like.timeout_ms / 1000
        await self.resolved(parse_url(like.url, "ws", "wss"), "connection")
        self._config = WsConfig(like.url, like.headers, like.protocols, like.timeout_ms)
        text = self.text(self.node.text, "text")
        if self.node.binary:
            self.build = lambda: Frame(Opcode.BINARY, from_hex(text())).serialize(mask=True)
        else:
            self.build = lambda: Frame(Opcode.TEXT, text().encode()).serialize(mask=True)

    async def connect(self) -> Connection:
        opened, _ = await ws.connect(
            self._config, self.options, load=True, secrets=self.plan.secrets.values()
        )
        return WsConnection(self, opened)


class WsConnection(Connection):
    """Takes over from the library's connection, and goes on with its parser."""

    def __init__(self, driver: WsDriver, opened: ClientConnection) -> None:
        self._driver = driver
        self._protocol = opened.protocol
        self._parts: list[bytes] = []
        self.take_over(opened.transport)

    def data_received(self, data: bytes) -> None:
        protocol, answer = self._protocol, None
        protocol.receive_data(data)
        for frame in protocol.events_received():
            if isinstance(frame, Frame) and frame.opcode in DATA_OPCODES:
                self._parts.append(bytes(frame.data))
                if frame.fin:
                    answer = b"".join(self._parts) if answer is None else answer
                    self._parts.clear()
        self._send_owed()
        outcome = self._driver.judged(answer) if answer is not None and self.is_awaited else None
        if protocol.state is not State.OPEN:
            self.fail(RESET if outcome is None else outcome)
        elif outcome is not None:
            self.answer(outcome)

    def leave(self) -> None:
        if self._protocol.state is State.OPEN:
            self._protocol.send_close(1000)
            self._send_owed()
        super().leave()

    def _send_owed(self) -> None:
        """Pongs and the closing handshake."""
        if (owed := self._protocol.data_to_send()) and self.is_open:
            self.write(b"".join(owed))


DRIVER = WsDriver
