"""Which MQTT topic filters match which topics (MQTT 5, section 4.7).

A filter's `+` stands for one level, and a last `#` for any number of levels, also none. A filter
that begins with either never matches a topic that begins with `$`.
"""

from collections.abc import Iterator
from typing import Generic, TypeVar

V = TypeVar("V")
W = TypeVar("W")


class TopicTree(Generic[V]):
    """Values by topic or by filter, arranged by level, so that a match looks only where it can."""

    __slots__ = ("_below", "_value")

    def __init__(self) -> None:
        self._below: dict[str, TopicTree[V]] = {}
        self._value: V | None = None

    def get(self, name: str) -> V | None:
        node = self
        for level in name.split("/"):
            if level not in node._below:
                return None
            node = node._below[level]
        return node._value

    def put(self, name: str, value: V) -> None:
        node = self
        for level in name.split("/"):
            if level not in node._below:
                node._below[level] = TopicTree()
            node = node._below[level]
        node._value = value

    def pop(self, name: str) -> V | None:
        """Remove a value, and the levels that were there only for it."""
        levels, way = name.split("/"), [self]
        for level in levels:
            if level not in way[-1]._below:
                return None
            way.append(way[-1]._below[level])
        value, way[-1]._value = way[-1]._value, None
        while levels and way[-1]._value is None and not way[-1]._below:
            way.pop()
            del way[-1]._below[levels.pop()]
        return value

    def match(self, topic: str) -> list[V]:
        """In a tree of filters, the values of those that match a topic. A hot path."""
        ends: list[TopicTree[V]] = []
        nodes, may_be_wild = [self], not topic.startswith("$")
        for level in topic.split("/"):
            deeper = []
            for node in nodes:
                below = node._below
                if level in below:
                    deeper.append(below[level])
                if may_be_wild and "+" in below:
                    deeper.append(below["+"])
                if may_be_wild and "#" in below:
                    ends.append(below["#"])
            nodes, may_be_wild = deeper, True
            if not nodes:
                break
        for node in nodes:
            ends.append(node)
            if "#" in node._below:
                ends.append(node._below["#"])
        return [node._value for node in ends if node._value is not None]

    def match_all(self, topics: "TopicTree[W]") -> Iterator[tuple[V, W]]:
        """In a tree of filters, each filter's value with that of each topic that it matches.

        Both trees are walked together, so many filters cost no more than one where they are alike.
        """
        pairs = [(self, topics)]
        while pairs:
            filters, named = pairs.pop()
            if filters._value is not None and named._value is not None:
                yield filters._value, named._value
            fewer = filters._below if len(filters._below) < len(named._below) else named._below
            common = [each for each in fewer if each in filters._below and each in named._below]
            pairs += [(filters._below[level], named._below[level]) for level in reversed(common)]
            if "+" not in filters._below and "#" not in filters._below:
                continue
            visible = [
                node
                for level, node in reversed(named._below.items())
                if named is not topics or not level.startswith("$")
            ]
            if "+" in filters._below:
                pairs += [(filters._below["+"], node) for node in visible]
            rest = filters._below["#"]._value if "#" in filters._below else None
            if rest is not None:
                if named._value is not None:
                    yield rest, named._value
                yield from ((rest, value) for value in _values(visible))


def _values(nodes: list[TopicTree[V]]) -> Iterator[V]:
    """The values at and below these nodes, from the last node on. It empties the list."""
    while nodes:
        node = nodes.pop()
        if node._value is not None:
            yield node._value
        nodes += reversed(node._below.values())


def split_shared(topic_filter: str) -> tuple[str | None, str]:
    """The group and the filter of `$share/group/filter`. Any other filter has no group."""
    if not topic_filter.startswith("$share/"):
        return None, topic_filter
    group, _, rest = topic_filter.removeprefix("$share/").partition("/")
    return group, rest
