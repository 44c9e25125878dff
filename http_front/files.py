"""The one way in which a client names a file: a report, inside the data folder."""

from contextlib import suppress
from pathlib import Path

from http_front.access import Refusal
from signallab.documents.files import read_bytes
from signallab.errors import LabError
from signallab.results.reports import MAX_REPORT_BYTES
from signallab.text import cut


def report_bytes(data_dir: str, asked: str, token: str | None) -> bytes:
    """`asked` is absolute, or starts at the data folder. Every refusal looks the same."""
    with suppress(OSError, ValueError, RuntimeError, LabError):
        folder = Path(data_dir).resolve()
        path = (folder / asked).resolve()
        if path.is_relative_to(folder / "runs") and path.suffix == ".json" and path.is_file():
            data = read_bytes(path, MAX_REPORT_BYTES)
            if not token or token.encode() not in data:
                return data
    raise Refusal(404, LabError("file.not_found", path=cut(asked)))
