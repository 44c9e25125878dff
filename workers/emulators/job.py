"""An emulator's worker."""

import secrets

from signallab.commands.emulators import (
    EmulatorDown,
    EmulatorExchanges,
    EmulatorStart,
    EmulatorTotals,
    EmulatorWatch,
)
from signallab.documents import emulators
from signallab.documents.fields import rendered
from signallab.documents.messages import MAX_SEED
from signallab.tasks import is_set_within
from signallab.templating import Scope
from workers.emulators.datagrams import OscService, UdpService
from workers.emulators.http.server import HttpService
from workers.emulators.rules import Setting
from workers.emulators.service import Service
from workers.emulators.tcp import TcpService
from workers.runtime import JobContext

TOTALS_EVERY_S = 2


async def work(task: EmulatorStart, job: JobContext) -> None:
    seed = secrets.randbelow(MAX_SEED + 1) if task.seed is None else task.seed
    service = _service(task, Setting(task.params, seed, task.source), job)
    await service.open()
    if task.emulator.outage:
        job.tasks.start("outages", service.follow_schedule())
    job.answer(EmulatorExchanges, service.exchanges)
    job.answer(EmulatorDown, service.set_down)
    job.answer(EmulatorWatch, service.watches.watch)
    job.emit(EmulatorTotals(service.record()))
    job.ready(name=service.name, protocol=service.protocol, local=str(service.local), seed=seed)
    while not await is_set_within(job.stopping, TOTALS_EVERY_S):
        job.emit(EmulatorTotals(service.record()))
    service.close()
    job.emit(EmulatorTotals(service.record()))


def _service(task: EmulatorStart, setting: Setting, job: JobContext) -> Service:
    document = rendered(task.emulator, Scope(task.params))
    match document:
        case emulators.HttpEmulator():
            return HttpService(document, setting, job)
        case emulators.OscEmulator():
            return OscService(document, setting, job)
        case emulators.UdpEmulator():
            return UdpService(document, setting, job)
        case emulators.TcpEmulator():
            return TcpService(document, setting, job)
    from workers.emulators.mqtt.service import MqttService  # amqtt is slow to import.

    return MqttService(document, setting, job)
