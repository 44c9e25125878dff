"""Tells what kind of source a file or a text is, and has it imported."""

import os
import re
from itertools import islice
from pathlib import Path
from typing import Any

import webencodings
from msgspec.structs import replace

from signallab.documents.files import (
    YAML_ENDINGS,
    parse_json,
    parse_yaml,
    read_bytes,
    undecodable_line,
)
from signallab.documents.logs.reading import is_log, is_log_file
from signallab.errors import LabError, located
from signallab.importing import Imported, ImportOptions, Kind, curl, openapi_documents, postman
from signallab.importing.access_log import import_log_file, import_log_text
from signallab.importing.curl_draft import CurlDraft
from signallab.importing.har import entries_of, har_emulator
from signallab.importing.har_journey import HarDraft, har_journey
from signallab.importing.journey import JourneyDraft, check_journey
from signallab.importing.loose import Json, Notes, obj, text
from signallab.importing.openapi import operations_of
from signallab.importing.postman_variables import PostmanDraft
from signallab.importing.recorded import check_routes
from signallab.importing.references import References
from signallab.importing.wiremock import (
    mappings_despite,
    mappings_in,
    read_mappings,
    wiremock_emulator,
)
from signallab.network.addresses import parse_url, with_scheme
from signallab.problems import problem
from signallab.protocols.http.commands import MAX_DOWNLOAD, HttpResponse
from signallab.protocols.http.send import HttpOptions
from signallab.runtime.confinement import check_path

MAX_SOURCE_BYTES = 128 * 2**20
MAX_MAPPING_FILES = 10_000

_KINDS: dict[str, tuple[Kind, ...]] = {"curl": ("journey",), "wiremock": ("emulator",)}

_TIMEOUT_MS = 60_000


def import_source(source: str | Path, options: ImportOptions) -> Imported:
    """A path, or else the text itself: a curl line, JSON or YAML."""
    is_text = isinstance(source, str) and (
        curl.START.match(source) or "\n" in source or source.startswith("{")
    )
    return import_text(str(source), options) if is_text else import_file(source, options)


def import_text(content: str, options: ImportOptions) -> Imported:
    """A curl line, JSON, YAML or the lines of an access log."""
    return _import_content(content, "text", None, options)


def import_file(named: str | Path, options: ImportOptions) -> Imported:
    """A file in any of the formats, or a folder of WireMock's."""
    check_path(named)
    path = Path(os.path.expanduser(named))  # noqa: PTH111  (Path's own raises on an unknown user.)
    if os.path.isdir(path):  # noqa: PTH112  (Path's own raises on a long name.)
        return _import(_mapping_files(path), str(named), path, options)
    if is_log_file(path):
        return import_log_file(path, _with_base(options))
    content = _decoded(read_bytes(path, MAX_SOURCE_BYTES), str(named))
    return _import_content(content, str(named), path, options)


def import_fetched(content: bytes, url: str, options: ImportOptions) -> Imported:
    """Import the content that was fetched from a URL."""
    return _import_content(_decoded(content, url), url, None, options)


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(re.fullmatch(r"(?i)https?://\S+", source))


def _decoded(content: bytes, name: str) -> str:
    """UTF-8, unless a byte-order mark says UTF-16."""
    try:
        return str(webencodings.decode(content, "utf-8", errors="strict")[0])
    except UnicodeDecodeError as error:
        raise LabError("file.encoding", path=name, line=undecodable_line(error)) from None


def format_of(value: Any) -> str | None:
    """The name of a parsed source's format, or None if it is none that can be imported."""
    if isinstance(value, str):
        return "curl" if curl.START.match(value) else None
    found = obj(value)
    if text(found.get("openapi") or found.get("swagger"))[:1] in ("2", "3"):
        return "openapi"
    if "entries" in obj(found.get("log")):
        return "har"
    if "item" in obj(found.get("collection", found)):
        return "postman"
    return "wiremock" if isinstance(value, _MappingFiles) or mappings_in(value) else None


class _MappingFiles(dict[str, Any]):
    """The content of each file in a folder of mappings, by its name."""


def _mapping_files(folder: Path) -> _MappingFiles:
    inner = folder / "mappings" if (folder / "mappings").is_dir() else folder
    paths = list(islice(inner.rglob("*.json"), MAX_MAPPING_FILES + 1))
    if len(paths) > MAX_MAPPING_FILES:
        raise LabError("import.unknown_format", path=str(folder))
    named = {str(path.relative_to(inner)): path for path in sorted(paths)}
    return _MappingFiles({name: read_mappings(path) for name, path in named.items()})


def _parsed(content: str, name: str) -> Any:
    if curl.START.match(content):
        return content
    looks_json = content.lstrip()[:1] in ("{", "[", "/") or name.lower().endswith((".json", ".har"))
    is_json = looks_json and not name.lower().endswith(YAML_ENDINGS)
    try:
        return parse_json(content, name) if is_json else parse_yaml(content, name)
    except LabError as error:
        return mappings_despite(error, content.encode(errors="replace"))


def _import_content(content: str, name: str, path: Path | None, options: ImportOptions) -> Imported:
    if is_log(content):
        return import_log_text(content, name, _with_base(options))
    return _import(_parsed(content, name), name, path, options)


def _with_base(options: ImportOptions) -> ImportOptions:
    if not options.base_url:
        return options
    with located(field="base_url"):
        base_url = with_scheme(options.base_url.strip()).rstrip("/")
        parse_url(base_url, "http", "https")
    return replace(options, base_url=base_url)


def _import(value: Any, name: str, path: Path | None, options: ImportOptions) -> Imported:
    form = format_of(value)
    if not form:
        raise LabError("import.unknown_format", path=name)
    kinds = _KINDS.get(form, ("journey", "emulator"))
    kind = options.kind or kinds[0]
    if kind not in kinds:
        raise LabError("import.not_as", format=form, kind=kinds[0])
    options, notes = _with_base(options), Notes()
    for option, given in (("speed", options.speed), ("env", options.env and form != "postman")):
        if given:
            notes.place = name
            notes.left_out(option)
    secrets: list[str] = []
    replaced: list[str] = []
    if kind == "emulator":
        document, replaced = _emulator(form, value, name, path, options, notes)
        content = document["routes"]
    else:
        document, draft = _journey(form, value, name, path, options, notes)
        content, secrets = document["nodes"][0]["steps"], draft.secrets.names
    if not content:
        raise LabError([problem("import.nothing", path=name), *notes.warnings])
    _check(document, kind, name)
    return Imported(
        format=form,
        kind=kind,
        document=document,
        secrets=secrets,
        replaced=replaced,
        warnings=notes.warnings,
    )


def _journey(
    form: str, value: Any, name: str, path: Path | None, options: ImportOptions, notes: Notes
) -> tuple[Json, JourneyDraft]:
    draft: JourneyDraft
    if form == "curl":
        draft = CurlDraft(options, notes)
        return curl.curl_journey(value, draft), draft
    if form == "har":
        draft = HarDraft(options, notes)
        return har_journey(entries_of(value, options.hosts, notes), draft), draft
    if form == "postman":
        draft = PostmanDraft(options, notes)
        return postman.postman_journey(value.get("collection", value), draft), draft
    draft = openapi_documents.OpenApiDraft(options, notes)
    references = References(value, path, notes)
    operations = operations_of(value, references, notes, name if is_url(name) else "")
    return openapi_documents.openapi_journey(_title(value), operations, references, draft), draft


def _emulator(
    form: str, value: Any, name: str, path: Path | None, options: ImportOptions, notes: Notes
) -> tuple[Json, list[str]]:
    """The document, and the names of the credentials that made-up values stand in for."""
    if form == "har":
        return har_emulator(entries_of(value, options.hosts, notes), notes)
    if form == "postman":
        draft = PostmanDraft(options, notes)
        return postman.postman_emulator(value.get("collection", value), draft)
    if form == "wiremock":
        files = value if isinstance(value, _MappingFiles) else {path.name if path else "": value}
        # WireMock keeps bodies in `__files`, beside the folder of mappings.
        around = [path.absolute(), *path.absolute().parents[:3]] if path else []
        bodies = next((each / "__files" for each in around if (each / "__files").is_dir()), None)
        return wiremock_emulator(files, bodies, notes), []
    references = References(value, path, notes)
    operations = operations_of(value, references, notes, name if is_url(name) else "")
    return openapi_documents.openapi_emulator(_title(value), operations, references, notes), []


def _title(description: Json) -> str:
    return text(obj(description.get("info")).get("title")).strip() or "OpenAPI"


def _check(document: Json, kind: Kind, name: str) -> None:
    """Raise unless the imported document validates, assuming that its secrets are set."""
    try:
        (check_journey if kind == "journey" else check_routes)(document)
    except LabError as error:
        raise LabError([problem("import.invalid", path=name), *error.problems]) from None


class Fetching:
    """Imports a document by its URL. The engine fetches it, so the fence applies.

    Documents that it refers to are not fetched.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._sending = HttpOptions.of(
            {"url": url, "timeout_ms": _TIMEOUT_MS, "expect_status": 200}
        )
        #: What to ask of the engine.
        self.command = self._sending.command()
        self.command.download = True

    def imported(self, reply: HttpResponse, options: ImportOptions) -> Imported:
        if failure := self._sending.failure(reply):
            raise LabError(failure)
        if reply.truncated:
            raise LabError("file.too_large", path=self._url, max_mib=MAX_DOWNLOAD >> 20)
        return import_fetched(reply.content(), self._url, options)
