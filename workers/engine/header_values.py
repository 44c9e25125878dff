"""The bytes of a header's value. Both functions are hot paths."""

from signallab.runtime import octets

_CONTROLS = bytes([(byte < 32 and byte != 9) or byte == 127 for byte in range(256)])


def trimmed(data: bytes, start: int, end: int) -> bytes:
    """This part of the data, without the blanks around it."""
    while start < end and data[start] in b" \t":
        start += 1
    while start < end and data[end - 1] in b" \t\r":
        end -= 1
    return octets.part(data, start, end)


def has_control(data: bytes) -> bool:
    """Whether it has a control character other than a tab, as could begin another header."""
    return octets.count_marked(data, _CONTROLS) > 0
