"""TCP: a request is the payload, and its answer is one line."""

import asyncio
import re

from signallab.addresses import Address, parse_host
from signallab.documents.nodes import Tcp
from workers.load.driver import Connection, Driver
from workers.load.recorder import FAILED

MAX_LINE = 2**20

_line_end = re.compile(rb"\r\n?|\n").search


class TcpDriver(Driver[Tcp]):
    async def prepare(self) -> None:
        node = self.node
        self.timeout_s = node.timeout_ms / 1000
        self._address = await self.resolved(Address(parse_host(node.host), node.port), "host")
        payload = self.text(node.payload, "payload")
        self.build = lambda: payload().encode()

    async def connect(self) -> Connection:
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(lambda: LineConnection(self), *self._address))[1]


class LineConnection(Connection):
    def __init__(self, driver: TcpDriver) -> None:
        self._driver = driver
        self._begun = bytearray()
        self._after_return = False

    def data_received(self, data: bytes) -> None:
        """A hot path. What comes after the line's end, or unasked, is dropped."""
        if self._after_return:  # A CR LF may come in two parts.
            data = data.removeprefix(b"\n")
        self._after_return = data.endswith(b"\r")
        if not self.is_awaited:
            return
        if end := _line_end(data):
            line = data[: end.end()]
            if self._begun:
                line, self._begun = bytes(self._begun) + line, bytearray()
            self.answer(self._driver.judged(line))
        else:
            self._begun += data
            if len(self._begun) > MAX_LINE:
                self.fail(FAILED)


DRIVER = TcpDriver
