"""The parts of a multipart body. No I/O."""

from contextlib import suppress
from typing import NamedTuple

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

#: Conditions see only this many parts of a body.
MAX_PARTS = 1000


class BodyPart(NamedTuple):
    """A field or a file. `name` is that of its `Content-Disposition`."""

    name: str
    headers: list[tuple[bytes, bytes]]
    content: bytes


def parts_of(content_type: bytes, body: bytes) -> list[BodyPart]:
    """The parts up to the first malformed one, or none if the type is not multipart."""
    kind, options = parse_options_header(content_type)
    if not kind.lower().startswith(b"multipart/") or not options.get(b"boundary"):
        return []
    parts: list[BodyPart] = []
    headers: list[tuple[bytes, bytes]] = []
    name, value, content = bytearray(), bytearray(), bytearray()

    def end_header() -> None:
        headers.append((bytes(name).lower(), bytes(value)))
        name.clear()
        value.clear()

    def end_part() -> None:
        disposition = parse_options_header(dict(headers).get(b"content-disposition"))[1]
        field = disposition.get(b"name", b"").decode(errors="replace")
        parts.append(BodyPart(field, headers.copy(), bytes(content)))
        headers.clear()
        content.clear()
        if len(parts) == MAX_PARTS:
            raise FormParserError  # The parser has no other way to stop early.

    with suppress(FormParserError):
        MultipartParser(
            options[b"boundary"],
            {
                "on_header_field": lambda data, start, end: name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: value.extend(data[start:end]),
                "on_header_end": end_header,
                "on_part_data": lambda data, start, end: content.extend(data[start:end]),
                "on_part_end": end_part,
            },
        ).write(body)
    return parts
