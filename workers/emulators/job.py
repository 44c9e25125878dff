"""An emulator's worker."""

import asyncio
import secrets
from importlib import import_module
from types import ModuleType

from signallab.commands.emulators import (
    EmulatorDown,
    EmulatorExchanges,
    EmulatorRead,
    EmulatorReadState,
    EmulatorRecording,
    EmulatorResetState,
    EmulatorStart,
    EmulatorTotals,
    EmulatorUpdate,
    EmulatorWatch,
)
from signallab.documents.fields import rendered
from signallab.documents.messages import MAX_SEED
from signallab.experiments.validation import check_emulator
from signallab.problems import Problem
from signallab.results.services import EmulatorRecord
from signallab.runtime.tasks import is_set_within
from signallab.templating import Scope
from signallab.wire.link import Emit
from workers.emulators.context import EmulatorContext
from workers.emulators.service import EmulatorService
from workers.runtime import JobContext

TOTALS_EVERY_S = 2


async def work(task: EmulatorStart, job: JobContext) -> None:
    """Serve an emulator and answer queries about it until the job is stopped."""
    seed = secrets.randbelow(MAX_SEED + 1) if task.seed is None else task.seed
    service = _service(task, EmulatorContext(task.params, seed, task.source), job)
    await service.start()
    updating = asyncio.Lock()

    async def update(command: EmulatorUpdate, _: Emit) -> list[Problem]:
        async with updating:
            params = {**service.context.params, **command.params}
            await asyncio.to_thread(check_emulator, command.emulator, params)
            document = await asyncio.to_thread(rendered, command.emulator, Scope(params))
            return await service.update(document, params)

    async def read(_: EmulatorRead, __: Emit) -> EmulatorRecord:
        return service.record()

    job.answer(EmulatorRead, read)
    job.answer(EmulatorUpdate, update)
    job.answer(EmulatorReadState, service.read_state)
    job.answer(EmulatorResetState, service.reset_state)
    job.answer(EmulatorRecording, service.recording)
    job.answer(EmulatorExchanges, service.exchanges)
    job.answer(EmulatorDown, service.set_down)
    job.answer(EmulatorWatch, service.watches.watch)
    job.emit(EmulatorTotals(service.record()))
    secured = {"tls": True, "ca": service.ca} if getattr(task.emulator, "tls", None) else {}
    local = str(service.local)
    job.ready(name=service.name, protocol=service.protocol, local=local, seed=seed, **secured)
    while not await is_set_within(job.stopping, TOTALS_EVERY_S):
        job.emit(EmulatorTotals(service.record()))
    service.close()
    job.leave(service.last_exchanges())
    job.emit(EmulatorTotals(service.record()))


def _service(task: EmulatorStart, context: EmulatorContext, job: JobContext) -> EmulatorService:
    document = rendered(task.emulator, Scope(task.params))
    service: EmulatorService = _module_of(document.protocol).SERVICE(document, context, job)
    return service


def _module_of(protocol: str) -> ModuleType:
    """A protocol's emulator is `workers/protocols/<name>/emulator.py`, or `service.py` in a folder
    of that name. It is imported only now, since some protocols' libraries are slow to load."""
    module = import_module(f"workers.protocols.{protocol}.emulator")
    return import_module(".service", module.__name__) if hasattr(module, "__path__") else module
