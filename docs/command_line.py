"""The reference's part on the command line, from the commands' own declarations."""

import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import typer

from cli_front.declaring import declare
from cli_front.main import COMMANDS
from docs.tables import code, table, text

Row = tuple[str, str]


def commands() -> Iterator[tuple[str, Any]]:
    """Each command and subcommand, by the words that call it."""
    for name, (place, summary) in COMMANDS.items():
        module, function = place.split(".")
        body = getattr(import_module(f"cli_front.commands.{module}"), function)
        command = declare(name, body, summary)
        if hasattr(command, "commands"):
            yield from ((f"{name} {each.name}", each) for each in command.commands.values())
        else:
            yield name, command


def with_sorted_choices(usage: str) -> str:
    """Their order depends on what was imported first, as `typing` caches equal `Literal`s."""
    return re.sub(r"(?<=<)[^>]+", lambda found: "|".join(sorted(found[0].split("|"))), usage)


def command_line() -> Iterator[str]:
    """An option that several commands share is described at the first, and named at the others."""
    yield "## Commands\n"
    first_at: dict[Row, str] = {}
    for name, command in commands():
        yield f"### `signallab {name}`\n\n{text(command.help)}\n"
        own: list[Row] = []
        shared: dict[str, list[str]] = {}
        for parameter in command.params:
            if parameter.hidden:
                continue
            usage, said = parameter.get_help_record(typer.Context(command))
            usage = usage.removesuffix(" <str>").removesuffix(" <list[str]>")
            row = code(with_sorted_choices(usage)), text(said)
            if parameter.param_type_name == "option" and first_at.setdefault(row, name) != name:
                shared.setdefault(first_at[row], []).append(code(parameter.opts[-1]))
            else:
                own.append(row)
        yield from table(("Argument", ""), own)
        for other, flags in shared.items():
            link = f"[`{other}`](#signallab-{other.replace(' ', '-')})"
            yield f"As for {link}: {', '.join(flags)}.\n"
