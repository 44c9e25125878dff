"""Cuts a stream of bytes into messages, and marks messages off for sending. No I/O."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from signallab.documents.framing import MAX_FRAME, Delimiter, FixedSize, Framing, LengthPrefix
from signallab.errors import LabError

DELIMITERS = {"lf": b"\n", "crlf": b"\r\n", "cr": b"\r", "none": b""}
#: A line that grows to this size without its delimiter counts as one message.
MAX_LINE = 64 * 1024

_END, _ESC = b"\xc0", b"\xdb"
_ESCAPED_END, _ESCAPED_ESC = b"\xdb\xdc", b"\xdb\xdd"


class Framer(ABC):
    """Reads one direction of one connection. `wrap` keeps no state."""

    def __init__(self) -> None:
        #: What has arrived of the next message.
        self.rest = bytearray()

    @abstractmethod
    def feed(self, data: bytes) -> Iterator[bytes]:
        """The messages that `data` completes. The caller must take them all.

        On bad framing it raises LabError after the good messages, and the stream is then
        unreadable.
        """

    @abstractmethod
    def wrap(self, message: bytes) -> bytes:
        """The message as it goes on the wire. Raises LabError if it cannot be framed."""


def framer(framing: Framing | None, delimiter: Delimiter = "none") -> Framer:
    """A new framer for `framing`, or without one for the delimiter."""
    if framing is None:
        return _Delimited(DELIMITERS[delimiter])
    if isinstance(framing, LengthPrefix):
        return _Prefixed(framing)
    return _Fixed(framing.size) if isinstance(framing, FixedSize) else _Slip()


class _Delimited(Framer):
    """Skips empty messages. Without a delimiter, each read is a message."""

    def __init__(self, delimiter: bytes) -> None:
        super().__init__()
        self._delimiter = delimiter

    def feed(self, data: bytes) -> Iterator[bytes]:
        lines = [data]
        if self._delimiter:
            *lines, rest = (bytes(self.rest) + data).split(self._delimiter)
            if self._delimiter == b"\n":
                lines = [line.removesuffix(b"\r") for line in lines]
            whole = len(rest) - len(rest) % MAX_LINE
            lines.append(rest[:whole])
            self.rest[:] = rest[whole:]
        for line in lines:
            for at in range(0, len(line), MAX_LINE):
                yield line[at : at + MAX_LINE]

    def wrap(self, message: bytes) -> bytes:
        return message + self._delimiter


class _Prefixed(Framer):
    """A message is the frame without its length field, so bytes before the field are kept."""

    def __init__(self, prefix: LengthPrefix) -> None:
        super().__init__()
        self._prefix = prefix

    def feed(self, data: bytes) -> Iterator[bytes]:
        prefix, rest = self._prefix, self.rest
        head = prefix.offset + prefix.size
        rest += data
        while len(rest) >= head:
            length = int.from_bytes(rest[prefix.offset : head], prefix.order) + prefix.adjust
            if not 0 <= length <= MAX_FRAME:
                raise LabError("framing.length_invalid", length=str(length), max=MAX_FRAME)
            if len(rest) < head + length:
                return
            message = bytes(rest[: prefix.offset] + rest[head : head + length])
            del rest[: head + length]
            yield message

    def wrap(self, message: bytes) -> bytes:
        prefix = self._prefix
        shortest = prefix.offset + max(prefix.adjust, 0)
        longest = prefix.offset + prefix.adjust + 256**prefix.size - 1
        if not shortest <= len(message) <= longest:
            longest = min(longest, MAX_FRAME)
            raise LabError("framing.does_not_fit", size=len(message), min=shortest, max=longest)
        field = (len(message) - prefix.offset - prefix.adjust).to_bytes(prefix.size, prefix.order)
        return message[: prefix.offset] + field + message[prefix.offset :]


class _Fixed(Framer):
    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def feed(self, data: bytes) -> Iterator[bytes]:
        self.rest += data
        while len(self.rest) >= self._size:
            message = bytes(self.rest[: self._size])
            del self.rest[: self._size]
            yield message

    def wrap(self, message: bytes) -> bytes:
        return message


class _Slip(Framer):
    """Skips empty frames, which senders use to flush line noise."""

    def feed(self, data: bytes) -> Iterator[bytes]:
        *ends, unfinished = data.split(_END)
        for end in ends:
            frame = bytes(self.rest) + end
            self.rest.clear()
            if frame:
                yield frame.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESC, _ESC)
        self.rest += unfinished
        if len(self.rest) > 2 * MAX_FRAME:  # Escaping can double a message.
            raise LabError("framing.unended", max=MAX_FRAME)

    def wrap(self, message: bytes) -> bytes:
        return _END + message.replace(_ESC, _ESCAPED_ESC).replace(_END, _ESCAPED_END) + _END
