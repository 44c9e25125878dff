"""From what a person names or types to what the engine is asked, for scripts and the terminal."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from signallab.addresses import url_of
from signallab.bundle import template, template_names
from signallab.commands.base import Command, Job
from signallab.commands.emulators import EmulatorStart
from signallab.documents.files import YAML_ENDINGS, read_document
from signallab.documents.reading import read
from signallab.errors import LabError
from signallab.libraries import EmulatorEntry
from signallab.text import cut, nearest

C = TypeVar("C", bound=Command[Any])


def names_a_file(name: str) -> bool:
    """Whether this is a path rather than the name of something bundled or in a library."""
    # Unlike Path's, these never raise, whatever the name.
    is_file = os.path.exists(name) and not os.path.isdir(name)  # noqa: PTH110, PTH112
    has_ending = name.lower().endswith((".json", ".har", *YAML_ENDINGS))
    return is_file or has_ending or name.startswith(("/", "./", "../", "~/"))


def experiment_document(source: Mapping[str, Any] | str | Path) -> Any:
    """A document as it is, a file's content, or else the bundled template of that name."""
    if isinstance(source, Mapping):
        return dict(source)
    if isinstance(source, Path) or names_a_file(source) or "/" in source:
        return read_document(source)
    known = template_names()
    if source not in known:
        raise LabError("cli.source_unknown", name=cut(source), **nearest(source, known))
    return template(source)


def checked(kind: type[C], /, **arguments: Any) -> C:
    """Build a command from loose values. A wrong one is refused by name; None is the default."""
    command: C = read(arguments, kind, strict=True)[0]
    return command


def emulator_start(
    emulator: Mapping[str, Any] | EmulatorEntry, bind: str | None, **arguments: Any
) -> EmulatorStart:
    """The start of a document or a library's entry, at `bind` if that is given."""
    if isinstance(emulator, EmulatorEntry):
        document, arguments["source"] = msgspec.to_builtins(emulator.emulator), emulator.id
    else:
        document = dict(emulator)
    return checked(EmulatorStart, emulator=document | ({"bind": bind} if bind else {}), **arguments)


def emulator_url(job: Job) -> str:
    return url_of(job.params["protocol"], job.params["local"])
