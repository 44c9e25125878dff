"""The base of everything that is streamed to a caller."""

from msgspec import Struct

from signallab.text import snake_case


class Event(Struct, tag_field="type", tag=snake_case):
    """Streamed to a caller before the reply."""
