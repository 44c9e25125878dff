"""Imports a document by its URL. The engine fetches it, so the fence applies."""

from signallab.errors import LabError
from signallab.importing import Imported, ImportOptions
from signallab.importing.formats import import_fetched
from signallab.protocols.http.commands import MAX_DOWNLOAD, HttpResponse
from signallab.protocols.http.send import HttpOptions

_TIMEOUT_MS = 60_000


class Fetching:
    """Only this one document is fetched, and none that it refers to."""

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
