"""Picks and counts an emulator's exchanges by their fields. No I/O.

A field is a key of an exchange or of its `data`, or a JSON path that begins with one.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

from msgspec import to_builtins
from msgspec.structs import fields

from signallab.errors import LabError, located
from signallab.results.services import Exchange
from signallab.templating import follow, parse_path
from signallab.templating.matching import Op, holds, regex
from signallab.text import as_text, cut, nearest

MAX_VALUES = 100
#: Keys of `data` that only some exchanges have.
_SOMETIMES = ("hex", "json")
_KEYS = {each.encode_name: each.name for each in fields(Exchange)}

Field = Callable[[Exchange], Any]


def field_reader(name: str, among: Sequence[Exchange]) -> Field:
    """Reads a field, or None where it is absent. A name that no exchange could have is refused."""
    first, *rest = parse_path(name) or ("",)
    known = [*_KEYS, *_SOMETIMES, *dict.fromkeys(key for each in among for key in each.data or ())]
    if among and first not in known:
        near = nearest(str(first), known)
        raise LabError("node.choice", value=cut(str(first), 40), choices=known, **near)

    def read(exchange: Exchange) -> Any:
        try:
            if first in _KEYS:
                return follow(to_builtins(getattr(exchange, _KEYS[str(first)])), tuple(rest), name)
            return follow(exchange.data, (first, *rest), name)
        except LabError:
            return None

    return read


def matching(exchanges: Sequence[Exchange], where: Mapping[str, Any]) -> list[Exchange]:
    """The exchanges in which each field equals its value, or passes tests such as `{"ge": 500}`."""
    tests: list[tuple[Field, Op, str]] = []
    for name, wanted in where.items():
        with located(field=("where", name)):
            read = field_reader(name, exchanges)
            tests += [(read, op, value) for op, value in _comparisons(wanted)]
    return [
        exchange
        for exchange in exchanges
        if all(_passes(read(exchange), op, value) for read, op, value in tests)
    ]


def count_by(exchanges: Sequence[Exchange], read: Field) -> dict[str, Any]:
    """The most frequent values with their counts, and how many exchanges had yet another."""
    values = {as_text(value): value for value in map(read, exchanges)}
    counts = Counter(as_text(read(each)) for each in exchanges).most_common(MAX_VALUES)
    return {
        "by_value": [{"value": values[text], "count": count} for text, count in counts],
        "other_values": len(exchanges) - sum(count for _, count in counts),
    }


def _comparisons(wanted: Any) -> list[tuple[Op, str]]:
    if not isinstance(wanted, dict):
        return [("eq", as_text(wanted))]
    ops = get_args(Op)
    for op, value in wanted.items():
        if op not in ops:
            raise LabError("node.choice", value=cut(op, 40), choices=ops, **nearest(op, ops))
        if op == "matches":
            regex(as_text(value))
    return [(op, as_text(value)) for op, value in wanted.items()]


def _passes(found: Any, op: Op, value: str) -> bool:
    """What is absent equals null, and is empty for every other test."""
    is_nothing = found is None or (found == [] and op in ("empty", "not_empty"))
    return holds("" if is_nothing and op not in ("eq", "ne") else found, op, value)
