"""How often each key has come to a route whose responses take turns `per` key. No I/O."""

from collections import OrderedDict
from hashlib import blake2b

#: For all routes together. Past that, the key that has been silent longest begins again.
MAX_KEYS = 100_000


class Turns:
    """It keeps digests, so a long key takes no more room than a short one."""

    def __init__(self) -> None:
        self._counts: OrderedDict[bytes, int] = OrderedDict()

    def take(self, route: bytes, key: bytes) -> int:
        """Count a hit, and give its number from 1. `route` is the `digest` of its route."""
        place = digest(route + key)
        turn = self._counts[place] = self._counts.pop(place, 0) + 1
        if len(self._counts) > MAX_KEYS:
            self._counts.popitem(last=False)
        return turn

    def clear(self) -> None:
        self._counts.clear()


def digest(data: bytes) -> bytes:
    """Sixteen bytes that stand for these."""
    return blake2b(data, digest_size=16).digest()
