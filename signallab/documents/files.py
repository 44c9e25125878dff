"""JSON and YAML as they come from files and arguments, within limits."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any

import msgspec

from signallab.errors import LabError
from signallab.runtime.confinement import check_path
from signallab.runtime.outputs import note_input

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 64
YAML_ENDINGS = (".yaml", ".yml")


@dataclass(frozen=True)
class Spelt:
    """A number or a truth value that YAML wrote in a way of its own, such as `1.10` or `True`.

    Only a document's type can tell whether it was meant as text.
    """

    value: int | float | bool
    text: str


def read_bytes(path: str | Path, limit: int = MAX_BYTES) -> bytes:
    """Read a file that a user named, or raise a LabError if it is unreadable or too large."""
    with opened(path) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise LabError("file.too_large", path=str(path), max_mib=limit / 2**20)
    return data


@contextmanager
def opened(path: str | Path) -> Iterator[BufferedReader]:
    """Open a file that a user named. A failure to open or read it becomes a LabError."""
    check_path(path)
    try:
        with Path(path).expanduser().open("rb") as file:
            note_input(file.fileno())
            yield file
    except FileNotFoundError:
        raise LabError("file.not_found", path=str(path)) from None
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise LabError("file.unreadable", path=str(path), detail=reason) from None


def undecodable_line(error: UnicodeDecodeError) -> int:
    """The line, from 1, at which bytes could not be read as text."""
    return error.object.count(b"\n", 0, error.start) + 1


def document_text(document: Any, path: str | Path = "") -> str:
    """A document as a file of this name holds it: YAML or JSON, by the ending."""
    document = msgspec.to_builtins(document)  # The content of attached files becomes base64.
    if not str(path).lower().endswith(YAML_ENDINGS):
        return json.dumps(document, ensure_ascii=False, indent=2) + "\n"
    from signallab.documents import yaml_text

    return yaml_text.write(document)


def read_json(path: str | Path, invalid: str = "file.json_invalid") -> Any:
    """A JSON file's value. `invalid` is the error's code if it cannot be parsed."""
    return parse_json(read_bytes(path), str(path), invalid)


def read_document(
    path: str | Path,
    invalid: str = "file.json_invalid",
    limit: int = MAX_BYTES,
    *,
    spelt: bool = False,
) -> Any:
    """A file's value: YAML if its name ends in .yaml or .yml, else JSON.

    With `spelt` the value may hold `Spelt` items, which `walking.as_spelt` must then turn into text
    or numbers.
    """
    data = read_bytes(path, limit)
    if str(path).lower().endswith(YAML_ENDINGS):
        return parse_yaml(data, str(path), spelt=spelt)
    return parse_json(data, str(path), invalid)


def parse_yaml(data: str | bytes, source: str, *, spelt: bool = False) -> Any:
    """Parse YAML from `source`, with the same limit on depth as JSON has."""
    from signallab.documents import yaml_text  # Most processes never need the YAML library.

    value = yaml_text.parse(data, source, MAX_DEPTH, Spelt if spelt else None)
    check_depth(value, source)
    return value


def parse_json(data: str | bytes, source: str, invalid: str = "file.json_invalid") -> Any:
    """Parse JSON from `source`, a path or an argument's name. Errors never quote the content."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found and found[key] != value:
                raise LabError("file.key_repeated", path=source, key=key[:60])
            found[key] = value
        return found

    try:
        value = json.loads(data, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise LabError(
            invalid, path=source, line=error.lineno, column=error.colno, detail=error.msg
        ) from None
    except UnicodeDecodeError as error:
        raise LabError("file.encoding", path=source, line=undecodable_line(error)) from None
    except RecursionError:
        raise LabError("file.too_deep", path=source, max=MAX_DEPTH) from None
    except ValueError:  # Python refuses to read an integer of thousands of digits.
        raise LabError("file.number_too_long", path=source) from None
    check_depth(value, source)
    return value


def parse_value(data: str | bytes) -> Any:
    """Parse a peer's JSON into a value that results can carry, or raise ValueError."""
    try:
        return portable(msgspec.json.decode(data))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError("not JSON within our limits") from error


def portable(value: Any) -> Any:
    """A JSON value as results can carry it, or ValueError if it is nested too deeply."""
    try:
        check_depth(value, "")
        msgspec.msgpack.encode(value)
    except LabError as error:
        raise ValueError("not JSON within our limits") from error
    except OverflowError:
        return json.loads(msgspec.json.encode(value), parse_int=_number_or_digits)
    return value


def _number_or_digits(digits: str) -> int | str:
    """msgpack cannot carry an integer beyond 64 bits, so such a number becomes text."""
    return int(digits) if len(digits) <= 20 and -(2**63) <= int(digits) < 2**64 else digits


def check_depth(value: Any, source: str) -> None:
    """Refuse a value that is nested so deeply that walking it could overflow the stack."""
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            if isinstance(outer, (dict, list))
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
        if not level:
            return
    raise LabError("file.too_deep", path=source, max=MAX_DEPTH)


def check_size(document: Any, source: str) -> None:
    """Hold a document that did not come from a file to the limits of one that did."""
    check_depth(document, source)
    text = document if isinstance(document, str) else json.dumps(document, ensure_ascii=False)
    if len(text) > MAX_BYTES:
        raise LabError("file.too_large", path=source, max_mib=MAX_BYTES / 2**20)
