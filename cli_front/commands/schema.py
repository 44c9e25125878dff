"""`signallab schema`: the JSON Schema of experiment and emulator files, for editors."""

from typing import Annotated, Literal

from typer import Argument

from cli_front.output import Output
from signallab.documents.json_schema import Schema, Schemas
from signallab.documents.reading import read
from signallab.experiments.emulators import Emulator
from signallab.experiments.experiment import Experiment
from signallab.library.libraries import EmulatorEntry

FileKind = Literal["experiment", "emulator"]


def schema(
    *,
    kind: Annotated[
        str | None,
        Argument(metavar="[KIND]", help="experiment or emulator. [default: a schema for both]"),
    ] = None,
    out: Output,
) -> None:
    """Print the JSON Schema of experiments and emulators, for editors of JSON or YAML."""
    chosen = None if kind is None else read(kind, FileKind)[0]
    out.data(file_schema(chosen), indent=None if out.json else 2)


def file_schema(kind: FileKind | None) -> Schema:
    """The whole schema for this kind of file, or for a file of either kind."""
    schemas = Schemas()
    if kind == "experiment":
        root = _experiment_file(schemas)
    elif kind == "emulator":
        root = _emulator_file(schemas)
    else:
        # What is no object meets any `required`, so a list of emulators is covered too.
        is_emulator = {"anyOf": [{"required": [key]} for key in ("protocol", "bind", "emulators")]}
        root = {
            "if": is_emulator,
            "then": _emulator_file(schemas),
            "else": _experiment_file(schemas),
        }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": f"signallab {kind or 'experiment or emulator'}",
        **root,
        "definitions": schemas.definitions,
    }


def _experiment_file(schemas: Schemas) -> Schema:
    # The type gives these two defaults only so that validation can go on without them.
    return schemas.of(Experiment) | {"required": ["name", "nodes"]}


def _emulator_file(schemas: Schemas) -> Schema:
    """One emulator, a list of them, or a library."""
    library = {
        "properties": {"version": {"const": 1}, "emulators": schemas.of(list[EmulatorEntry])},
        "additionalProperties": False,
    }
    return {
        "if": {"type": "array"},
        "then": schemas.of(list[Emulator]),
        "else": {
            "if": {"type": "object", "required": ["emulators"]},
            "then": library,
            "else": schemas.of(Emulator),
        },
    }
