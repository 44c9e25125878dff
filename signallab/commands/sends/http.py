"""Single HTTP requests."""

from msgspec import UNSET, Struct, UnsetType

from signallab.commands.base import SingleSend
from signallab.documents.messages import Request
from signallab.errors import Problem, problem


class HttpResponse(Struct, kw_only=True):
    """With no answer, `status` is 0, `cause` is the last word of the code, and `problem` is set."""

    ok: bool
    status: int
    status_text: str = ""
    latency_ms: float
    headers: list[tuple[str, str]] = []
    body: str = ""
    #: The bytes themselves, only where `body` could not hold them all as text.
    body_hex: str | UnsetType = UNSET
    body_bytes: int = 0
    truncated: bool = False
    error: str | None = None
    cause: str | None = None
    problem: Problem | None = None

    def failure(self, url: str) -> Problem:
        """Why there was no answer. A Signal Lab server gives only `cause` and `error`."""
        code = f"transport.{self.cause or 'failed'}"
        return self.problem or problem(code, target=url, detail=self.error)


class HttpRequest(SingleSend[HttpResponse]):
    """Send one HTTP request."""

    request: Request
