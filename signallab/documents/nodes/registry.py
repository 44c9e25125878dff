"""Finds the types of node, so that no list of them has to be kept."""

import operator
import pkgutil
from collections.abc import Iterator
from functools import cache, reduce
from importlib import import_module
from typing import Any

from signallab.documents.nodes.base import Node


@cache
def node_types() -> tuple[type[Node], ...]:
    """Every class in this package's modules that has an `example` of its own, in their order."""
    package = import_module(__package__)
    found: list[type[Node]] = []
    for listed in pkgutil.iter_modules(package.__path__):
        found += _defined_in(vars(import_module(f"{__package__}.{listed.name}")))
    return tuple(found)


def _defined_in(names: dict[str, Any]) -> Iterator[type[Node]]:
    for each in names.values():
        is_node = isinstance(each, type) and issubclass(each, Node) and each is not Node
        if is_node and each.__module__ == names["__name__"] and "example" in vars(each):
            yield each


def union(kinds: Iterator[type[Node]]) -> Any:
    """The type that is any one of these, as msgspec and the reader need it."""
    return reduce(operator.or_, kinds)
