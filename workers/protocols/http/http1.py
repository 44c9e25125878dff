"""Reads HTTP/1 answers, however the network has cut them. No I/O, and all of it a hot path.

It takes what curl takes and refuses what curl refuses, whatever the RFC
says: a step and a load must both give the verdict that their user would get by hand.
"""

from signallab.runtime import octets
from workers.engine.answers import BodySink, RawHeaders
from workers.engine.channel import Waiter
from workers.engine.header_values import trimmed
from workers.protocols.http.answers import HttpAnswer

#: The most bytes of a head, of one chunk's first line, and of one trailer.
MAX_HEAD = 2**20

# What the parser reads next. An answer begins with HEAD. Its body is then COUNTED, or lasts
# UNTIL_CLOSE, or is rounds of CHUNK_SIZE, CHUNK_DATA and CHUNK_END that TRAILERS follow.
_HEAD, _COUNTED, _UNTIL_CLOSE, _CHUNK_SIZE, _CHUNK_DATA, _CHUNK_END, _TRAILERS, _DONE = range(8)
_TAB, _LF, _CR, _SPACE, _COLON = 9, 10, 13, 32, 58
#: Setting this bit makes a letter lower-case.
_LOWER = 0x20
#: What stands for a body's length, if none is declared or it has too many digits.
_UNKNOWN = -1
_MAX_DIGITS = 18
_VERSIONS = (b"http/1.1 ", b"http/1.0 ", b"http/2.0 ", b"http/2 ")


class Malformed(Exception):
    """The server's bytes are no answer."""


class Http1Answer(HttpAnswer):
    """It keeps its head as bytes, and looks into them only if someone asks for a header."""

    def init_more(self) -> None:
        HttpAnswer.init_more(self)
        self.head = b""

    def version(self) -> str:
        return self.head[5 : self.head.index(b" ")].decode()

    def reason(self) -> str:
        status_and_reason = self.head[: self.head.index(b"\n")].partition(b" ")[2].strip()
        return status_and_reason[3:].strip().decode(errors="replace")

    def headers(self) -> RawHeaders:
        head, found = self.head, []
        at = head.index(b"\n") + 1
        while at < len(head):
            colon = head.find(b":", at)
            if head[at] != _SPACE and head[at] != _TAB:
                found.append((trimmed(head, at, colon), self._value_from(colon + 1)))
            at = head.index(b"\n", at) + 1
        return found

    def header_values(self, name: bytes) -> list[bytes]:
        head, found = self.head, []
        at = octets.find_line(head, 0, name)
        while at:
            at += len(name)
            if head[at] == _COLON:
                found.append(self._value_from(at + 1))
            at = octets.find_line(head, at, name)
        return found

    def _value_from(self, at: int) -> bytes:
        """A value goes on in each line that begins with a blank."""
        head = self.head
        end = octets.find(head, _LF, at, len(head))
        value = trimmed(head, at, end)
        if end + 1 == len(head) or (head[end + 1] != _SPACE and head[end + 1] != _TAB):
            return value
        pieces = [value]
        while end + 1 < len(head) and (head[end + 1] == _SPACE or head[end + 1] == _TAB):
            at, end = end + 1, octets.find(head, _LF, end + 1, len(head))
            pieces.append(trimmed(head, at, end))
        return b" ".join(pieces).strip(b" ")


class ResponseParser:
    """Reads one answer after each `begin`, and gives its body to the waiter's sink."""

    def __init__(self) -> None:
        self.answer = Http1Answer(0)
        #: Whether the connection can carry another request after this answer.
        self.keeps_alive = False
        #: What came after the answer's end.
        self.surplus = b""
        self._state = _DONE
        self._waiter: Waiter | None = None
        self._sink: BodySink | None = None
        self._has_body = True
        #: The beginning of a head or a line whose end has not come, and how much of it was read.
        self._unfinished = b""
        self._read = 0
        #: How much of the body, or of the chunk, is still to come.
        self._left = 0
        self._is_chunked = False

    def begin(self, waiter: Waiter, has_body: bool) -> None:
        """The answer to HEAD never `has_body`, whatever its headers announce."""
        self.answer = Http1Answer.__new__(Http1Answer)
        self.answer.init(0, b"", None)
        self._waiter, self._has_body = waiter, has_body
        self._state, self._unfinished, self._read = _HEAD, b"", 0

    def feed(self, data: bytes) -> bool:
        """Take more bytes, and say whether the answer is whole. Raises Malformed."""
        if self._unfinished:
            data, self._unfinished = self._unfinished + data, b""
        at = 0
        while self._state != _DONE:
            if at == len(data):
                return False
            if self._state == _HEAD:
                after = self._read_head(data, at)
            elif self._state in (_COUNTED, _UNTIL_CLOSE, _CHUNK_DATA):
                after = self._read_data(data, at)
            else:
                after = self._read_chunk_line(data, at)
            if after < 0:
                if len(data) - at > MAX_HEAD:
                    raise Malformed("a head or a line without an end")
                self._unfinished = data[at:]
                return False
            at = after
        self.surplus = data[at:] if at < len(data) else b""
        self._finish()
        return True

    def end(self) -> bool:
        """The server has closed the connection. Say whether that makes the answer whole."""
        if self._state != _UNTIL_CLOSE:
            return False
        self._state, self.surplus = _DONE, b""
        self._finish()
        return True

    def _finish(self) -> None:
        assert self._sink is not None
        self._sink.close(self.answer)
        self._sink = self._waiter = None

    def _read_head(self, data: bytes, start: int) -> int:
        """Give the position after the head, or -1 if its end is yet to come."""
        at, size = start + self._read, len(data)
        end = octets.find(data, _LF, at, size)
        if at == start:
            self._read_status_line(data, at, end)
            if end >= 0:
                at = end + 1
                end = octets.find(data, _LF, at, size)
        while end >= 0:
            first = data[at]
            if first > _SPACE or first not in b"\r\n \t":
                name_size = octets.find(data, _COLON, at, end) - at
                if name_size < 0:
                    raise Malformed("a header without a colon")
                if name_size in (10, 14, 16, 17):
                    self._read_header(data, at, name_size, end)
            elif first in (_CR, _LF):
                break
            elif octets.find(data, _LF, start, at - 1) < 0:
                raise Malformed("a folded line that continues no header")
            at = end + 1
            end = octets.find(data, _LF, at, size)
        if end < 0:
            self._read = at - start
            return -1
        if octets.find(data, 0, start, end) >= 0:
            raise Malformed("a NUL byte in a header")
        self._read = 0
        if self.answer.outcome >= 200 or self.answer.outcome == 101:  # Others are interim.
            self.answer.head = octets.part(data, start, at)
            self._begin_body()
        return end + 1

    def _read_status_line(self, data: bytes, at: int, end: int) -> None:
        """`end` is -1 if it is not whole yet. What is not HTTP is refused even then."""
        self.keeps_alive = octets.stands_at(data, at, b"HTTP/1.1 ")
        if not self.keeps_alive:
            version = data[at : at + 9].lower()
            if not b"http/".startswith(version[:5]):
                raise Malformed(f"not HTTP: {repr(data[at : at + 40])[2:-1]}")
            if end >= 0 and not version.startswith(_VERSIONS):
                raise Malformed("an unknown version of HTTP")
            self.keeps_alive = version == b"http/1.1 "
        if end < 0:
            return
        at = octets.find(data, _SPACE, at, end)
        while data[at] == _SPACE or data[at] == _TAB:
            at += 1
        status = _number(data, at, end)
        if not 100 <= status <= 999:
            raise Malformed("a status that is not three digits")
        answer = self.answer
        answer.outcome, answer.sets_cookie, answer.coding = status, False, b""
        self._left, self._is_chunked = _UNKNOWN, False

    def _read_header(self, data: bytes, at: int, name_size: int, end: int) -> None:
        """Only those that frame the body, or that nobody may overlook."""
        answer, value_at = self.answer, at + name_size + 1
        if name_size == 10:
            if octets.has_word(data, at, b"connection"):
                self._read_connection(data, value_at, end)
            elif octets.has_word(data, at, b"set-cookie"):
                answer.sets_cookie = True
        elif name_size == 16 and octets.has_word(data, at, b"proxy-connection"):
            self._read_connection(data, value_at, end)
        elif answer.outcome < 200 or answer.outcome in (204, 304):
            return  # These have no body.
        elif name_size == 14 and octets.has_word(data, at, b"content-length"):
            self._read_length(data, value_at, end)
        elif name_size == 16 and octets.has_word(data, at, b"content-encoding"):
            self._add_coding(trimmed(data, value_at, end))
        elif name_size == 17 and octets.has_word(data, at, b"transfer-encoding"):
            self._read_transfer_codings(data, value_at, end)

    def _read_connection(self, data: bytes, at: int, end: int) -> None:
        if octets.stands_at(data, at, b" keep-alive\r\n"):
            self.keeps_alive = True
            return
        value = data[at:end].lower()
        self.keeps_alive = b"close" not in value and (self.keeps_alive or b"keep-alive" in value)

    def _read_length(self, data: bytes, at: int, end: int) -> None:
        """The last one counts, and what follows its digits does not."""
        while data[at] == _SPACE or data[at] == _TAB:
            at += 1
        at += data[at] == 43  # A plus sign.
        if not 48 <= data[at] <= 57:
            raise Malformed("a Content-Length that is no number")
        self._left = _number(data, at, end)

    def _read_transfer_codings(self, data: bytes, at: int, end: int) -> None:
        if octets.stands_at(data, at, b" chunked\r\n"):
            self._is_chunked = True
            return
        for written in data[at:end].lower().split(b","):
            coding = written.strip()
            if coding == b"chunked":
                self._is_chunked = True
            elif coding in (b"gzip", b"x-gzip", b"deflate"):
                self._add_coding(coding)
            elif coding not in (b"", b"identity"):
                raise Malformed("an unknown Transfer-Encoding")

    def _add_coding(self, coding: bytes) -> None:
        before = self.answer.coding
        self.answer.coding = before + b"," + coding if before else coding

    def _begin_body(self) -> None:
        answer = self.answer
        assert self._waiter is not None
        self._sink = answer.sink = self._waiter.body_sink(answer)
        if answer.outcome == 101:  # What follows is another protocol.
            self._state, self.keeps_alive = _DONE, False
        elif not self._has_body or answer.outcome == 204 or answer.outcome == 304:
            self._state = _DONE
        elif self._is_chunked:
            self._state = _CHUNK_SIZE
        elif self._left == _UNKNOWN:
            self._state, self.keeps_alive = _UNTIL_CLOSE, False
        else:
            self._state = _COUNTED if self._left else _DONE

    def _read_data(self, data: bytes, at: int) -> int:
        size = len(data) - at
        if self._state != _UNTIL_CLOSE:
            size = min(size, self._left)
            self._left -= size
            if not self._left:
                self._state = _DONE if self._state == _COUNTED else _CHUNK_END
        assert self._sink is not None
        self.answer.size += size
        self._sink.feed(octets.part(data, at, at + size))
        return at + size

    def _read_chunk_line(self, data: bytes, at: int) -> int:
        """Give the position after the line, or -1 if its end is yet to come."""
        if self._state == _CHUNK_END and octets.stands_at(data, at, b"\r\n0\r\n\r\n"):
            self._state = _DONE  # The usual end, all at once.
            return at + 7
        end = octets.find(data, _LF, at, len(data))
        if self._state == _CHUNK_END:
            while at < len(data) and data[at] == _CR:
                at += 1
            if at < len(data) and at != end:
                raise Malformed("a chunk that is longer than its size")
        if end < 0:
            return -1
        if self._state == _CHUNK_END:
            self._state = _CHUNK_SIZE
        elif self._state == _CHUNK_SIZE:
            self._left = _chunk_size(data, at)
            self._state = _CHUNK_DATA if self._left else _TRAILERS
        elif 0 <= octets.find(data, _CR, at, end) < end - 1:
            raise Malformed("a CR within a trailer")
        elif at == end or data[at] == _CR:
            self._state = _DONE
        elif octets.find(data, _COLON, at, end) < 0:
            raise Malformed("a trailer without a colon")
        return end + 1


def _number(data: bytes, at: int, end: int) -> int:
    """The value of the digits that stand here."""
    value = digits = 0
    while at < end and 48 <= data[at] <= 57:
        if digits == _MAX_DIGITS:
            return _UNKNOWN
        value = value * 10 + data[at] - 48
        digits += value > 0
        at += 1
    return value


def _chunk_size(data: bytes, start: int) -> int:
    """The line must be whole. What follows its digits does not count."""
    size, at = 0, start
    while True:
        byte = data[at]
        if 48 <= byte <= 57:
            digit = byte - 48
        elif 97 <= byte | _LOWER <= 102:
            digit = (byte | _LOWER) - 87
        elif at > start:
            return size
        else:
            raise Malformed("a chunk without a size")
        if at - start == 16 or size >> 59:
            raise Malformed("a chunk's size with too many digits")
        size, at = size * 16 + digit, at + 1
