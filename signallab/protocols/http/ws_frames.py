"""Reads the frames of one direction of a captured WebSocket."""

from websockets.exceptions import WebSocketException
from websockets.extensions.permessage_deflate import PerMessageDeflate
from websockets.frames import Frame, Opcode
from websockets.streams import StreamReader

from signallab.documents.relays import Direction
from signallab.protocols.decoding import MAX_UNPACKED, CapturedMessage, Undecodable


class FrameReader:
    """Gives each message unmasked, unpacked and with its fragments joined."""

    def __init__(self, direction: Direction) -> None:
        self._is_masked = direction == "up"
        self.restart()

    def restart(self) -> None:
        """Forget what was fed, and expect the beginning of a frame."""
        self._stream = StreamReader()
        # With the widest window, never cleared, this can inflate whatever the peers agreed on.
        self._deflate = PerMessageDeflate(False, False, 15, 15)
        self._fragments: list[Frame] = []
        self._is_mid_frame = False

    @property
    def is_mid_message(self) -> bool:
        return self._is_mid_frame or bool(self._fragments)

    def feed(self, data: bytes) -> list[CapturedMessage]:
        """The messages that `data` completes. Raises Undecodable."""
        self._stream.feed_data(data)
        messages: list[CapturedMessage] = []
        while self._stream.buffer:
            if not self._is_mid_frame:
                self._is_mid_frame = True
                self._parsing = Frame.parse(
                    self._stream.read_exact,
                    mask=self._is_masked,
                    max_size=MAX_UNPACKED,
                    extensions=[self._deflate],
                )
            try:
                next(self._parsing)
                break
            except StopIteration as parsed:
                self._is_mid_frame = False
                messages += self._take(parsed.value)
            except WebSocketException as error:
                raise Undecodable from error
        return messages

    def _take(self, frame: Frame) -> list[CapturedMessage]:
        frames = [frame]
        if frame.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
            self._fragments.append(frame)
            if not frame.fin:
                return []
            frames, self._fragments = self._fragments, []
        kind = frames[0].opcode.name.lower()
        data = b"".join(each.data for each in frames)
        if frame.opcode is Opcode.CLOSE and data:
            code = int.from_bytes(data[:2])
            fields = {"websocket": kind, "close_code": code}
            return [
                CapturedMessage(f"WebSocket close {code}", fields, data=data[2:], is_encoded=True)
            ]
        return [
            CapturedMessage(f"WebSocket {kind}", {"websocket": kind}, data=data, is_encoded=True)
        ]
