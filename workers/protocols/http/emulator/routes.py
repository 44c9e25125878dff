"""Finds the routes that can take a path, in a time that depends on the path alone. No I/O."""

from collections import defaultdict
from collections.abc import Sequence

from workers.protocols.http.emulator.matching import RequestMatcher
from workers.protocols.http.emulator.replies import Answer

#: Parameters in many positions can multiply the forks. Past this many, the tree starts afresh.
MAX_FORKS = 100_000


class Endpoint:
    """A method and path, with what answers there. `rule` is the number of its route."""

    def __init__(self, order: int, rule: int, matcher: RequestMatcher, answer: Answer) -> None:
        self.order = order
        self.rule = rule
        self.matcher = matcher
        self.answer = answer
        self.pattern = matcher.pattern
        self.names = matcher.pattern.names
        #: Whether it takes every request that the tree leads to it.
        self.is_sure = not matcher.tests and not matcher.pattern.mixed


class Fork:
    """Stands for all paths that begin in a certain way, and holds the endpoints still possible.

    A path has exactly one way through the forks, because an endpoint with a parameter is also put
    behind every literal beside it. So that this stays small, a fork is opened when first reached.
    """

    def __init__(self, depth: int, own: list[Endpoint], shared: list[Endpoint]) -> None:
        self.depth = depth
        self.endpoints = own
        self.shared = shared
        self.is_open = False
        self.other: Fork = self
        self.literals: dict[str, Fork] = {}
        #: For paths that end here: the endpoints to try, in order.
        self.by_method: dict[bytes, list[Endpoint]] = {}

    def open(self) -> int:
        """Make the forks behind this one, and count them."""
        self.endpoints = sorted(self.endpoints + self.shared, key=lambda each: each.order)
        by_literal: dict[str, list[Endpoint]] = defaultdict(list)
        parameters, rests = [], []
        for endpoint in self.endpoints:
            literals = endpoint.pattern.literals
            if self.depth >= len(literals):
                rests += [endpoint] if endpoint.pattern.takes_rest else []
            elif literals[self.depth] is None:
                parameters.append(endpoint)
            else:
                by_literal[literals[self.depth] or ""] += [endpoint]
        depth, shared = self.depth + 1, parameters + rests
        self.is_open = True
        if len(rests) == len(self.endpoints):  # Further segments change nothing.
            return 0
        self.other = Fork(depth, [], shared)
        self.literals = {text: Fork(depth, own, shared) for text, own in by_literal.items()}
        self.literals[""] = Fork(depth, by_literal[""], rests)  # No parameter takes an empty one.
        return len(self.literals) + 1

    def ending_here(self) -> list[Endpoint]:
        """The endpoints that can take a path which ends at this fork."""
        return [each for each in self.endpoints if len(each.pattern.literals) <= self.depth]

    def candidates(self, method: bytes) -> list[Endpoint]:
        """The endpoints that take this method, up to the first that is sure to answer."""
        found = self.by_method[method] = []
        for endpoint in self.ending_here():
            if endpoint.matcher.takes(method.decode()):
                found.append(endpoint)
                if endpoint.is_sure:
                    break
        return found


class Router:
    """The tree of forks for an emulator's endpoints, which are in their order of precedence."""

    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self._endpoints = list(endpoints)
        self._start_tree()

    def fork_of(self, given: list[str]) -> Fork:
        """Where these segments lead. A hot path."""
        fork = self.root
        for segment in given:
            fork = fork.literals.get(segment) or fork.other
            if not fork.is_open:
                self.open(fork)
        return fork

    def open(self, fork: Fork) -> None:
        """Open a fork, and start the tree afresh if it has grown too large."""
        self._forks += fork.open()
        if self._forks > MAX_FORKS:
            self._start_tree()

    def _start_tree(self) -> None:
        self.root = Fork(0, self._endpoints, [])
        self._forks = self.root.open()
