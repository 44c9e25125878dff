"""The worker that holds the connection to signal-cli, and the inbox."""

from typing import Any

from msgspec.structs import replace

from signallab.commands.messenger import (
    Mail,
    MessageCame,
    MessengerCall,
    MessengerRead,
    MessengerStart,
    MessengerWatch,
)
from signallab.link import Emit
from signallab.messenger.recipients import check_recipients
from workers.messenger.connection import Connection
from workers.messenger.inbox import Inbox, rings
from workers.runtime import JobContext

#: A first attempt that fails at once is known to the first call.
FIRST_ATTEMPT_S = 1


async def work(task: MessengerStart, job: JobContext) -> None:
    settings = task.settings
    inbox = Inbox(settings.account, settings.inbox_size)
    messages = 0

    def take(params: dict[str, Any]) -> None:
        nonlocal messages
        messages += rings(inbox.put(params) or {})

    connection = Connection(settings, take)

    async def call(command: MessengerCall, _: Emit) -> Any:
        check_recipients(settings, command.method, command.params)
        return await connection.call(command.method, command.params)

    async def read(command: MessengerRead, _: Emit) -> Mail:
        await connection.until(
            lambda: inbox.total > command.taken or connection.is_hopeless, command.wait_s
        )
        if inbox.total <= command.taken:
            connection.raise_if_hopeless()
        return replace(inbox.read(command.taken), trouble=connection.trouble)

    async def watch(_: MessengerWatch, emit: Emit) -> None:
        """Also tells of those that came before it: a daemon sends its backlog as we connect."""
        told = 0

        def has_news() -> bool:
            return messages > told or connection.is_hopeless

        while True:
            await connection.until(has_news)
            while told < messages:
                told += 1
                emit(MessageCame())
                await job.flushed()
            connection.raise_if_hopeless()

    job.answer(MessengerCall, call)
    job.answer(MessengerRead, read)
    job.answer(MessengerWatch, watch)
    job.tasks.start("connection", connection.keep())
    await connection.until(connection.was_tried, FIRST_ATTEMPT_S)
    job.ready()
    await job.stopping.wait()
