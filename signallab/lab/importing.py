"""`Lab`'s import of other programs' files."""

from collections.abc import Sequence
from pathlib import Path

from signallab.importing import Imported, ImportOptions, Kind
from signallab.lab.core import LabCore, listed
from signallab.preparing.sources import checked


class ImportMethods(LabCore):
    """Makes documents from OpenAPI, HAR, curl lines, Postman, WireMock and access logs."""

    def import_document(
        self,
        source: str | Path,
        *,
        kind: Kind | None = None,
        base_url: str | None = None,
        writes: bool = False,
        hosts: Sequence[str] = (),
        assets: bool = False,
        env: str | Path = "",
        users: int | None = None,
        seconds: float | None = None,
        speed: float | None = None,
    ) -> Imported:
        """`source` is a path, a URL or the text. Its `document` goes to run or start_emulator."""
        from signallab.importing.formats import Fetching, import_source, is_url

        options = checked(
            ImportOptions,
            kind=kind,
            base_url=base_url,
            writes=writes,
            hosts=list(listed(hosts)),
            assets=assets,
            env=str(env),
            users=users,
            seconds=seconds,
            speed=speed,
        )
        if is_url(source):
            fetching = Fetching(str(source))
            return fetching.imported(self._client.call(fetching.command), options)
        return import_source(source, options)
