"""An access log becomes a load that replays it."""

import io
from collections.abc import Iterator
from pathlib import Path

from msgspec import convert, to_builtins

from signallab.credentials import find_credentials
from signallab.credentials.finding import replaced
from signallab.documents.files import MAX_BYTES, document_text
from signallab.documents.logs.declared import DEFAULT_MAX_GAP_S, LogFile
from signallab.documents.logs.reading import READING_METHODS, AccessLog, read_log
from signallab.errors import LabError
from signallab.experiments.validation import validate
from signallab.importing import Imported, ImportOptions
from signallab.importing.journey import DEFAULT_BASE
from signallab.importing.loose import Json
from signallab.problems import Problem, problem


def import_log_file(path: Path, options: ImportOptions) -> Imported:
    """Import a log file. The document only names it, and so holds none of its credentials."""
    _check_options(options)
    log = read_log(path, options.writes, DEFAULT_MAX_GAP_S)
    return _imported(log, path.name, str(path.absolute()), options)


def import_log_text(content: str, name: str, options: ImportOptions) -> Imported:
    """Import a log's text. The document holds the requests, with made-up credentials."""
    _check_options(options)
    places: dict[str, None] = {}

    def without_credentials(target: str) -> str:
        finds = find_credentials(target)
        places.update((each.place.name, None) for each in finds)
        return replaced(target, finds, lambda *_: "example")

    lines = io.StringIO(content, newline=None)
    log = AccessLog(lines, name, options.writes, DEFAULT_MAX_GAP_S, without_credentials)
    imported = _imported(log, name, {"name": name} | log.fields, options)
    if len(document_text(imported.document)) > MAX_BYTES:
        raise LabError("replay.needs_file", max_mib=MAX_BYTES >> 20)
    imported.replaced = list(places)
    return imported


def _check_options(options: ImportOptions) -> None:
    if options.kind == "emulator":
        raise LabError("import.not_as", format="log", kind="journey")
    if options.users:
        raise LabError("replay.fixed", field="users")


def _imported(log: AccessLog, name: str, file: str | Json, options: ImportOptions) -> Imported:
    def document(file: str | Json) -> Json:
        profile = {"shape": "replay", "file": file, "speed": options.speed or 1}
        profile |= {"writes": True} if options.writes else {}
        profile |= {"duration_ms": round(options.seconds * 1000)} if options.seconds else {}
        node = {"id": "replay", "type": "http", "request": {"url": "{{base}}"}}
        return {
            "name": name[:200],
            "params": [{"name": "base", "value": options.base_url or DEFAULT_BASE}],
            "nodes": [node | {"load": {"profile": profile, "concurrency": "auto"}}],
        }

    attached = {"name": name} | log.fields
    validate(document(attached))
    warnings = list(_warnings(log, convert(attached, LogFile)))
    written = to_builtins(document(file))
    return Imported(format="log", kind="journey", document=written, warnings=warnings)


def _warnings(log: AccessLog, file: LogFile) -> Iterator[Problem]:
    yield from file.warnings()
    for code, left_out in (
        ("replay.unrepeatable", log.unrepeatable),
        ("replay.writes_left_out", log.writes),
    ):
        if left_out.count:
            yield problem(code, size=left_out.count, lines=left_out.lines)
    if any(kind.method not in READING_METHODS for kind in file.kinds):
        yield problem("replay.no_bodies")
    if gaps := log.moments.gaps:
        seconds = round(log.moments.saved_s)
        yield problem("replay.gaps_shortened", size=gaps, max=DEFAULT_MAX_GAP_S, seconds=seconds)
