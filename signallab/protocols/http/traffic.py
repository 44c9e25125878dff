"""Reads HTTP/1 from a captured connection, and the WebSocket that it may become."""

from collections import deque
from typing import Any

import httptools

from signallab.documents.relays import DIRECTIONS, Direction
from signallab.protocols.decoding import CapturedMessage, Undecodable
from signallab.protocols.http.ws_frames import FrameReader


class HttpDecoder:
    """Gives each message once it is whole. If it spans packets, its head is also given early."""

    protocol = "http"

    def __init__(self) -> None:
        #: The methods of the requests that have no answer yet. An answer to HEAD has no body.
        self._unanswered: deque[str] = deque()
        self._readers: dict[Direction, _MessageReader | FrameReader] = {
            direction: _MessageReader(direction, self._unanswered) for direction in DIRECTIONS
        }

    def feed(self, direction: Direction, data: bytes) -> list[CapturedMessage]:
        reader = self._readers[direction]
        messages = reader.feed(data)
        if isinstance(reader, _MessageReader) and reader.frames is not None:
            self._readers = {each: FrameReader(each) for each in DIRECTIONS}
            messages += self._readers[direction].feed(reader.frames)
        return messages

    def end(self, direction: Direction) -> list[CapturedMessage]:
        reader = self._readers[direction]
        return reader.end() if isinstance(reader, _MessageReader) else []

    def is_mid_message(self, direction: Direction) -> bool:
        return self._readers[direction].is_mid_message

    def restart(self, direction: Direction) -> None:
        self._readers[direction].restart()


class _MessageReader:
    """One direction. The parser calls the methods whose names begin with `on_`."""

    def __init__(self, direction: Direction, unanswered: deque[str]) -> None:
        #: Once the answer has switched to WebSocket, the bytes that followed it.
        self.frames: bytes | None = None
        self._is_request = direction == "up"
        self._unanswered = unanswered
        self._found: list[CapturedMessage] = []
        self.restart()

    def restart(self) -> None:
        kind = httptools.HttpRequestParser if self._is_request else httptools.HttpResponseParser
        self._parser: Any = kind(self)
        self.is_mid_message = False
        self._head: CapturedMessage | None = None

    def feed(self, data: bytes) -> list[CapturedMessage]:
        self._found = []
        head_before = self._head
        # The parser cannot be told that no body follows, so it must be stopped after the head.
        by_line = not self._is_request and "HEAD" in self._unanswered
        for piece in data.splitlines(keepends=True) if by_line else (data,):
            self._parse(piece)
            if by_line and self._head and self._answers_head:
                self.on_message_complete()
                self.restart()
        if self._head and self._head is not head_before:
            self._found.append(self._head._replace(fields=self._head.fields | {"complete": False}))
        return self._found

    def end(self) -> list[CapturedMessage]:
        if not self._head:
            return []
        has_length = self._header("content-length") or self._header("transfer-encoding")
        message = self._with_body(self._head)
        if has_length:  # Otherwise the close is what ends the body.
            message.fields["complete"] = False
        self.restart()
        return [message]

    def _parse(self, data: bytes) -> None:
        while data:
            try:
                self._parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                data = data[upgrade.args[0] :]
                if not self._is_request and self._header("upgrade") == "websocket":
                    self.frames = data
                    return
                self.restart()
            except httptools.HttpParserError as error:
                raise Undecodable from error

    def on_message_begin(self) -> None:
        self.is_mid_message = True
        self._target = b""
        self._headers: list[tuple[str, str]] = []
        self._body: list[bytes] = []

    def on_url(self, part: bytes) -> None:
        self._target += part

    on_status = on_url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name.decode(errors="replace"), value.decode(errors="replace")))

    def on_headers_complete(self) -> None:
        target = self._target.decode(errors="replace")
        fields: dict[str, Any]
        if self._is_request:
            method = self._parser.get_method().decode()
            self._unanswered.append(method)
            summary, fields = f"{method} {target}", {"method": method, "path": target}
        else:
            status = self._parser.get_status_code()
            is_final = status >= 200 or status == 101
            asked = self._unanswered.popleft() if is_final and self._unanswered else None
            self._answers_head = asked == "HEAD"
            summary, fields = f"{status} {target}".strip(), {"status": status}
        self._head = CapturedMessage(summary, fields | {"headers": self._headers}, "body")

    def on_body(self, part: bytes) -> None:
        self._body.append(part)

    def on_message_complete(self) -> None:
        assert self._head
        self._found.append(self._with_body(self._head))
        self.is_mid_message, self._head = False, None

    def _with_body(self, head: CapturedMessage) -> CapturedMessage:
        is_compressed = self._header("content-encoding") in ("gzip", "x-gzip", "deflate")
        is_encoded = is_compressed or bool(self._header("transfer-encoding"))
        body = b"".join(self._body)
        return CapturedMessage(head.summary, head.fields, "body", body, is_compressed, is_encoded)

    def _header(self, wanted: str) -> str:
        return next((value.lower() for name, value in self._headers if name.lower() == wanted), "")
