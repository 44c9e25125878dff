"""The requests that a load keeps as evidence: samples of its failures, and its slowest."""

from msgspec import UNSET, Struct, UnsetType

from signallab.problems import Problem


class Sample(Struct, kw_only=True, omit_defaults=True):
    """One failed request, which stands for the `count` failures that were most like it."""

    count: int
    first_s: float
    last_s: float
    #: Whether the others' bodies differ from this one's, as by an id.
    varies: bool = False
    request: str
    headers: list[tuple[str, str]] = []
    body: str = ""
    #: The check that failed, or what went wrong where there was no answer.
    error: Problem | None = None
    #: In a journey: whose request it was, and that user's row of each table, counted from 1.
    user: int | None = None
    rows: dict[str, int] = {}
    #: From the `traceparent` header that `load.trace` sent with it.
    trace_id: str | UnsetType = UNSET


class Failure(Struct, kw_only=True):
    """The requests that failed with one HTTP status, outcome or check.

    Times say when they were due, in seconds since the run began.
    """

    status: str
    step: str | UnsetType = UNSET
    count: int
    first_s: float
    last_s: float
    samples: list[Sample] = []


class SlowRequest(Struct, kw_only=True):
    """One of the slowest requests. `at_s` counts from the run's start to its sending."""

    ms: float
    at_s: float
    step: str | UnsetType = UNSET
    status: str
    request: str
    headers: list[tuple[str, str]] = []
    trace_id: str | UnsetType = UNSET
