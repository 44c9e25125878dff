"""The parts of an event of Anthropic's Messages API that tell its tokens."""

from typing import Any

import msgspec


class _Content(msgspec.Struct, gc=False):
    """A content block as it begins, or a delta to one."""

    text: str | None = None
    thinking: str | None = None
    #: A tool's name, and a piece of its input.
    name: str | None = None
    partial_json: str | None = None


class _Message(msgspec.Struct, gc=False):
    usage: Any = None


class _Event(msgspec.Struct, gc=False):
    type: str
    message: _Message | None = None
    content_block: _Content | None = None
    delta: _Content | None = None
    usage: Any = None


decode_event = msgspec.json.Decoder(_Event).decode
