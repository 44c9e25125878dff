"""The parts of an OpenAI stream's event that tell its tokens and its failures."""

from typing import Any

import msgspec


class _Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: str | None = None


class _ToolCall(msgspec.Struct, gc=False):
    function: _Function | None = None


class _Delta(msgspec.Struct, gc=False):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None

    def other_tokens(self) -> bool:
        """Whether the model has produced something that is not part of the answer's text."""
        functions = (call.function for call in self.tool_calls or ())
        is_call = any(each and (each.name or each.arguments) for each in functions)
        return bool(self.reasoning_content or self.reasoning or self.refusal or is_call)


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    text: str | None = None
    finish_reason: str | None = None


class _Chunk(msgspec.Struct, gc=False):
    """An event of the chat and completions APIs (`choices`) or of the responses API (`type`)."""

    choices: list[_Choice] | None = None
    error: Any = None
    object: str | None = None
    type: str | None = None
    delta: Any = None


decode_chunk = msgspec.json.Decoder(_Chunk).decode
