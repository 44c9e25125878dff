"""`Lab`'s emulators."""

from pathlib import Path
from typing import Literal

from signallab.commands.emulators import EmulatorDown, EmulatorExchanges
from signallab.lab.core import Document, LabCore, RunningService
from signallab.libraries import emulator_library
from signallab.results.services import Exchanges
from signallab.sources import emulator_start, emulator_url


class EmulatorMethods(LabCore):
    """Starts emulators."""

    def start_emulator(
        self,
        emulator: Document | str,
        *,
        bind: str | None = None,
        params: Document | None = None,
        seed: int | None = None,
        library: str | Path | None = None,
    ) -> "RunningEmulator":
        """Start a document, or a library entry by id or name. Its port is open on return."""
        found = (
            emulator_library(library, self._data_dir).find(emulator)
            if isinstance(emulator, str)
            else emulator
        )
        start = emulator_start(found, bind, params=params, seed=seed)
        return RunningEmulator(self, self._client.call(start))


class RunningEmulator(RunningService):
    """An emulator that `Lab.start_emulator` started."""

    @property
    def url(self) -> str:
        """Where a client on the engine's machine reaches it, such as `http://127.0.0.1:8080`."""
        return emulator_url(self.job)

    def exchanges(self, *, after: int = 0, limit: int = 500) -> Exchanges:
        """Its counts, and its kept exchanges after the one numbered `after`."""
        return self._lab._ask(EmulatorExchanges, jobId=self.job.id, after=after, limit=limit)

    def set_down(
        self, down: bool, *, fault: Literal["unavailable", "reset", "timeout"] = "unavailable"
    ) -> None:
        self._lab._ask(EmulatorDown, jobId=self.job.id, down=down, fault=fault)
