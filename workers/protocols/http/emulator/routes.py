"""Finds the routes that can take a path, in a time that depends on the path alone. No I/O."""

from collections import defaultdict
from collections.abc import Sequence

from workers.protocols.http.emulator.matching import RequestMatcher
from workers.protocols.http.emulator.replies import Handler

#: Parameters in many positions can multiply the prefixes. Past this many, the tree starts afresh.
MAX_PREFIXES = 100_000


class RouteEntry:
    """A method and path, with what answers there. `rule` is the number of its route."""

    def __init__(self, order: int, rule: int, matcher: RequestMatcher, answer: Handler) -> None:
        self.order = order
        self.rule = rule
        self.matcher = matcher
        self.answer = answer
        self.pattern = matcher.pattern
        self.names = matcher.pattern.names
        #: Whether it takes every request that the tree leads to it.
        self.always_matches = not matcher.tests and not matcher.pattern.mixed


class Prefix:
    """Stands for all paths that begin in a certain way, and holds the entries still possible.

    A path has exactly one way through the prefixes, because an entry with a parameter is also put
    behind every literal beside it. So that this stays small, a prefix is opened when first reached.
    """

    def __init__(self, depth: int, own: list[RouteEntry], shared: list[RouteEntry]) -> None:
        self.depth = depth
        self.entries = own
        self.shared = shared
        self.is_expanded = False
        self.other: Prefix = self
        self.literals: dict[str, Prefix] = {}
        #: For paths that end here: the entries to try, in order.
        self.by_method: dict[bytes, list[RouteEntry]] = {}

    def expand(self) -> int:
        """Make the prefixes behind this one, and count them."""
        self.entries = sorted(self.entries + self.shared, key=lambda each: each.order)
        by_literal: dict[str, list[RouteEntry]] = defaultdict(list)
        parameters, rests = [], []
        for entry in self.entries:
            literals = entry.pattern.literals
            if self.depth >= len(literals):
                rests += [entry] if entry.pattern.takes_rest else []
            elif literals[self.depth] is None:
                parameters.append(entry)
            else:
                by_literal[literals[self.depth] or ""] += [entry]
        depth, shared = self.depth + 1, parameters + rests
        self.is_expanded = True
        if len(rests) == len(self.entries):  # Further segments change nothing.
            return 0
        self.other = Prefix(depth, [], shared)
        self.literals = {text: Prefix(depth, own, shared) for text, own in by_literal.items()}
        self.literals[""] = Prefix(depth, by_literal[""], rests)  # No parameter takes an empty one.
        return len(self.literals) + 1

    def ending_here(self) -> list[RouteEntry]:
        """The entries that can take a path which ends at this prefix."""
        return [each for each in self.entries if len(each.pattern.literals) <= self.depth]

    def candidates(self, method: bytes) -> list[RouteEntry]:
        """The entries that take this method, up to the first that is sure to answer."""
        found = self.by_method[method] = []
        for entry in self.ending_here():
            if entry.matcher.takes(method.decode()):
                found.append(entry)
                if entry.always_matches:
                    break
        return found


class Router:
    """The tree of prefixes for an emulator's entries, which are in their order of precedence."""

    def __init__(self, entries: Sequence[RouteEntry]) -> None:
        self._entries = list(entries)
        self._start_tree()

    def prefix_of(self, given: list[str]) -> Prefix:
        """Where these segments lead. A hot path."""
        prefix = self.root
        for segment in given:
            prefix = prefix.literals.get(segment) or prefix.other
            if not prefix.is_expanded:
                self.expand(prefix)
        return prefix

    def expand(self, prefix: Prefix) -> None:
        """Open a prefix, and start the tree afresh if it has grown too large."""
        self._prefixes += prefix.expand()
        if self._prefixes > MAX_PREFIXES:
            self._start_tree()

    def _start_tree(self) -> None:
        self.root = Prefix(0, self._entries, [])
        self._prefixes = self.root.expand()
