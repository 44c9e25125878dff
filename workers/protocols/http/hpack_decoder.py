"""Reads an answer's head in HPACK (RFC 7541). A hot path.

The `hpack` package decodes in Python, which costs more than all the rest of a request, so only its
tables are used.
"""

from hpack.huffman_table import HUFFMAN_COMPLETE, HUFFMAN_EMIT_SYMBOL, HUFFMAN_FAIL, HUFFMAN_TABLE
from hpack.table import HeaderTable

from signallab.runtime import octets
from workers.protocols.http.hpack_encoder import ENTRY_OVERHEAD, USUAL_TABLE
from workers.protocols.http.http1 import MAX_HEAD

#: A header's name and value.
Field = tuple[bytes, bytes]

_STATIC = list(HeaderTable.STATIC_TABLE)
#: For each state of the Huffman decoder and the next four bits: the next state, flags, and a byte.
_STATES, _FLAGS, _SYMBOLS = map(bytes, zip(*HUFFMAN_TABLE, strict=True))
#: Texts are remembered for this many places of a block, if they are shorter than this.
_PLACES, _LONGEST_KEPT = 128, 1024


class HpackError(Exception):
    """The block cannot be read, and so neither can any later one."""


class HpackDecoder:
    """One connection's decoder."""

    def __init__(self) -> None:
        #: The dynamic table, with its newest entry last.
        self._table: list[Field] = []
        self._used = 0
        self._size = USUAL_TABLE
        self._block = b""
        self._at = 0
        #: The latest text that was read in each place of a block, as it came and decoded. A
        #: server's answers repeat most of them, and comparing is cheaper than decoding.
        self._coded = [b""] * _PLACES
        self._decoded = [b""] * _PLACES

    def decode(self, block: bytes) -> list[Field]:
        self._block, self._at = block, 0
        fields: list[Field] = []
        size = 0
        while self._at < len(block):
            first = block[self._at]
            if first & 0x80:
                field = self._entry(self._integer(0x7F))
            elif first & 0xE0 == 0x20:
                self._resize(self._integer(0x1F))
                continue
            else:
                index, place = self._integer(0x3F if first & 0x40 else 0x0F), 2 * len(fields)
                name = self._entry(index)[0] if index else self._text(place)
                field = name, self._text(place + 1)
                if first & 0x40 and self._size:
                    self._table.append(field)
                    self._used += _size_of(field)
                    self._resize(self._size)
            fields.append(field)
            size += _size_of(field)
            if size > MAX_HEAD:
                raise HpackError("a head that is too large")
        return fields

    def _entry(self, index: int) -> Field:
        if not 0 < index <= len(_STATIC) + len(self._table):
            raise HpackError(f"no entry {index} in the table")
        return _STATIC[index - 1] if index <= len(_STATIC) else self._table[len(_STATIC) - index]

    def _resize(self, size: int) -> None:
        if size > USUAL_TABLE:
            raise HpackError("a table that is larger than agreed")
        self._size = size
        while self._used > size:
            self._used -= _size_of(self._table.pop(0))

    def _integer(self, most: int) -> int:
        """`most` is what fits into the first byte beside its flags."""
        value = self._byte() & most
        if value < most:
            return value
        for shift in range(0, 28, 7):
            byte = self._byte()
            value += (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise HpackError("a number that is too large")

    def _byte(self) -> int:
        if self._at == len(self._block):
            raise HpackError("a header block is cut short")
        self._at += 1
        return self._block[self._at - 1]

    def _text(self, place: int) -> bytes:
        block, first = self._block, self._at
        size = self._integer(0x7F)
        start, self._at = self._at, self._at + size
        if self._at > len(block):
            raise HpackError("a header block is cut short")
        coded = self._coded[place] if place < _PLACES else b""
        if coded and octets.stands_at(block, first, coded):
            return self._decoded[place]
        text = octets.part(block, start, self._at)
        if block[first] & 0x80:
            text = _huffman_decoded(text)
        if size < _LONGEST_KEPT and place < _PLACES:
            self._coded[place], self._decoded[place] = octets.part(block, first, self._at), text
        return text


def _size_of(field: Field) -> int:
    name, value = field
    return len(name) + len(value) + ENTRY_OVERHEAD


def _huffman_decoded(data: bytes) -> bytes:
    text, size = bytearray(2 * len(data)), 0
    state, flags = 0, HUFFMAN_COMPLETE
    for at in range(2 * len(data)):
        index = state << 4 | (data[at >> 1] & 15 if at & 1 else data[at >> 1] >> 4)
        state, flags = _STATES[index], _FLAGS[index]
        if flags & HUFFMAN_FAIL:
            break
        if flags & HUFFMAN_EMIT_SYMBOL:
            text[size] = _SYMBOLS[index]
            size += 1
    if flags & HUFFMAN_FAIL or not flags & HUFFMAN_COMPLETE:
        raise HpackError("a text that is no Huffman code")
    return octets.beginning(text, size)
