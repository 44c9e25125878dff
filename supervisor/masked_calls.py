"""Masks the secrets in all that one call sends from the engine to its front."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from signallab.command_types import Job
from signallab.errors import LabError
from signallab.results.events import Event
from signallab.runtime.tasks import Tasks
from signallab.wire.link import MAX_BACKLOG, Emit
from supervisor.masking import Masker

T = TypeVar("T")

# Threads of its own, so that slow validations or a slow disk cannot hold up every answer.
_THREADS = ThreadPoolExecutor(4, "masking")


class MaskedCall:
    """One call's events and its answer, masked off the loop and kept in their order."""

    def __init__(self, masker: Masker, emit: Emit) -> None:
        #: Whether the work is over, and the answer only remains to be masked.
        self.is_answering = False
        self._masker = masker
        self._emit = emit
        self._unmasked: list[Event] = []
        self._is_draining = False
        self._tasks = Tasks()

    async def pass_on(self, work: Callable[[Emit], Awaitable[Any]]) -> Any:
        """Do the work, and give its reply or raise its error after all its events."""
        try:
            try:
                reply = await work(self._take)
            finally:
                self.is_answering = True
            # If the call were cancelled while we wait, nobody would learn the job's id.
            if isinstance(reply, Job):
                return self._masker.mask(reply)
            await self._tasks.finish()
            return await self._masked(reply)
        except LabError as error:
            await self._tasks.finish()
            raise LabError(await self._masked(error.problems)) from None
        finally:
            self._tasks.cancel()

    def _take(self, event: Event) -> None:
        if not self._masker.has_secrets:
            self._emit(event)
        elif len(self._unmasked) < MAX_BACKLOG:
            self._unmasked.append(event)
            if not self._is_draining:
                self._is_draining = True
                self._tasks.start("mask events", self._drain())

    async def _drain(self) -> None:
        try:
            while self._unmasked:
                events, self._unmasked = self._unmasked, []
                for event in await self._masked(events):
                    self._emit(event)
        finally:
            self._is_draining = False

    async def _masked(self, value: T) -> T:
        if not self._masker.has_secrets:
            return value
        return await asyncio.get_running_loop().run_in_executor(_THREADS, self._masker.mask, value)
