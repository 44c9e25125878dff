"""How messages are marked off from each other in a stream of bytes."""

from typing import Annotated, Literal

from signallab.documents.fields import Part, about

MAX_FRAME = 2**20

Delimiter = Literal["lf", "crlf", "cr", "none"]


class LengthPrefix(Part, tag_field="kind", tag="length"):
    """A length field counts the bytes after it. Messages are read and written without it."""

    offset: Annotated[int, about("bytes before the field", ge=0, le=1024)] = 0
    size: Annotated[int, about("of the field", ge=1, le=8)] = 4
    order: Literal["big", "little"] = "big"
    adjust: Annotated[
        int, about("added to the field: -2 if 2 bytes count themselves", ge=-2048, le=2048)
    ] = 0


class FixedSize(Part, tag_field="kind", tag="fixed"):
    """Every message that arrives has this many bytes. What is sent goes as it is."""

    size: Annotated[int, about(ge=1, le=MAX_FRAME)]


class Slip(Part, tag_field="kind", tag="slip"):
    """RFC 1055, with END before and after each message."""


def _by_kind(value: object) -> object:
    return {"kind": value} if isinstance(value, str) and "{" not in value else value


Framing = Annotated[LengthPrefix | FixedSize | Slip, about(accept=_by_kind)]
