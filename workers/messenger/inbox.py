"""The envelopes that have come and were not taken yet. Free of I/O."""

from collections import OrderedDict, deque
from collections.abc import Callable
from itertools import islice
from typing import Any

from signallab.commands.messenger import Mail

MAX_BATCH = 1000
#: A duplicate is recognised if at most this many envelopes came after the original.
_DUPLICATE_WINDOW = 1000
#: A data message without any of these is a reaction, a timer change or other housekeeping.
_CONTENT = ("message", "attachments", "sticker", "contacts", "pollCreate", "payment")


class Mailbox:
    """Keeps the newest `size` envelopes of our account, without duplicates."""

    def __init__(
        self, account: str | None, size: int, on_stranger: Callable[[], None] = lambda: None
    ) -> None:
        """`on_stranger` is called for each arrival that is discarded as another account's."""
        self._on_stranger = on_stranger
        self.total = 0
        self._account = account
        self._kept: deque[Any] = deque(maxlen=size)
        #: The subscriptions by which each recent arrival has come. None is the daemon's own.
        self._recent: OrderedDict[int, list[Any]] = OrderedDict()

    def put(self, params: dict[str, Any]) -> dict[str, Any] | None:
        """Take a `receive` notification, and give its envelope if it is new and ours."""
        subscription = params.get("subscription")
        match params if subscription is None else params.get("result"):
            case {"exception": dict(exception), **rest}:
                # It could not be decrypted or handled. There may be no envelope at all.
                given = rest.get("envelope")
                envelope = (given if isinstance(given, dict) else {}) | {"exception": exception}
            case {"envelope": dict(envelope), **rest}:
                pass
            case _:
                return None
        account = rest.get("account")
        if self._is_copy(hash(repr((account, envelope))), subscription):
            return None
        if self._account and account not in (None, self._account):
            self._on_stranger()
            return None
        self._kept.append(envelope)
        self.total += 1
        return envelope

    def read(self, taken: int) -> Mail:
        """Drop the first `taken` envelopes, and return a batch of those after them."""
        while self._kept and self.total - len(self._kept) < taken:
            self._kept.popleft()
        return Mail(self.total - len(self._kept), self.total, list(islice(self._kept, MAX_BATCH)))

    def _is_copy(self, mark: int, subscription: Any) -> bool:
        """Whether this envelope has already come by another subscription.

        Each subscription delivers every envelope, and so does a daemon that is not in manual mode.
        """
        ways = self._recent.pop(mark, [])
        is_copy = bool(ways) and subscription not in ways
        self._recent[mark] = [*ways, subscription] if is_copy else [subscription]
        if len(self._recent) > _DUPLICATE_WINDOW:
            self._recent.popitem(last=False)
        return is_copy


def rings(envelope: dict[str, Any]) -> bool:
    """Whether someone wrote to the account or edited a message. Notes to self count too."""
    match envelope:
        case {"editMessage": dict()}:
            return True
        case {"dataMessage": dict(message)}:
            return _has_content(message)
        case {"syncMessage": {"sentMessage": dict(sent)}} if _is_to_self(sent, envelope):
            return _has_content(sent) or bool(sent.get("editMessage"))
    return False


def _has_content(message: dict[str, Any]) -> bool:
    return any(map(message.get, _CONTENT)) and not message.get("reaction")


def _is_to_self(sent: dict[str, Any], envelope: dict[str, Any]) -> bool:
    """Whether a sync message, which is always from the account's own device, is a note to self."""
    return any(
        envelope.get(f"source{kind}")
        and sent.get(f"destination{kind}") == envelope[f"source{kind}"]
        for kind in ("Number", "Uuid")
    )
