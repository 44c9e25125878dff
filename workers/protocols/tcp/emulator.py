"""The TCP device: messages between delimiters or in frames."""

import asyncio

from signallab.errors import LabError
from signallab.problems import problem
from signallab.protocols.framing import framer
from signallab.protocols.tcp.emulator import TcpEmulator
from workers.emulators.dialogues import Dialogue, DialogueService


class TcpService(DialogueService):
    """The TCP device."""

    document: TcpEmulator

    def connection(self) -> asyncio.Protocol:
        return TcpConnection(self)


class TcpConnection(Dialogue):
    """One client, which keeps its first framing even if the document is swapped."""

    def __init__(self, service: TcpService) -> None:
        super().__init__(service)
        self._has_frames = service.document.framing is not None
        self._framer = framer(service.document.framing, service.document.delimiter)
        self._is_garbled = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.begin_unless_down()

    def data_received(self, data: bytes) -> None:
        if self._is_garbled:
            return
        try:
            for message in self._framer.feed(data):
                self.take((message, self.peer))
        except LabError as error:
            self._is_garbled = True
            self.service.fail(self.peer, error.problem)
            self.close()

    def eof_received(self) -> bool:
        """A last line needs no delimiter, but half a frame is a failure."""
        if self._framer.rest and not self._has_frames:
            self.take((bytes(self._framer.rest), self.peer))
        elif self._framer.rest:
            self.service.fail(self.peer, problem("emulator.request_unfinished"))
        return super().eof_received()

    def say(self, message: bytes) -> None:
        self.write(self._framer.wrap(message))


SERVICE = TcpService
