"""The one way in which a client names a file: a report or an export, inside the data folder."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import msgspec
from starlette.responses import Response

from http_front.access import Refusal
from http_front.calls import JSON
from signallab.documents.files import read_bytes
from signallab.errors import LabError
from signallab.masking import without_credentials
from signallab.results.runs import MAX_REPORT_BYTES, read_report
from signallab.text import cut


def stored_file(data_dir: str, asked: str, token: str | None) -> Response:
    """Serve a report or an export by its path. Every refusal is the same 404."""
    with suppress(OSError, ValueError, RuntimeError, LabError):
        folder = Path(data_dir).resolve()
        path = (folder / asked).resolve()
        is_report = path.is_relative_to(folder / "runs") and path.suffix == ".json"
        if (is_report or path.parent == folder / "exports") and path.is_file():
            data = read_bytes(path, MAX_REPORT_BYTES)
            if is_report and not (report := read_report(path)).credentials_masked:
                data = msgspec.json.encode(without_credentials(report))
            if not token or token.encode() not in data:
                return _response(data, None if is_report else path.name)
    raise Refusal(404, LabError("file.not_found", path=cut(asked)))


def _response(data: bytes, export: str | None) -> Response:
    """An export may be HTML, which a browser must save and never show as a page of this host."""
    headers = {"X-Content-Type-Options": "nosniff"}
    if export is None:
        return Response(data, headers=headers, media_type=JSON)
    headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(export)}"
    return Response(data, headers=headers, media_type="application/octet-stream")
