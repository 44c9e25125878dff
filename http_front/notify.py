"""`serve --notify`: one line through the Signal daemon for each run that fails."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from http_front.host import Host
from http_front.main import Companion
from http_front.serving import log
from signallab.client.embedded import EmbeddedClient
from signallab.client.signal_bridge import Bridge
from signallab.client.signal_recipients import check_recipients
from signallab.errors import LabError
from signallab.problems import Problem
from signallab.runtime.tasks import Tasks
from signallab.settings import MessengerSettings, second_client_settings
from signallab.text import cut, printable
from signallab.wording import Wording

#: Lines past this many that wait for the daemon are only logged.
MAX_UNSENT = 100


def notifier(recipient: str, words: Wording) -> Companion:
    """The task that reports failed runs. A recipient that could never be reached is refused now."""
    settings = second_client_settings()
    to = {"recipient": [recipient.strip()]}
    if not re.fullmatch(r"\+[0-9]{4,15}|[0-9a-fA-F-]{36}", recipient.strip()):
        raise LabError("bridge.account_invalid", field="--notify", value=cut(recipient, 60))
    check_recipients(settings, "send", to)
    return partial(_notify, settings, to, words)


class _Failures:
    """Words the host's events. The engine has masked their secrets."""

    def __init__(self, words: Wording) -> None:
        self._words = words
        self._running: set[int] = set()

    def lines(self, event: str, payload: dict[str, Any]) -> Iterator[str]:
        if event == "experiment://step":
            self._running.add(payload["job_id"])
        elif event == "experiment://ended":
            self._running.discard(payload["job_id"])
            if payload["outcome"] == "failed":
                yield self._line(payload["job_id"], payload["experiment"], payload.get("error"))
        elif event == "server://restarted":
            while self._running:
                yield self._line(self._running.pop(), None, payload["error"])

    def _line(self, job_id: int, name: str | None, error: Any) -> str:
        reason = self._words.problem(msgspec.convert(error, Problem)) if error else ""
        run = f"#{job_id} {cut(name or '', 100)}".strip()
        return printable(self._words.text("messenger.run_failed", run=run, reason=cut(reason, 500)))


async def _notify(
    settings: MessengerSettings, to: dict[str, Any], words: Wording, host: Host
) -> None:
    unsent: asyncio.Queue[str] = asyncio.Queue(MAX_UNSENT)
    failures = _Failures(words)
    # In an engine of its own, a message neither takes a run's place nor is stopped with the jobs.
    async with EmbeddedClient(host.options) as client, Tasks() as tasks:
        tasks.start("notify", _send(Bridge(client, settings), to, unsent))
        with host.events.subscribed() as subscription:
            while True:
                for line in failures.lines(**msgspec.json.decode(await subscription.next())):
                    if unsent.full():
                        log.warning("Not notified, as %d others wait: %s", MAX_UNSENT, line)
                    else:
                        unsent.put_nowait(line)


async def _send(bridge: Bridge, to: dict[str, Any], unsent: asyncio.Queue[str]) -> None:
    while True:
        line = await unsent.get()
        try:
            await bridge.call("send", to | {"message": line})
        except LabError as error:
            log.warning("Could not notify: %s", printable(str(error)))
        if unsent.empty():  # A connected client makes the daemon consume incoming messages.
            with suppress(LabError):
                await bridge.stop()
