"""The worker that holds the connection to signal-cli, and the inbox."""

from typing import Any

from msgspec.structs import replace

from signallab.client.signal_recipients import check_recipients, may_be_to_self
from signallab.commands.messenger import (
    Mail,
    MessageCame,
    MessengerCall,
    MessengerRead,
    MessengerStart,
    MessengerWatch,
)
from signallab.wire.link import Emit
from workers.messenger.account import AccountCheck
from workers.messenger.connection import SignalCliConnection
from workers.messenger.inbox import Mailbox, rings
from workers.messenger.subscriptions import Subscriptions
from workers.runtime import JobContext

#: How long the start waits for the first attempt to connect, so the first call sees its failure.
FIRST_ATTEMPT_S = 1


async def work(task: MessengerStart, job: JobContext) -> None:
    """Keep the connection, and answer calls, reads and watches until stopped."""
    settings = task.settings
    messages = 0

    def begin_anew() -> None:
        account.forget()
        subscriptions.lapse()
        job.tasks.start("renew subscriptions", subscriptions.renew())

    def take(params: dict[str, Any]) -> None:
        nonlocal messages
        messages += rings(inbox.put(params) or {})

    connection = SignalCliConnection(settings, take, begin_anew)
    subscriptions = Subscriptions(connection)
    account = AccountCheck(connection, settings.account, job.tasks)
    inbox = Mailbox(settings.account, settings.inbox_size, account.note_stranger)

    def is_stuck() -> bool:
        return connection.is_hopeless or account.is_wrong

    async def call(command: MessengerCall, _: Emit) -> Any:
        method, params = command.method, command.params
        check_recipients(settings, method, params)
        await account.raise_if_wrong()
        if method == "subscribeReceive":
            return await subscriptions.subscribe(params)
        if method == "unsubscribeReceive":
            return await subscriptions.unsubscribe(params)
        if method == "send" and may_be_to_self(settings, params):
            params = {"notifySelf": True} | params  # Otherwise the user's phone stays silent.
        return await connection.call(method, params)

    async def read(command: MessengerRead, _: Emit) -> Mail:
        await connection.until(lambda: inbox.total > command.taken or is_stuck(), command.wait_s)
        if inbox.total <= command.taken:
            connection.raise_if_hopeless()
            await account.raise_if_wrong()
        return replace(inbox.read(command.taken), trouble=connection.trouble)

    async def watch(_: MessengerWatch, emit: Emit) -> None:
        """Emit an event for each message. Earlier ones count too, as a daemon sends its backlog."""
        told = 0

        def has_news() -> bool:
            return messages > told or is_stuck()

        while True:
            await connection.until(has_news)
            while told < messages:
                told += 1
                emit(MessageCame())
                await job.flushed()
            connection.raise_if_hopeless()
            await account.raise_if_wrong()

    job.answer(MessengerCall, call)
    job.answer(MessengerRead, read)
    job.answer(MessengerWatch, watch)
    job.tasks.start("connection", connection.keep())
    await connection.until(connection.was_tried, FIRST_ATTEMPT_S)
    job.ready()
    await job.stopping.wait()
