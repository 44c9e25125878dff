"""Single HTTP requests."""

import math
from collections.abc import Sequence
from itertools import pairwise

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from signallab.command_types import SingleSend
from signallab.problems import Problem, problem
from signallab.protocols.http.request import Request
from signallab.wording import Wording
from signallab.wording.numbers import number

#: The most bytes of a body that a single send returns: by default, and for a download.
MAX_SHOWN = 256 * 1024
MAX_DOWNLOAD = 32 * 2**20


class StreamTimes(Struct, kw_only=True):
    """The events of one streamed answer. The rate is that from the first event to the last."""

    events: int
    events_per_s: float | None = None
    first_event_ms: float | None = None
    between_events: dict[str, float] | None = None
    cut_off: bool = False
    #: Of a model's stream. The counts are the server's.
    input_tokens: int | UnsetType | None = UNSET
    output_tokens: int | UnsetType | None = UNSET
    per_token_ms: float | UnsetType | None = UNSET

    @classmethod
    def of(
        cls, times_s: Sequence[float], events: int, *, cut_off: bool, silent_s: float | None = None
    ) -> "StreamTimes":
        """Sum up the events' times, which count from the request's start.

        `silent_s` is the wait from the last event to a cut, which counts as a pause.
        """
        found = cls(events=events, cut_off=cut_off)
        if times_s:
            found.first_event_ms = round(times_s[0] * 1000, 3)
        pauses = [later - earlier for earlier, later in pairwise(times_s)]
        pauses = sorted([*pauses, silent_s] if silent_s else pauses)
        if pauses:
            found.between_events = {
                name: round(pauses[math.ceil(share * len(pauses)) - 1] * 1000, 3)
                for name, share in (("p50_ms", 0.5), ("p95_ms", 0.95), ("max_ms", 1))
            }
            span = times_s[-1] - times_s[0]
            found.events_per_s = round((len(times_s) - 1) / span, 1) if span > 0 else None
        return found

    def sentence(self, words: Wording) -> str:
        """The number and timing of the events in one line for a person."""
        between_ms = (self.between_events or {}).get("p50_ms")
        facts = {"events": self.events, "first_ms": self.first_event_ms, "between_ms": between_ms}
        tokens = (
            f"{key}={number(value, words.language)}"
            for key in ("input_tokens", "output_tokens", "per_token_ms")
            if (value := getattr(self, key))
        )
        return " ".join((words.text("step.stream_times", facts), *tokens))


class HttpResponse(Struct, kw_only=True):
    """With no answer, `status` is 0, `cause` is the last word of the code, and `problem` is set."""

    ok: bool
    status: int
    status_text: str = ""
    version: str | UnsetType = UNSET
    latency_ms: float
    headers: list[tuple[str, str]] = []
    body: str = ""
    #: The bytes themselves, only where `body` could not hold them all, or a download is not UTF-8.
    body_hex: str | UnsetType = UNSET
    body_bytes: int = 0
    truncated: bool = False
    stream: StreamTimes | UnsetType = UNSET
    #: Set if a kept connection closed without an answer, so that the request was sent again.
    resent: bool | UnsetType = UNSET
    error: str | None = None
    cause: str | None = None
    problem: Problem | None = None

    def content(self) -> bytes:
        """The body's bytes, decompressed. If a secret was masked, they are the masked text's."""
        exact = self.body_hex or ""
        return bytes.fromhex(exact) if exact and exact.isascii() else self.body.encode()

    def without_body(self) -> "HttpResponse":
        """A copy for when the body is delivered some other way."""
        return replace(self, body="", body_hex=UNSET)

    def failure(self, url: str) -> Problem:
        """Why there was no answer. A Signal Lab server gives only `cause` and `error`."""
        code = f"transport.{self.cause or 'failed'}"
        return self.problem or problem(code, target=url, detail=self.error)


class HttpRequest(SingleSend[HttpResponse]):
    """Send one HTTP request."""

    request: Request
    #: Whether to hand over the body up to `MAX_DOWNLOAD`, rather than `MAX_SHOWN`.
    download: bool = False
