"""The reference's parts on the Python API and on results, from the source of their classes."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, get_args, get_type_hints

from msgspec import Struct

import signallab
from docs.tables import code, table, text
from signallab import commands
from signallab.command_types import SingleSend
from signallab.results.comparisons import Comparison
from signallab.results.gates import GateResult
from signallab.results.packets import Traffic
from signallab.results.runs import Report, RunResult, RunSummary
from signallab.results.services import EmulatorState, Exchanges

#: The results that users read, besides those of single sends. The types of their keys follow.
RESULTS = (RunResult, Report, RunSummary, Comparison, GateResult, Exchanges, EmulatorState, Traffic)


def python_api() -> Iterator[str]:
    """The public classes that are not results, with their methods and properties."""
    yield "## Python\n"
    for name in signallab.__all__:
        kind = getattr(signallab, name)
        if inspect.isclass(kind) and not issubclass(kind, Struct):
            yield f"### `{name}`\n\n{text(inspect.getdoc(kind) or '')}\n"
            yield from table(("Member", "Gives", ""), _members(kind))


def _members(kind: type) -> Iterator[tuple[str, str, str]]:
    for name, member in inspect.getmembers(kind):
        function = member.fget if isinstance(member, property) else member
        if name.startswith("_") or not inspect.isfunction(function):
            continue
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        for node in ast.walk(definition.args):
            if isinstance(node, ast.arg):
                node.annotation = None
        parameters = ast.unparse(definition.args).removeprefix("self").removeprefix(", ")
        usage = f"{name}({parameters})" if function is member else name
        gives = ast.unparse(definition.returns).strip("'")
        yield code(usage), code(gives), text(inspect.getdoc(member) or "")


def results() -> Iterator[str]:
    """Each result's keys, which are the same in JSON and in Python."""
    yield "## Results\n"
    found: dict[type[Struct], None] = {}
    sends = [each for _, each in sorted(commands.table().items()) if issubclass(each, SingleSend)]
    for kind in (*RESULTS, *(each.reply_type() for each in sends)):
        _collect(kind, found)
    for kind in found:
        said = text(inspect.getdoc(kind) or "")
        for base in kind.__bases__:
            if base in found:
                said += f" It also has the keys of [`{base.__name__}`](#{base.__name__.lower()})."
        yield f"### `{kind.__name__}`\n\n{said}\n"
        yield from table(("Key", "Type", ""), _keys(kind))


def _collect(kind: Any, found: dict[type[Struct], None]) -> None:
    """Add the structs that a type is made of, in the order in which a reader meets them."""
    for argument in get_args(kind):
        _collect(argument, found)
    if getattr(kind, "__struct_fields__", ()) and kind not in found:
        found[kind] = None
        for inner in (*kind.__bases__, *get_type_hints(kind).values()):
            _collect(inner, found)


def _keys(kind: type[Struct]) -> Iterator[tuple[str, str, str]]:
    """A struct's own fields, each with the `#:` comment above it."""
    source = inspect.getsource(kind)
    lines = [line.strip() for line in source.splitlines()]
    keys = dict(zip(kind.__struct_fields__, kind.__struct_encode_fields__, strict=True))
    definition: Any = ast.parse(source).body[0]
    for field in definition.body:
        if isinstance(field, ast.AnnAssign) and (key := keys.get(ast.unparse(field.target))):
            above = reversed(lines[: field.lineno - 1])
            comment = [line[2:] for line in takewhile(lambda each: each.startswith("#:"), above)]
            annotation = ast.unparse(field.annotation).strip("'").replace("UnsetType", "absent")
            yield code(key), code(annotation), text(" ".join(reversed(comment)))
