"""Hands the rows of a journey's tables to the users of one shard. This is a hot path."""

from collections.abc import Sequence
from typing import Any

from signallab.documents.fields import texts
from signallab.documents.nodes import ANY_VARIABLE
from signallab.experiments.nodes import Journey, Table
from signallab.experiments.nodes.journeys import with_steps
from signallab.templating import compile_template, derive_seed
from signallab.templating.scope import Scope, random_bits


class Feeder:
    """Sets each table's variable in a user's scope. `shard` counts from 0.

    When a user starts, it gets a row of each table that is `per_user` or that `setup` reads, and
    keeps those rows for its first pass. Rows are shared between users, so nobody may change one.
    """

    def __init__(self, journey: Journey, shard: int = 0, shards: int = 1) -> None:
        #: The name of the `unique` table that has run out of rows for this shard, if any has.
        self.exhausted: str | None = None
        feeds = [_Feed(name, table, shard, shards) for name, table in journey.data.items()]
        self._feeds = feeds
        early = _names_read_in_setup(journey)
        self._for_user = [each for each in feeds if each.order == "per_user" or each.name in early]
        self._for_first_pass = [each for each in feeds if each not in self._for_user]
        self._for_later_passes = [each for each in feeds if each.order != "per_user"]

    def start_user(self, scope: Scope) -> bool:
        """Call this once for a user, before its `setup`. False means that rows have run out."""
        return self._feed(self._for_user, scope)

    def start_pass(self, scope: Scope) -> bool:
        """Call this after `scope.begin_pass`. False means that rows have run out."""
        is_first = scope.pass_number == 1
        return self._feed(self._for_first_pass if is_first else self._for_later_passes, scope)

    def rows_of(self, user: int) -> dict[str, int]:
        """The number of the row that a user has from each table, counted from 1."""
        return {each.name: each.taken[user] + 1 for each in self._feeds if user in each.taken}

    def _feed(self, feeds: list["_Feed"], scope: Scope) -> bool:
        for feed in feeds:
            position = feed.take(scope)
            if position >= feed.count:
                self.exhausted = feed.name
                return False
            scope.variables[feed.name] = feed.rows[position]
            feed.taken[scope.user] = position
        return True


class _Feed:
    """One table. In `cycle` and `unique`, the shards take its rows in turn."""

    def __init__(self, name: str, table: Table, shard: int, shards: int) -> None:
        self.name = name
        self.order = table.order
        self.rows: Sequence[Any] = table.file.unpacked() if table.file else table.rows or []
        self.count = len(self.rows)
        #: The position of each user's latest row.
        self.taken: dict[int, int] = {}
        self._next = shard
        self._stride = shards
        self._key = derive_seed(0, "table", name)

    def take(self, scope: Scope) -> int:
        """The position of this user's next row, which is past the end if none is left."""
        if self.order == "per_user":
            return (scope.user - 1) % self.count
        if self.order == "random":
            bits = random_bits(scope.key ^ self._key, scope.pass_number)
            return bits * self.count >> 64
        position = self._next
        self._next += self._stride
        return position if self.order == "unique" else position % self.count


def _names_read_in_setup(journey: Journey) -> set[str]:
    if any(ANY_VARIABLE in step.sets("next") for step in with_steps(journey.setup)):
        return set(journey.data)  # Code may read any table.
    return {
        use.name
        for step in with_steps(journey.setup)
        for text in texts(step)
        if text.scope
        for use in compile_template(text.value).uses
        if use.kind in ("name", "vars")
    }
