"""`Lab`'s emulators."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from signallab.commands.emulators import (
    EmulatorDown,
    EmulatorExchanges,
    EmulatorReadState,
    EmulatorResetState,
)
from signallab.lab.core import Document, LabCore, RunningService
from signallab.lab.warning import warn
from signallab.library.libraries import emulator_library
from signallab.preparing.emulating import (
    FoundEmulator,
    all_exchanges,
    emulator_in,
    emulator_start,
    emulator_update,
    emulator_url,
    running_emulator,
)
from signallab.preparing.recording import fetch
from signallab.preparing.sources import names_a_file
from signallab.problems import Problem
from signallab.results.services import EmulatorState, Exchanges
from signallab.traffic.exchange_filters import matching


class EmulatorMethods(LabCore):
    """Starts emulators."""

    def start_emulator(
        self,
        emulator: Document | str | Path,
        *,
        bind: str | None = None,
        params: Document | None = None,
        seed: int | None = None,
        library: str | Path | None = None,
    ) -> "RunningEmulator":
        """Start a document, a file, or a library entry by id or name. On return it listens."""
        found = _find(emulator, library, self._data_dir)
        start, warnings = emulator_start(found.emulator, bind, params=params, seed=seed)
        warnings = warn(found.warnings + warnings)
        return RunningEmulator(self, self._client.call(start), warnings, bind)

    def emulator(self, name: str | int) -> "RunningEmulator":
        """One that already runs, by its name or job id. Leaving its `with` does not stop it."""
        return RunningEmulator(self, running_emulator(self.jobs(), name), _is_shared=True)


def _find(emulator: Document | str | Path, library: Any, data_dir: Any) -> FoundEmulator:
    if not isinstance(emulator, str | Path):
        return FoundEmulator(emulator, [])
    if isinstance(emulator, Path) or (not library and names_a_file(emulator)):
        return emulator_in(emulator)
    found = emulator_library(library, data_dir)
    # Asking for a bundled emulator is nothing to warn a program of.
    warnings = [each for each in found.warnings if each.code != "library.starter"]
    return FoundEmulator(found.find(emulator), warnings)


@dataclass(frozen=True)
class RunningEmulator(RunningService):
    """An emulator that `Lab.start_emulator` started, or that `Lab.emulator` found."""

    #: What its document had that has no effect. Each was also issued as a LabWarning.
    warnings: list[Problem] = field(default_factory=list)
    _bind: str | None = field(default=None, repr=False)
    _is_shared: bool = field(default=False, repr=False)

    def __exit__(self, *_: object) -> None:
        if not self._is_shared:
            self.stop()

    @property
    def url(self) -> str:
        """Where a client on the engine's machine reaches it, such as `http://127.0.0.1:8080`."""
        return emulator_url(self.job)

    @property
    def ca(self) -> str | None:
        """With `tls: true`, the PEM of the authority that signed its certificate."""
        return self.job.params.get("ca")

    def ssl_context(self) -> ssl.SSLContext:
        """A client's context that trusts `ca`, as for httpx's `verify`."""
        return ssl.create_default_context(cadata=self.ca)

    def exchanges(
        self, *, after: int = 0, limit: int = 500, where: Document | None = None
    ) -> Exchanges:
        """Its counts, and its kept exchanges after the one numbered `after`, also once it ended.

        `where` keeps those whose fields fit, as in `{"method": "POST", "status": {"ge": 500}}`.
        """
        first = self._lab._ask(EmulatorExchanges, jobId=self.job.id, after=after, limit=limit)
        if not where:
            return first
        searched = self._lab._client.wait_for(lambda client: all_exchanges(first, client))
        found = matching(searched, where)
        return replace(first, exchanges=found[:limit], more=len(found) > limit)

    def update(
        self, emulator: Document | str | Path, *, params: Document | None = None
    ) -> list[Problem]:
        """Swap in another document, and return its warnings. If it is refused, the old one serves.

        The port, the connections, the state and the exchanges stay.
        """
        found = _find(emulator, None, self._lab._data_dir)
        update, warnings = emulator_update(self.job.id, found.emulator, self._bind, params)
        return warn(found.warnings + warnings + self._lab._client.call(update))

    def state(self, *, limit: int = 100) -> EmulatorState:
        """What `set` wrote, and the newest `limit` items of each resource."""
        return self._lab._ask(EmulatorReadState, jobId=self.job.id, limit=limit)

    def reset_state(self, values: Document | None = None) -> None:
        """Go back to the document's state and items, and then write `values`."""
        self._lab._ask(EmulatorResetState, jobId=self.job.id, values=values)

    def recording(self) -> dict[str, Any]:
        """A document that replays what its `proxy` has passed on, with made-up credentials."""
        document, _, warnings = self._lab._client.wait_for(
            lambda client: fetch(client, self.job.id)
        )
        warn(warnings)
        return document

    def set_down(
        self, down: bool, *, fault: Literal["unavailable", "reset", "timeout"] = "unavailable"
    ) -> None:
        """Take it down until it is brought up again."""
        self._lab._ask(EmulatorDown, jobId=self.job.id, down=down, fault=fault)
