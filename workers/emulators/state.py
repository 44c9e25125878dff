"""What an emulator remembers between requests, within limits. No I/O."""

from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import blake2b
from itertools import islice
from typing import Any

from signallab.commands.emulators import page_of
from signallab.documents.files import check_depth, parse_value
from signallab.errors import LabError
from signallab.results.services import EmulatorState, StoredItems
from signallab.templating import follow, parse_path
from signallab.text import compact_json, cut

#: For all values together, as JSON.
MAX_VALUE_BYTES = 4 * 2**20
#: Added to each key's size, so that very many small keys also fill the state.
_ENTRY_BYTES = 32
#: The limits for all resources together. Past either, the oldest items are evicted.
MAX_ITEMS = 100_000
MAX_ITEM_BYTES = 64 * 2**20
#: A reading of the state shows at most this much of the items, and this many paths.
MAX_SHOWN_BYTES = 4 * 2**20
MAX_SHOWN_PATHS = 1000

#: A collection's path and an item's id.
Place = tuple[str, str]
#: For all routes together. Past it, the least recently used key is forgotten.
MAX_TURN_KEYS = 100_000


class Values:
    """What `set` writes. `current` stays the same object, so that templates can hold on to it."""

    def __init__(self) -> None:
        self.current: dict[str, Any] = {}
        self._sizes: dict[str, int] = {}
        self._bytes = 0

    def write(self, changes: Mapping[str, Any]) -> None:
        """Make all the changes or, with a LabError, none. None removes a key."""
        check_depth(changes, "state")
        sizes = {key: _size(key, value) for key, value in changes.items()}
        total = self._bytes + sum(size - self._sizes.get(key, 0) for key, size in sizes.items())
        if total > MAX_VALUE_BYTES:
            key = max(sizes, key=sizes.__getitem__)
            raise LabError("emulator.state_full", key=cut(key, 60), max=MAX_VALUE_BYTES)
        self._bytes = total
        for key, value in changes.items():
            if value is None:
                self.current.pop(key, None)
                self._sizes.pop(key, None)
            else:
                self.current[key], self._sizes[key] = value, sizes[key]

    def replace(self, values: Mapping[str, Any]) -> None:
        """Replace all values with these."""
        self.write({**dict.fromkeys(self.current), **values})

    def reader(self, name: str) -> Callable[[], Any]:
        """A function that reads this key, or else this JSON path. A missing value is empty text."""
        path: tuple[str | int, ...] = (name,)
        with suppress(LabError):  # A key such as "To do list" is no path.
            path = parse_path(name)

        def read() -> Any:
            if name in self.current:
                return self.current[name]
            try:
                return follow(self.current, path, "state")
            except LabError:
                return ""

        return read


def _size(key: str, value: Any) -> int:
    return 0 if value is None else _ENTRY_BYTES + len(key) + len(compact_json(value))


class Items:
    """The JSON of every resource's items, by the collection's path and the item's id."""

    def __init__(self) -> None:
        self.collections: dict[str, dict[str, bytes]] = {}
        self.evicted = 0
        #: How many items each resource has created, by its path as written.
        self.created: dict[str, int] = {}
        # A queue, because an OrderedDict keeps rebuilding its table, which fragments memory.
        self._by_age: deque[Place] = deque()
        #: For each place, how many of its entries in `_by_age` belong to deleted items.
        self._deleted: Counter[Place] = Counter()
        self._count = self._bytes = 0

    def get(self, path: str, item_id: str) -> bytes | None:
        """An item's JSON, or None if there is none."""
        return self.collections.get(path, {}).get(item_id)

    def put(self, path: str, item_id: str, item: bytes) -> None:
        """Store an item. A replacement keeps the age of the item that it replaces."""
        collection = self.collections.setdefault(path, {})
        before = collection.get(item_id)
        collection[item_id] = item
        if before is None:
            self._by_age.append((path, item_id))
            self._count += 1
        self._bytes += len(item) + (len(path) + len(item_id) if before is None else -len(before))
        while self._count > MAX_ITEMS or self._bytes > MAX_ITEM_BYTES:
            oldest = self._by_age.popleft()
            if self._is_stored(oldest):
                self._drop(*oldest)
                self.evicted += 1

    def remove(self, path: str, item_id: str) -> None:
        """Delete an item. Its entry in the queue of ages is skipped later."""
        self._drop(path, item_id)
        self._deleted[path, item_id] += 1
        if len(self._by_age) > 2 * self._count:
            self._by_age = deque(filter(self._is_stored, self._by_age))

    def clear(self) -> None:
        for each in (self.collections, self.created, self._by_age, self._deleted):
            each.clear()
        self._count = self._bytes = self.evicted = 0

    def _is_stored(self, place: Place) -> bool:
        """Whether a queue entry's item still exists. Ask once for each entry, oldest first."""
        if place not in self._deleted:
            return True
        self._deleted[place] -= 1
        if not self._deleted[place]:
            del self._deleted[place]
        return False

    def _drop(self, path: str, item_id: str) -> None:
        collection = self.collections[path]
        self._count -= 1
        self._bytes -= len(collection.pop(item_id)) + len(path) + len(item_id)
        if not collection:
            del self.collections[path]


class Turns:
    """Counts the hits for each key of a route whose responses take turns `per` key.

    It keeps digests, so a long key takes no more room than a short one.
    """

    def __init__(self) -> None:
        self._counts: OrderedDict[bytes, int] = OrderedDict()

    def take(self, route: bytes, key: bytes) -> int:
        """Count a hit, and give its number from 1. `route` is the `digest` of its route."""
        place = digest(route + key)
        turn = self._counts[place] = self._counts.pop(place, 0) + 1
        if len(self._counts) > MAX_TURN_KEYS:
            self._counts.popitem(last=False)
        return turn

    def clear(self) -> None:
        self._counts.clear()


def digest(data: bytes) -> bytes:
    """A 16-byte hash."""
    return blake2b(data, digest_size=16).digest()


class State:
    """An emulator's values, items and turns, which outlive a change of its document."""

    def __init__(self) -> None:
        self.values = Values()
        self.items = Items()
        self.turns = Turns()

    def shown(self, limit: int) -> EmulatorState:
        """The values, and the newest `limit` items of each collection."""
        resources, room = {}, MAX_SHOWN_BYTES
        for path, collection in islice(self.items.collections.items(), MAX_SHOWN_PATHS):
            newest = page_of(reversed(collection.values()), limit if room > 0 else 0, room)
            room -= sum(map(len, newest))
            resources[path] = StoredItems(len(collection), list(map(parse_value, newest[::-1])))
        return EmulatorState(readable(self.values.current), resources, self.items.evicted)


def readable(value: Any) -> Any:
    """A copy with bytes turned into text. A byte that is not UTF-8 is spelt `\\xNN`."""
    if isinstance(value, dict):
        return {key: readable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [readable(each) for each in value]
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
