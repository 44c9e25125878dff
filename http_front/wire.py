"""Between JSON and commands: what may be asked, how arguments are read, how answers look."""

from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from signallab import commands
from signallab.command_types import Command
from signallab.documents.fields import fields_of
from signallab.documents.reading import Reader
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.results.runs import RunResult
from signallab.text import cut, nearest
from signallab.wording import Wording, wording

S = TypeVar("S", bound=Struct)

_ABSENT_IF_EMPTY = ("error", "emulators", "impairments", "report_path", "report_error")


@cache
def public_commands() -> dict[str, type[Command[Any]]]:
    """The commands that `/api/invoke/` offers, by name."""
    return {name: kind for name, kind in sorted(commands.table().items()) if kind.public}


def read_arguments(arguments: Any, kind: type[S]) -> S:
    """Read a call's arguments. An unknown one is refused, but unknown keys within one are not."""
    if not isinstance(arguments, dict):
        raise LabError("command.args_invalid", detail="expected a JSON object")
    known = [field.encode_name for field in fields_of(kind)]
    for key in arguments:
        if key not in known:
            name = cut(key, 60).encode(errors="replace").decode()
            detail = f"unknown argument; known: {', '.join(known) or 'none'}"
            raise LabError(
                "command.args_invalid", field=name, detail=detail, **nearest(name, known)
            )
    reader = Reader()
    command: S = reader.read(arguments, kind)
    if reader.problems:
        raise LabError(list(map(_of_the_call, reader.problems)))
    return command


def _of_the_call(found: Problem) -> Problem:
    """A missing or mistyped argument is the call's fault. A problem inside one keeps its code."""
    if found.field is None or found.field.path:
        return found
    detail = wording().text(found.code, found.params)
    return problem("command.args_invalid", field=found.field.key, detail=detail)


def error_fields(error: LabError, words: Wording | None = None) -> dict[str, Any]:
    """The first problem with its message. If there are more, `problems` has them all."""
    problems = list(map((words or wording()).error, error.problems))
    return problems[0] | ({"problems": problems} if len(problems) > 1 else {})


def result_fields(result: RunResult) -> dict[str, Any]:
    """A run's result as JSON, without the optional keys that are empty."""
    fields: dict[str, Any] = msgspec.to_builtins(result)
    return {name: value for name, value in fields.items() if value or name not in _ABSENT_IF_EMPTY}
