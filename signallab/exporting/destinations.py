"""Where a report or an export may go: over an earlier one, but not over what people wrote."""

import os
from contextlib import suppress
from pathlib import Path

from signallab.documents.attaching import named_files
from signallab.documents.files import MAX_BYTES, YAML_ENDINGS, parse_json, parse_yaml
from signallab.errors import LabError
from signallab.experiments.experiment import Experiment
from signallab.exporting.spreadsheet import COLUMNS, GATE_COLUMNS, REQUEST_COLUMNS
from signallab.results.runs import NamedReports
from signallab.runtime.outputs import check_output, write_output

#: A key each of an experiment, an emulator, the two libraries, and the files that `import` reads.
_DOCUMENT_KEYS = {"nodes", "protocol", "signals", "emulators", "log", "paths", "item", "mappings"}


def write_export(
    path: str | Path, data: bytes, runs: NamedReports = (), *, replace: bool = True
) -> Path:
    """Write a report or an export of these runs, and give its whole path."""
    check_export(path, runs, replace=replace)
    return write_output(path, data, replace=replace)


def check_export(path: str | Path, runs: NamedReports = (), *, replace: bool = True) -> None:
    """Refuse a path that cannot be written, that the runs read, or that holds a document."""
    check_output(path, replace=replace)
    whole = Path(path).expanduser()
    if not whole.is_file():
        return
    names = (name for _, run in runs for name in named_files(run.document, Experiment))
    if any(_may_be(whole, name) for name in names):
        raise LabError("file.is_input", path=str(path))
    if _holds_document(whole.resolve()):
        raise LabError("cli.would_overwrite", path=str(path))


def _may_be(file: Path, name: str) -> bool:
    """A report has a file's path as its document wrote it, but not that document's folder."""
    named = Path(os.path.normpath(os.path.expanduser(name)))  # noqa: PTH111 - it never raises
    with suppress(OSError, ValueError):
        if file.samefile(named):
            return True
    parts = tuple(part for part in named.parts if part != "..")
    return any(each.parts[-len(parts) :] == parts for each in (file.absolute(), file.resolve()))


def _holds_document(file: Path) -> bool:
    """Whether it is an experiment, an emulator, a library or a table of data."""
    ending = file.suffix.lower()
    with suppress(OSError, LabError), file.open("rb") as opened:
        content = opened.read(MAX_BYTES)
        if ending == ".csv":
            header, _, rows = content.partition(b"\n")
            ours = (
                ",".join(each[:5]).encode() for each in (COLUMNS, GATE_COLUMNS, REQUEST_COLUMNS)
            )
            return bool(rows.strip()) and not any(each in header for each in ours)
        value = (parse_yaml if ending in YAML_ENDINGS else parse_json)(content, str(file))
        if isinstance(value, dict) and "outcome" not in value:  # A report has nodes as well.
            return bool(value.keys() & _DOCUMENT_KEYS)
    return False
