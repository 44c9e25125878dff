"""The worker that stays warm and does single sends, each as soon as it is asked."""

from functools import partial
from typing import Any

from signallab.command_types import SingleSend
from signallab.commands import sends
from signallab.documents.fields import texts
from signallab.errors import located
from signallab.wire.link import Emit
from workers.protocols.grpc import sends as grpc
from workers.protocols.http import sends as http
from workers.protocols.mqtt import sends as mqtt
from workers.protocols.ws import sends as ws
from workers.run.steps.sends.base import SENDS, Send
from workers.runtime import JobContext


async def work(_: sends.ServeSends, job: JobContext) -> None:
    """Answer every kind of single send until stopped."""
    for kind, send in SENDS.items():
        job.answer(kind, partial(_checked, send, job))
    for kind, own in (http.SENDS | grpc.SENDS | mqtt.SENDS | ws.SENDS).items():
        job.answer(kind, partial(_checked, partial(_with_options, own), job))
    job.ready()
    await job.stopping.wait()


async def _with_options(send: Any, command: SingleSend[Any], job: JobContext) -> Any:
    return await send(command, job.options)


async def _checked(send: Send[Any], job: JobContext, command: SingleSend[Any], _: Emit) -> Any:
    """Check each text against its rule as it stands, since a single send has no templates."""
    for text in texts(command):
        with located(field=text.path):
            text.check(text.value)
    return await send(command, job)
