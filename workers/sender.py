"""The worker that stays warm and does single sends, each as soon as it is asked."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from signallab.command_types import SingleSend
from signallab.commands.sends import ServeSends
from signallab.documents.fields import texts
from signallab.errors import located
from signallab.runtime.discovery import modules_named
from signallab.settings import EngineOptions
from signallab.wire.link import Emit
from workers.runtime import JobContext

#: Does what a command asks, and gives its reply.
Send = Callable[[Any, EngineOptions], Awaitable[Any]]

#: Each protocol has its own `SENDS` in `workers/protocols/<name>/sends.py`.
SENDS: dict[type[SingleSend[Any]], Send] = {
    kind: send
    for module in modules_named("workers.protocols", "sends")
    for kind, send in module.SENDS.items()
}


async def work(_: ServeSends, job: JobContext) -> None:
    """Answer every kind of single send until stopped."""
    for kind, send in SENDS.items():
        job.answer(kind, partial(_checked, send, job.options))
    job.ready()
    await job.stopping.wait()


async def _checked(send: Send, options: EngineOptions, command: SingleSend[Any], _: Emit) -> Any:
    """Check each text against its rule as it stands, since a single send has no templates."""
    for text in texts(command):
        with located(field=text.path):
            text.check(text.value)
    return await send(command, options)
