"""The tokens that a model server says it has read and written for one request."""

from typing import Any

#: Anthropic counts what its cache gave or took apart from `input_tokens`.
_PARTS_OF_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_COUNTS = ("prompt_tokens", "completion_tokens", "output_tokens", *_PARTS_OF_INPUT)
_DETAILS = ("completion_tokens_details", "output_tokens_details")
_REASONING = ("reasoning_tokens", "thinking_tokens")
#: A count above this is no count.
_MOST = 10**9


class TokenUsage:
    """Reads the `usage` of OpenAI's and Anthropic's APIs. Each has the totals so far."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def take(self, usage: Any, *, is_opening: bool = False) -> None:
        """Keep what is a count, and ignore all else: a stream is not broken by its accounting.

        The usage that opens a stream knows only the input.
        """
        if isinstance(usage, dict):
            self._keep(usage, _PARTS_OF_INPUT if is_opening else _COUNTS)
            for details in filter(lambda each: isinstance(each, dict), map(usage.get, _DETAILS)):
                self._keep(details, _REASONING)

    @property
    def input(self) -> int:
        return self._first_of("prompt_tokens") or sum(map(self._first_of, _PARTS_OF_INPUT))

    @property
    def output(self) -> int:
        return self._first_of("completion_tokens", "output_tokens")

    @property
    def reasoning(self) -> int:
        """The part of `output` that was reasoning."""
        return self._first_of(*_REASONING)

    def _keep(self, fields: Any, names: tuple[str, ...]) -> None:
        for name in names:
            if type(fields.get(name)) is int and 0 <= fields[name] <= _MOST:
                self._counts[name] = fields[name]

    def _first_of(self, *names: str) -> int:
        return next(filter(None, map(self._counts.get, names)), 0)
