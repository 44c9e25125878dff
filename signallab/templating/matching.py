"""Comparisons and patterns, for checks, waits and emulator rules. Every regex runs on RE2."""

import operator
import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache, partial
from itertools import islice
from typing import Any, Literal

import re2

from signallab.errors import LabError
from signallab.problems import Path
from signallab.templating.hexadecimal import from_hex
from signallab.text import as_text, cut, to_hex

Op = Literal[
    "eq", "ne", "lt", "le", "gt", "ge", "contains", "not_contains", "matches", "empty", "not_empty"
]
Mode = Literal["any", "contains", "regex", "hex", "binary"]

#: A path or a regex may find this many parts of a body.
MAX_MATCHES = 1_000_000

ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_NUMBER = re.compile(r"\s*[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]{1,4})?\s*")
_QUIET = re2.Options()
_QUIET.log_errors = False
_BYTEWISE = re2.Options()
_BYTEWISE.log_errors = False
_BYTEWISE.encoding = re2.Options.Encoding.LATIN1
_BYTEWISE.dot_nl = True


@lru_cache(maxsize=512)
def regex(pattern: str, *, binary: bool = False) -> Any:
    """Compile a pattern. With `binary` it searches bytes, and `.` or `\\xNN` is one byte."""
    try:
        return re2.compile(pattern.encode(), _BYTEWISE) if binary else re2.compile(pattern, _QUIET)
    except re2.error as error:
        reason = error.args[0]
        detail = reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
        raise LabError("regex.invalid", pattern=cut(pattern, 60), detail=cut(detail)) from None


def search(pattern: str, text: str) -> str | None:
    """Group 1 of the first match, else the whole match; None if there is none."""
    found = first_match(regex(pattern), text.encode())
    return None if found is None else found.decode(errors="replace")


def first_match(compiled: Any, subject: bytes) -> bytes | None:
    """The same in UTF-8, which RE2 searches. For text, its wrapper counts characters in Python."""
    match = compiled.search(subject)
    return None if match is None else _group_or_whole(compiled, match)


def all_matches(compiled: Any, subject: bytes) -> list[bytes]:
    """The same for each match."""
    matches = islice(compiled.finditer(subject), MAX_MATCHES + 1)
    return within_limit([_group_or_whole(compiled, each) for each in matches])


def _group_or_whole(compiled: Any, match: Any) -> bytes:
    group: bytes | None = match[1] if compiled.groups else None
    return match[0] if group is None else group


def is_utf8(data: bytes) -> bool:
    """Whether the bytes are valid UTF-8."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def within_limit(matches: list[Any]) -> list[Any]:
    """Refuse more than `MAX_MATCHES`."""
    if len(matches) > MAX_MATCHES:
        raise LabError("extract.too_many", max=MAX_MATCHES)
    return matches


def same_json(left: Any, right: Any) -> bool:
    """Whether two JSON values are equal. To Python, but not here, `true` is 1."""
    if left != right:
        return False
    if type(left) is list:
        return all(map(same_json, left, right))
    if type(left) is dict:
        return all(same_json(value, right[key]) for key, value in left.items())
    return (type(left) is bool) == (type(right) is bool)


def compare(value: Any, op: Op, expected: str) -> bool:
    """Compare a value for a step. It is an error to order values that are not numbers."""
    text = value if type(value) is str else as_text(value)
    if op == "empty" or op == "not_empty":
        return (not text.strip()) == (op == "empty")
    if op == "contains" or op == "not_contains":
        return (expected in text) == (op == "contains")
    if op == "matches":
        return regex(expected).search(text.encode()) is not None
    if op == "eq" or op == "ne":
        return (text == expected or _are_same_number(text, expected)) == (op == "eq")
    left, right = exact_number(text), exact_number(expected)
    if left is None or right is None:
        raise LabError(
            "compare.not_numbers", value=cut(text, 60), op=op, expected=cut(expected, 60)
        )
    return ORDERINGS[op](left, right)


def _are_same_number(text: str, other: str) -> bool:
    number = exact_number(other)
    return number is not None and number == exact_number(text)


def compare_at(field: Path, value: Any, op: Op, expected: str) -> bool:
    """As `compare`, with an error that names the value's field. A hot path."""
    try:
        return compare(value, op, expected)
    except LabError as error:
        raise LabError(error.problem.at(field=field)) from None


def holds(value: Any, op: Op, expected: str) -> bool:
    """Compare a value for a rule. Ordering values that are not numbers gives False."""
    try:
        return compare(value, op, expected)
    except LabError as error:
        if error.code != "compare.not_numbers":
            raise
        return False


def exact_number(text: str) -> Decimal | int | None:
    """Not a float, because two 64-bit ids that differ can be one."""
    if len(text) < 20 and text.isascii() and text.isdigit():
        return int(text)
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def payload_matcher(mode: Mode, pattern: str) -> Callable[[bytes], str | None]:
    """A function that gives what matched in a payload (`match` to templates), or None."""
    if mode == "regex":
        regex(pattern)
        return lambda data: search(pattern, data.decode(errors="replace"))
    if mode == "binary":
        return partial(_binary_match, regex(pattern, binary=True))
    if mode == "any":
        return lambda _: ""
    wanted = from_hex(pattern) if mode == "hex" else pattern.encode()
    shown = to_hex(wanted) if mode == "hex" else pattern
    return lambda data: shown if wanted in data else None


def _binary_match(compiled: Any, data: bytes) -> str | None:
    found = first_match(compiled, data)
    return None if found is None else to_hex(found)


_OSC_TOKEN = re.compile(r"\[(!?)([^\]/]++)\]|\{([^}/]*+)\}|[^\[\]{}]")


@lru_cache(maxsize=512)
def osc_matcher(pattern: str) -> Callable[[str], bool]:
    """A test of addresses against an OSC pattern. No wildcard crosses a `/`."""
    invalid = LabError("node.osc_pattern", value=cut(pattern, 60))
    if not pattern.startswith("/"):
        raise invalid
    if not set(pattern) & set("*?[]{}"):
        return pattern.__eq__
    pieces, at = [], 0
    while at < len(pattern):
        token = _OSC_TOKEN.match(pattern, at)
        if token is None:
            raise invalid
        pieces.append(_osc_piece(token))
        at = token.end()
    try:
        compiled = regex("".join(pieces))
    except LabError:
        raise invalid from None
    # A range such as [+-9] holds "/", so the segments are counted too.
    slashes = pattern.count("/")
    return lambda address: address.count("/") == slashes and bool(compiled.fullmatch(address))


def _osc_piece(token: re.Match[str]) -> str:
    negated, members, choices = token.groups()
    if members:
        escaped = "".join(char if char == "-" else f"\\x{{{ord(char):x}}}" for char in members)
        return f"[{'^' if negated else ''}{escaped}]"
    if choices is not None:
        return f"(?:{'|'.join(map(re2.escape, choices.split(',')))})"
    return {"*": "[^/]*", "?": "[^/]"}.get(token[0]) or str(re2.escape(token[0]))
