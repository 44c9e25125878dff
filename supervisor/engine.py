"""The supervisor's state, and how a command finds its handler."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from signallab.command_types import Command
from signallab.errors import LabError
from signallab.results.events import Event
from signallab.runtime.tasks import Tasks
from signallab.settings import EngineOptions
from signallab.wire.link import Emit
from supervisor.forks import Forks
from supervisor.jobs import RunningJob
from supervisor.masked_calls import MaskedCall
from supervisor.masking import Masker
from supervisor.reports import ReportStore
from supervisor.runs import RunBook
from supervisor.secrets import SecretStore
from supervisor.table import JobTable, Transmit

_LAST_ANSWERS_POLL_S = 0.005

C = TypeVar("C", bound=Command[Any])


@dataclass
class CommandCall:
    """One command being answered. `caller` is the job that sent it, or None for the front."""

    engine: "Engine"
    emit: Emit
    caller: RunningJob[Any] | None


Handler = Callable[[C, CommandCall], Awaitable[Any]]
_handlers: dict[type, Handler[Any]] = {}


def handles(kind: type[C]) -> Callable[[Handler[C]], Handler[C]]:
    """Register the handler of a command, or of every command of one kind."""

    def register(handler: Handler[C]) -> Handler[C]:
        _handlers[kind] = handler
        return handler

    return register


class Engine:
    """All that a supervisor holds: its jobs, runs, reports and secrets."""

    def __init__(
        self, folder: str, options: EngineOptions, forks: Forks, transmit: Transmit
    ) -> None:
        self.options = options
        self.tasks = Tasks()
        self.masker = Masker()
        self.secrets = SecretStore(options, self.masker)
        self.reports = ReportStore(Path(options.data_dir) / "runs", options.keep_runs)
        self.jobs = JobTable(folder, options, forks, transmit, self._answer_worker, self.publish)
        self.runs = RunBook(self.jobs, self.reports, self.masker, self.publish)
        self.sender: RunningJob[None] | None = None
        self.watchers: list[Emit] = []
        self._front_calls: set[MaskedCall] = set()

    def publish(self, event: Event) -> None:
        """Send an event to everyone who watches the whole engine."""
        for emit in self.watchers:
            emit(event)

    async def answer_front(self, command: Command[Any], emit: Emit) -> Any:
        """Everything that leaves the engine for a front passes here, and is masked."""
        masked = MaskedCall(self.masker, emit)
        self._front_calls.add(masked)
        try:
            return await masked.pass_on(
                lambda emit: self.answer(command, CommandCall(self, emit, None))
            )
        finally:
            self._front_calls.remove(masked)

    async def finish_answers(self) -> None:
        """Wait for the calls whose work is over. For the engine's last moments."""
        await asyncio.sleep(0)  # A call that waited for a run is only now waking up.
        while any(masked.is_answering for masked in self._front_calls):
            await asyncio.sleep(_LAST_ANSWERS_POLL_S)

    async def answer(self, command: Command[Any], call: CommandCall) -> Any:
        """Run the handler of the command's class, or else of its nearest base class."""
        for kind in type(command).__mro__:
            if kind in _handlers:
                return await _handlers[kind](command, call)
        raise LabError("command.unknown", name=command.command_name())

    async def _answer_worker(self, job_id: int, command: Command[Any], emit: Emit) -> Any:
        return await self.answer(command, CommandCall(self, emit, self.jobs.running[job_id]))
