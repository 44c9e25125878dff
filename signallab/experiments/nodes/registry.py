"""Finds the types of node, so that no list of them has to be kept."""

import operator
from collections.abc import Iterator
from functools import cache, reduce
from typing import Any

from signallab.documents.nodes import Node
from signallab.runtime.discovery import modules_named, modules_of


@cache
def node_types() -> tuple[type[Node], ...]:
    """Every class that has an `example` of its own, in a protocol's `nodes` or in this package."""
    modules = [*modules_named("signallab.protocols", "nodes"), *modules_of(__package__)]
    return tuple(kind for module in modules for kind in _defined_in(vars(module)))


def _defined_in(names: dict[str, Any]) -> Iterator[type[Node]]:
    for each in names.values():
        is_node = isinstance(each, type) and issubclass(each, Node) and each is not Node
        if is_node and each.__module__ == names["__name__"] and "example" in vars(each):
            yield each


def union(kinds: Iterator[type[Node]]) -> Any:
    """The type that is any one of these, as msgspec and the reader need it."""
    return reduce(operator.or_, kinds)
