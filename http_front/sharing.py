"""One answer about a running run for all who ask, so that ten open pages cost what one does."""

import asyncio

import msgspec

from http_front.charted import charted
from http_front.worded import worded
from signallab.client import Client
from signallab.commands.runs import RunEnded, RunGet
from signallab.errors import LabError
from signallab.problems import Problem
from signallab.results.events import Event
from signallab.runtime.tasks import Tasks
from signallab.wording import Wording, wording

#: A load's numbers change once a second, and each change comes with a step event.
FRESH_S = 1.0

#: The job's id, the whole command, and the language.
_Key = tuple[int | None, bytes, Wording | None]


class SharedRuns:
    """Keeps each answer to `run_get` until its run has news, and for a second at most."""

    def __init__(self, client: Client, tasks: Tasks) -> None:
        self._client = client
        self._tasks = tasks
        self._answers: dict[_Key, asyncio.Task[bytes | LabError]] = {}

    async def get(self, command: RunGet, words: Wording | None) -> bytes:
        """The run's result or its numbers so far, as JSON."""
        key = command.job_id, msgspec.json.encode(command), words
        if key not in self._answers:
            self._answers[key] = self._tasks.start("run_get", self._ask(command, words))
            asyncio.get_running_loop().call_later(FRESH_S, self._drop, key, self._answers[key])
        asking = self._answers[key]
        answer = await asyncio.shield(asking)
        if isinstance(answer, LabError):
            self._drop(key, asking)
            raise LabError(answer.problems)
        return answer

    def take(self, news: Event | Problem) -> None:
        """Forget what this news outdates. A Problem means that the engine was lost."""
        about = news.result if isinstance(news, RunEnded) else news
        for key in list(self._answers):
            if isinstance(news, Problem) or key[0] == getattr(about, "job_id", None):
                del self._answers[key]

    async def _ask(self, command: RunGet, words: Wording | None) -> bytes | LabError:
        try:
            result = await self._client.call(command)
        except LabError as error:
            return error
        if command.charts:
            return msgspec.json.encode(await asyncio.to_thread(charted, result, words or wording()))
        return msgspec.json.encode(worded(result, words) if words else result)

    def _drop(self, key: _Key, asking: asyncio.Task[bytes | LabError]) -> None:
        if self._answers.get(key) is asking:
            del self._answers[key]
