"""The envelopes that have come and were not taken yet. Free of I/O."""

from collections import deque
from itertools import islice
from typing import Any

from signallab.commands.messenger import Mail

MAX_BATCH = 1000
#: How many arrivals may lie between the two copies of one.
_TWIN_WINDOW = 1000


class Inbox:
    def __init__(self, account: str | None, size: int) -> None:
        self.total = 0
        self._account = account
        self._kept: deque[Any] = deque(maxlen=size)
        self._recent: deque[tuple[bool, int]] = deque(maxlen=_TWIN_WINDOW)

    def put(self, params: dict[str, Any]) -> dict[str, Any] | None:
        """Take a `receive` notification, and give its envelope if it is new and ours."""
        is_subscribed = "subscription" in params
        match params.get("result") if is_subscribed else params:
            case {"envelope": dict(envelope), **rest}:
                account = rest.get("account")
            case _:
                return None
        if self._account and account not in (None, self._account):
            return None
        # A subscription outside manual mode brings each arrival in both shapes.
        mark = hash(repr((account, envelope)))
        if (not is_subscribed, mark) in self._recent:
            self._recent.remove((not is_subscribed, mark))
            return None
        self._recent.append((is_subscribed, mark))
        self._kept.append(envelope)
        self.total += 1
        return envelope

    def read(self, taken: int) -> Mail:
        while self._kept and self.total - len(self._kept) < taken:
            self._kept.popleft()
        return Mail(self.total - len(self._kept), self.total, list(islice(self._kept, MAX_BATCH)))


def rings(envelope: dict[str, Any]) -> bool:
    return any(envelope.get(kind) is not None for kind in ("dataMessage", "editMessage"))
