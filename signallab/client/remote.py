"""A client of a lab host, or of a Signal Lab server, over HTTP."""

import asyncio
import getpass
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import quote, urlsplit

import msgspec

from signallab.client import Client
from signallab.client.tokens import checked_token
from signallab.command_types import Command, Job, JobWork
from signallab.commands import event_decoder
from signallab.commands.comparisons import GateStore
from signallab.commands.host import NDJSON, AppInfo, Health
from signallab.commands.jobs import JobsEnded, JobStarted, JobStop
from signallab.commands.runs import (
    ExperimentCheck,
    ExperimentRun,
    ExperimentRuns,
    ExperimentValidate,
    RunListing,
    RunReport,
    RunsList,
    Validity,
)
from signallab.commands.sends import Listen
from signallab.documents.files import parse_json
from signallab.errors import LabError, located
from signallab.network.addresses import parse_url
from signallab.problems import Problem
from signallab.protocols.mqtt.commands import ListenMqtt
from signallab.results.events import Event
from signallab.results.runs import Report
from signallab.runtime.tasks import Tasks
from signallab.text import cut
from signallab.wire.link import Emit

if TYPE_CHECKING:
    import httpx

R = TypeVar("R")

#: A host sends something every 15 s, so this much silence means that it is lost.
SILENCE_S = 60.0
CONNECT_S = 10.0
#: How long closing waits for the jobs of cancelled calls to be stopped.
STOP_S = 10.0
#: Many servers drop an idle connection after 5 s. We drop it first, so that no request is lost.
_IDLE_S = 4.0


class RemoteClient(Client):
    """Cancelling a call stops its job. Closing the client, or dying, leaves jobs running."""

    def __init__(self, url: str, token: str | None, *, silence_s: float = SILENCE_S) -> None:
        with located(field="server"):
            parse_url(url, "http", "https")
        parts = urlsplit(url.strip())
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._token = checked_token(token, "token") if token else None
        self._silence_s = silence_s
        self._calls = Tasks()
        self._stops = Tasks()

    async def call(self, command: Command[R], on_event: Emit | None = None) -> R:
        if isinstance(command, Listen | ListenMqtt):
            raise LabError("listen.remote")
        try:
            return await self._see_through(command, on_event)
        except LabError as error:
            if error.code != "command.unknown":
                raise
            return cast(R, await self._by_other_means(command, error))

    async def health(self) -> Health:
        """What the server says of itself to anyone, with a token or without."""
        async with self._request("GET", "/api/health") as response:
            return msgspec.json.decode(await response.aread(), type=Health)

    async def close(self) -> None:
        await asyncio.sleep(0)  # A call that was cancelled just now begins its stop.
        async with self._calls, self._stops:
            with suppress(TimeoutError):
                async with asyncio.timeout(STOP_S):
                    await self._stops.finish()
        http = self.__dict__.pop("_http", None)
        if http:
            await http.aclose()

    async def _see_through(self, command: Command[R], on_event: Emit | None) -> R:
        """Call in a task of its own, which outlives a cancel to learn which job to stop."""
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[R] = loop.create_future()
        job_id: asyncio.Future[int | None] = loop.create_future()

        def take(event: Event) -> None:
            if isinstance(event, JobStarted):
                _settle(job_id, event.job_id)
            try:
                if on_event and not reply.done():
                    on_event(event)
            except Exception as error:  # The caller's own callback failed, so its call fails.
                _settle(reply, error)

        async def exchange() -> None:
            try:
                value = await self._exchange(command, take)
                _settle(job_id, value.id if isinstance(value, Job) else None)
                _settle(reply, value)
            except Exception as error:
                _settle(job_id, None)
                _settle(reply, error)

        async def stop() -> None:
            with suppress(LabError):  # Nobody waits for this call any more.
                number = await job_id
                if number:
                    await self._exchange(JobStop(number), take)
            task.cancel()

        task = self._calls.start(command.command_name(), exchange())
        task.add_done_callback(lambda _: _settle(reply, LabError("server.lost", url=self.url)))
        try:
            return await reply
        except BaseException:
            has_job = isinstance(command, JobWork | ExperimentRun) or command.reply_type() is Job
            if has_job and (reply.cancelled() or not task.done()):
                self._stops.start("stop", stop())
            else:
                task.cancel()
            raise

    async def _exchange(self, command: Command[R], on_event: Emit) -> R:
        is_run = isinstance(command, ExperimentRun)
        path = "/api/run" if is_run else f"/api/invoke/{command.command_name()}"
        headers = {"Content-Type": "application/json", "Accept": f"{NDJSON}, application/json"}
        async with self._request("POST", path, content=_body(command), headers=headers) as response:
            if response.headers.get("Content-Type", "").startswith(NDJSON):
                value = await self._follow(response, on_event)
            else:
                value = msgspec.json.decode(await response.aread())
            return cast(R, msgspec.convert(value, command.reply_type()))

    async def _follow(self, response: "httpx.Response", on_event: Emit) -> Any:
        last: dict[str, Any] = {}
        async for line in _lines(response):
            match record := msgspec.json.decode(line, type=dict[str, Any]):
                case {"type": "ended" | "result" | "error"}:
                    last = record  # Reading on to the end keeps the connection for the next call.
                case _:
                    with suppress(msgspec.ValidationError):  # A heartbeat, or a newer host's event.
                        on_event(msgspec.convert(record, event_decoder().type))
        match last.get("type"):
            case "ended":
                return last
            case "result":
                return last.get("result")
            case "error":
                raise _refusal(last.get("error"))
        raise LabError("server.lost", url=self.url)

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, **options: Any
    ) -> AsyncIterator["httpx.Response"]:
        """Give a successful response. All that goes wrong, here or in the body, is a LabError."""
        import httpx

        status = 0
        try:
            async with self._http.stream(method, self.url + path, **options) as response:
                status = response.status_code
                if not response.is_success:
                    raise _refusal(msgspec.json.decode(await response.aread()))
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL) as error:
            raise LabError("server.unreachable", url=self.url, detail=_reason(error)) from error
        except httpx.TimeoutException as error:
            raise LabError("server.silent", url=self.url, seconds=self._silence_s) from error
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise LabError("server.lost", url=self.url, detail=_reason(error)) from error
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            detail = cut(f"HTTP {status}: {error}")
            raise LabError("server.unexpected", url=self.url, detail=detail) from error

    @cached_property
    def _http(self) -> "httpx.AsyncClient":
        import httpx

        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        with suppress(KeyError, OSError):  # A container's user may have no name.
            headers["From"] = quote(os.fsencode(getpass.getuser()))  # It becomes `started_by`.
        return httpx.AsyncClient(
            headers=headers,
            # Loading the authorities is slow, and plain HTTP has no use for them.
            verify=self.url.startswith("https:") and ssl.create_default_context(),
            timeout=httpx.Timeout(self._silence_s, connect=min(CONNECT_S, self._silence_s)),
            limits=httpx.Limits(max_keepalive_connections=20, keepalive_expiry=_IDLE_S),
            trust_env=False,
        )

    async def _by_other_means(self, command: Command[Any], unknown: LabError) -> Any:
        """A Signal Lab server lacks some of our commands. Do one of those with the ones it has."""
        match command:
            case JobsEnded():
                return []
            case GateStore():
                return command.result
            case RunsList():
                runs = await self.call(ExperimentRuns(command.experiment, command.limit))
                return RunListing(runs, [])
            case RunReport():
                folder = (await self.call(AppInfo())).data_dir
                query = {"path": f"{folder}/runs/{command.name.removesuffix('.json')}.json"}
                async with self._request("GET", "/api/files", params=query) as response:
                    return msgspec.json.decode(await response.aread(), type=Report)
            case ExperimentCheck(document=document):
                if isinstance(document, str):
                    document = parse_json(document, "document")
                if isinstance(document, dict) and command.profile is not None:
                    document = document | {"profile": command.profile or None}
                issues = await self.call(ExperimentValidate(document, command.overrides))
                return Validity(str(document.get("name", "")), issues, [])
        raise LabError(unknown.problem.at(name=command.command_name()))


def _settle(future: asyncio.Future[Any], outcome: Any) -> None:
    if not future.done():
        (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)


def _body(command: Command[Any]) -> bytes:
    """Defaults are left out: a server refuses an argument it does not know, even an unused one."""
    arguments = {}
    for field in msgspec.structs.fields(command):
        value = getattr(command, field.name)
        make_default = field.default_factory
        if value != (field.default if make_default is msgspec.NODEFAULT else make_default()):
            is_whole = isinstance(value, float) and value.is_integer()
            arguments[field.encode_name] = int(value) if is_whole else value
    try:
        return msgspec.json.encode(arguments)
    except (ValueError, TypeError, RecursionError) as error:
        raise LabError("command.args_invalid", detail=str(error)) from error


def _refusal(error: Any) -> LabError:
    """An error is its first problem. If it has several, `problems` lists them all."""
    several = error.get("problems") if isinstance(error, dict) else None
    return LabError(msgspec.convert(several or [error], list[Problem]))


def _reason(error: BaseException) -> str | None:
    """The operating system's message, which is in the innermost cause."""
    reason = str(error)
    while cause := error.__cause__ or error.__context__:
        error = cause
        reason = str(error) if isinstance(error, OSError) and error.errno else reason
    return cut(reason) or None


async def _lines(response: "httpx.Response") -> AsyncIterator[bytearray]:
    """Split at LF alone. httpx also splits at U+2028 and the like, which JSON text may hold."""
    pending = bytearray()
    async for chunk in response.aiter_bytes():
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in filter(bytearray.strip, lines):
                yield line
