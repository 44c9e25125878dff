"""The `traceparent` header of W3C Trace Context, which `load.trace` adds to each request."""

import random

from workers.protocols.http.requests import Header

_NAME = b"traceparent"


class Traceparents:
    """Gives each request a trace of its own, marked as sampled."""

    def __init__(self) -> None:
        # Not from the run's seed: a run that is repeated must not repeat its traces.
        self._random_bits = random.Random().getrandbits

    def added_to(self, headers: list[Header]) -> list[Header]:
        """A request that has the header already keeps its own. A hot path."""
        for header in headers:
            if len(header.name) == len(_NAME) and header.name.lower() == _NAME:
                return headers
        ids = self._random_bits(128), self._random_bits(64)
        return [*headers, Header(_NAME, b"00-%032x-%016x-01" % ids)]


def trace_id_in(headers: list[Header]) -> str | None:
    """The id by which a tracing system finds the request with these headers."""
    values = (each.value for each in headers if each.name.lower() == _NAME)
    return next((value[3:35].decode(errors="replace") for value in values), None)
