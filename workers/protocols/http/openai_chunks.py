"""The parts of an OpenAI stream's event that tell its tokens and its failures."""

from typing import Any

import msgspec


class _CallPiece(msgspec.Struct, gc=False):
    """A piece of a call: a function has `arguments`, and a custom tool has `input`."""

    name: str | None = None
    arguments: Any = None
    input: Any = None


class _ToolCall(msgspec.Struct, gc=False):
    function: _CallPiece | None = None
    custom: _CallPiece | None = None


class _Audio(msgspec.Struct, gc=False):
    data: str | None = None
    transcript: str | None = None


class _ContentPart(msgspec.Struct, gc=False):
    """An item of content that is given as a list, as Mistral's servers do."""

    type: str = "text"
    text: str | None = None
    thinking: Any = None


class _Delta(msgspec.Struct, gc=False):
    content: str | list[_ContentPart | str] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _CallPiece | None = None
    audio: _Audio | None = None

    def listed_text(self) -> str:
        """The answer's text, where the content is a list."""
        return "".join(each.text or "" for each in self._parts() if each.type.endswith("text"))

    def has_reasoning(self) -> bool:
        parts = (each for each in self._parts() if not each.type.endswith("text"))
        is_listed = any(each.thinking or each.text for each in parts)
        return bool(self.reasoning_content or self.reasoning or is_listed)

    def has_other_tokens(self) -> bool:
        """Whether the model has produced something that is neither text nor reasoning."""
        calls = [
            self.function_call,
            *(each.function or each.custom for each in self.tool_calls or ()),
        ]
        is_call = any(each and (each.name or each.arguments or each.input) for each in calls)
        is_audio = self.audio and (self.audio.data or self.audio.transcript)
        return bool(self.refusal or is_call or is_audio)

    def _parts(self) -> list[_ContentPart]:
        listed = self.content if isinstance(self.content, list) else ()
        return [_ContentPart(text=each) if isinstance(each, str) else each for each in listed]


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    text: str | None = None
    finish_reason: str | None = None


class _Chunk(msgspec.Struct, gc=False):
    """An event of the chat and completions APIs (`choices`) or of the responses API (`type`)."""

    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None
    object: str | None = None
    type: str | None = None
    delta: Any = None
    response: Any = None


decode_chunk = msgspec.json.Decoder(_Chunk).decode
