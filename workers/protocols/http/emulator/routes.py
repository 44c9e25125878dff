"""Finds the routes that can take a path, in a time that depends on the path alone. No I/O."""

from collections import defaultdict
from collections.abc import Sequence

from workers.protocols.http.emulator.matching import RequestMatcher
from workers.protocols.http.emulator.replies import Handler

#: Parameters in many positions can multiply the prefixes. Past this many, the trie is rebuilt.
MAX_PREFIXES = 100_000


class RouteEntry:
    """A method and path with its handler. `rule` is the number of its route."""

    def __init__(self, order: int, rule: int, matcher: RequestMatcher, answer: Handler) -> None:
        self.order = order
        self.rule = rule
        self.matcher = matcher
        self.answer = answer
        self.pattern = matcher.pattern
        self.names = matcher.pattern.names
        #: Whether reaching it in the trie is enough, with no further test.
        self.always_matches = not matcher.tests and not matcher.pattern.mixed


class Prefix:
    """A node of the trie, with the entries that can match a path that has this prefix.

    An entry with a parameter is also put under every literal beside it, so a lookup never
    backtracks. To keep the trie small, a prefix is expanded only when it is first reached.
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
        """Create the child prefixes, and return how many there are."""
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
        # A parameter never matches an empty segment.
        self.literals[""] = Prefix(depth, by_literal[""], rests)
        return len(self.literals) + 1

    def ending_here(self) -> list[RouteEntry]:
        """The entries that can take a path which ends at this prefix."""
        return [each for each in self.entries if len(each.pattern.literals) <= self.depth]

    def candidates(self, method: bytes) -> list[RouteEntry]:
        """The entries for this method, up to the first that always matches."""
        found = self.by_method[method] = []
        for entry in self.ending_here():
            if entry.matcher.takes(method.decode()):
                found.append(entry)
                if entry.always_matches:
                    break
        return found


class Router:
    """A trie of path segments. The entries are given in their order of precedence."""

    def __init__(self, entries: Sequence[RouteEntry]) -> None:
        self._entries = list(entries)
        self._start_tree()

    def prefix_of(self, given: list[str]) -> Prefix:
        """The prefix that these segments lead to. A hot path."""
        prefix = self.root
        for segment in given:
            prefix = prefix.literals.get(segment) or prefix.other
            if not prefix.is_expanded:
                self.expand(prefix)
        return prefix

    def expand(self, prefix: Prefix) -> None:
        """Expand a prefix, and rebuild the trie if it has grown too large."""
        self._prefixes += prefix.expand()
        if self._prefixes > MAX_PREFIXES:
            self._start_tree()

    def _start_tree(self) -> None:
        self.root = Prefix(0, self._entries, [])
        self._prefixes = self.root.expand()
