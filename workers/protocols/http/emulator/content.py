"""A response's body, compiled: text, bytes or a stream, written as its headers declare. No I/O."""

import re
import zlib
from collections.abc import Callable, Iterator

from signallab.documents.field_rules import from_base64
from signallab.errors import LabError
from signallab.protocols.http.bodies import charset_of
from signallab.protocols.http.emulator import Chunk, Response, ServerEvent
from signallab.templating import Scope, compile_template
from signallab.templating.hexadecimal import from_hex
from signallab.text import cut
from workers.protocols.http.bodies import BINARY, type_of_file
from workers.protocols.http.emulator.replies import TEXT, Head

#: zlib's `wbits` for each coding.
_CODINGS = {"gzip": 31, "x-gzip": 31, "deflate": 15}
_LINE_END = re.compile(rb"\r\n|\r|\n")

Render = Callable[[Scope], bytes]


def given_bytes(response: Response) -> tuple[Render, str] | None:
    """A body that is sent as it is, with its type. None if the response has text or a stream."""
    if response.body_hex:
        return _hex(response.body_hex), BINARY
    if response.body_file:
        data = response.body_file.content
        return lambda _: data, type_of_file(response.body_file.name)
    if response.body_base64:
        data = from_base64(response.body_base64)
        return lambda _: data, BINARY
    return None


def _hex(template: str) -> Render:
    render = compile_template(template).render
    return lambda scope: from_hex(render(scope))


def is_transformed(head: Head) -> bool:
    """Whether the head declares a compression, or a charset other than UTF-8."""
    return _coding(head) is not None or _charset(head) != "utf-8"


def as_declared(head: Head, text: bytes) -> bytes:
    """UTF-8 text in the head's charset and `Content-Encoding`."""
    data, coding = _in_charset(head, text), _coding(head)
    return zlib.compress(data, wbits=coding) if coding else data


def _coding(head: Head) -> int | None:
    return _CODINGS.get(head.named.get("content-encoding", "").strip().lower())


def _charset(head: Head) -> str:
    return charset_of(head.named.get("content-type", "").encode()).lower()


def _in_charset(head: Head, text: bytes) -> bytes:
    charset = _charset(head)
    try:
        return text if charset == "utf-8" else text.decode().encode(charset)
    except (UnicodeError, LookupError) as error:
        raise LabError("emulator.charset", charset=charset, detail=cut(str(error))) from None


class StreamedBody:
    """A response's `chunks` or `events`. Each is rendered when its time has come."""

    def __init__(self, response: Response) -> None:
        self._is_events = bool(response.events)
        self._pieces = [(each.after_ms, _event(each), True) for each in response.events] + [
            (each.after_ms, _chunk(each), not each.hex) for each in response.chunks
        ]
        if response.fault == "malformed":
            del self._pieces[len(self._pieces) // 2 :]

    def head(self, head: Head) -> Head:
        """The head with the usual headers for this kind of stream added."""
        if not self._is_events:
            return head.typed(TEXT if all(piece[2] for piece in self._pieces) else BINARY)
        if "cache-control" not in head.named:
            head = head.adding(("Cache-Control", "no-cache"))
        return head.typed("text/event-stream")

    def pieces(self, head: Head, scope: Scope) -> Iterator[bytes | float]:
        """The bytes to send, each after the number of seconds to wait for it."""
        coding = _coding(head)
        packer = zlib.compressobj(wbits=coding) if coding else None
        for after_ms, render, is_text in self._pieces:
            yield after_ms / 1000
            scope.let_time_pass()
            data = _in_charset(head, render(scope)) if is_text else render(scope)
            yield packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH) if packer else data
        if packer:
            yield packer.flush()


def _chunk(chunk: Chunk) -> Render:
    return _hex(chunk.hex) if chunk.hex else compile_template(chunk.text).render_bytes


def _event(event: ServerEvent) -> Render:
    given = {b"event": event.event, b"id": event.id, b"data": event.data}
    fields = [(name, compile_template(text)) for name, text in given.items() if text]
    if not event.data:
        fields.append((b"data", compile_template("")))
    first = b"" if event.retry is None else b"retry: %d\n" % event.retry

    def render(scope: Scope) -> bytes:
        # Every line repeats its field's name, so that a value cannot forge another field.
        lines = (
            b"%b: %b\n" % (name, line)
            for name, template in fields
            for line in _LINE_END.split(template.render_bytes(scope))
        )
        return first + b"".join(lines) + b"\n"

    return render
