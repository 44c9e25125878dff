"""The requests of a recording that the browser made side by side."""

import re
from dataclasses import dataclass, field

from signallab.importing.har import Entry
from signallab.importing.loose import Json, header

#: As many connections as a browser opens to one host.
AT_ONCE = 6


@dataclass
class Burst:
    """Requests of which none needs another's answer, and the pause before them."""

    pause_ms: int = 0
    #: Each request's entry and steps. Extracts are added to those as later requests need them.
    requests: list[tuple[Entry, list[Json]]] = field(default_factory=list)
    #: For each origin, the group that fetches its assets.
    assets: dict[str, Json] = field(default_factory=dict)
    assets_ended_ms: float = 0
    #: Whether nothing can be sent beside its request, which is a page, a redirect or a login.
    stands_alone: bool = False

    def takes(self, entry: Entry, steps: list[Json]) -> bool:
        """Whether a later entry, with these steps, can run side by side with this burst."""
        if self.stands_alone:
            return False
        if not (self.requests or entry.is_static):
            return entry.started_ms < self.assets_ended_ms
        return all(
            _overlaps(earlier, entry) and not _depends(entry, steps, earlier, its_steps)
            for earlier, its_steps in self.requests
        )

    def steps(self) -> list[Json]:
        """The burst's steps: its pause, and then its requests, in a parallel group if several."""
        parts = [[group] for group in self.assets.values()] + [each for _, each in self.requests]
        steps = [step for part in parts for step in part]
        if len(parts) > 1:
            steps = [{"type": "group", "parallel": AT_ONCE, "steps": steps}]
        return [{"type": "delay", "ms": self.pause_ms}, *steps] if self.pause_ms else steps


def leads_on(entry: Entry) -> bool:
    """Whether a request is a redirect or a page, so that later requests must wait for it."""
    exchange = entry.exchange
    is_redirect = 300 <= exchange.status < 400 and exchange.status != 304
    return is_redirect or entry.is_page


def _overlaps(earlier: Entry, later: Entry) -> bool:
    """Whether the later request began before the earlier one ended.

    Some recorders give only whole seconds, so with equal start times only two GETs overlap.
    """
    only_reads = earlier.exchange.method == later.exchange.method == "GET"
    is_later = later.started_ms > earlier.started_ms or only_reads
    return bool(earlier.started_ms) and is_later and later.started_ms < earlier.ended_ms


def _depends(later: Entry, steps: list[Json], earlier: Entry, its_steps: list[Json]) -> bool:
    """Whether the later request sends a value or a new cookie that the earlier answer gave."""
    words = set(re.findall(r"\w+", " ".join(re.findall(r"\{\{.*?\}\}", str(steps)))))
    if any(step.get("variable") in words for step in its_steps):
        return True
    had, sent = (header(each.exchange.request_headers, "cookie") for each in (earlier, later))
    given = (
        value.partition(";")[0].strip()
        for name, value in earlier.exchange.headers
        if name.lower() == "set-cookie"
    )
    # A HAR may be saved without the cookies that were sent.
    return any(pair not in had and (pair in sent or not sent) for pair in given)
