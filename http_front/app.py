"""The lab host's routes."""

import asyncio
import json
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from http_front import metrics, openapi
from http_front.access import HEALTH_PATH, Access, Refusal
from http_front.bodies import arguments_in, json_body
from http_front.calls import JSON, HostedCall, json_response
from http_front.events import Subscription
from http_front.files import stored_file
from http_front.host import Host
from http_front.page.routes import Page, is_visit, refused_visit
from http_front.page.submitting import form_routes
from http_front.reports import report_page
from http_front.starting import RunRequest, StartRequest
from http_front.wire import error_fields, public_commands
from signallab.command_types import Command
from signallab.commands.host import NDJSON, Health, VitalsRead
from signallab.commands.runs import RunGet
from signallab.errors import LabError
from signallab.library import bundle
from signallab.problems import unexpected
from signallab.runtime.tasks import Tasks
from signallab.settings import choose_language
from signallab.text import cut, nearest, printable
from signallab.version import __version__
from signallab.wire.link import calling_as
from signallab.wording import Wording, wording

#: What the page of `--dashboard` may ask for, besides the commands that only read.
_STEERING = ("job_stop", "load_steer", "emulator_down", "netsim_set_profile")


class Api:
    """The ASGI application. No request reaches a route before `access` has let it in.

    `mcp` answers at /mcp. A `watched` host belongs to one command, and starts nothing for others.
    """

    def __init__(
        self, host: Host, access: Access, mcp: ASGIApp | None = None, *, watched: bool = False
    ) -> None:
        self._host = host
        self._access = access
        self._commands = {
            name: kind
            for name, kind in public_commands().items()
            if not watched or kind.read_only or name in _STEERING
        }
        self.routes = [
            Route(HEALTH_PATH, self._health),
            Route("/api/invoke/{command}", self._invoke, methods=["POST"]),
            WebSocketRoute("/api/events", self._events),
            Route("/api/events", self._events_without_upgrade),
            Route("/api/files", self._file),
            Route("/api/openapi.json", self._openapi),
            Route("/api/report", self._report),
            Route("/api/templates", self._templates),
            Route("/metrics", self._metrics),
            *Page(access, watched=watched).routes,
            *form_routes(host, watched=watched),
        ]
        if not watched:
            self.routes.append(Route("/api/run", self._run, methods=["POST"]))
            self.routes.append(Route("/api/start", self._start, methods=["POST"]))
        if mcp:
            self.routes.append(Route("/mcp", mcp))
        handled = (LabError, HTTPException, ClientDisconnect, Exception)
        self._app = Starlette(
            routes=self.routes, exception_handlers=dict.fromkeys(handled, _failed)
        )
        self._app.router.redirect_slashes = False
        self._app.router.default = _not_found

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = HTTPConnection(scope)
        acts = scope.get("method") not in ("GET", "HEAD")
        try:
            self._access.check(scope["path"], connection.headers, acts=acts)
        except Refusal as refusal:
            response = await _failed(connection, refusal)
            await response(scope, receive, send)
        else:
            with calling_as(_caller(connection)):
                await self._app(scope, receive, send)

    async def _health(self, _: Request) -> Response:
        return json_response(Health("ok", __version__, auth=bool(self._access.token)))

    async def _invoke(self, request: Request) -> Response:
        name, known = request.path_params["command"], self._commands
        body = await json_body(request, known.get(name))
        if name not in known:
            raise LabError("command.unknown", name=cut(name, 60), **nearest(name, known))
        return await self._answer(request, await arguments_in(body, known[name]))

    async def _run(self, request: Request) -> Response:
        asked = await arguments_in(await json_body(request, RunRequest), RunRequest)
        return await self._answer(request, await asked.run(self._host))

    async def _start(self, request: Request) -> Response:
        asked = await arguments_in(await json_body(request, StartRequest), StartRequest)
        return await self._answer(request, await asked.start(self._host))

    async def _answer(self, request: Request, command: Command[Any]) -> Response:
        as_lines = NDJSON in request.headers.get("accept", "").lower()
        words = _asked_words(request)
        match command:
            case RunGet(name=None, wait_seconds=0) | RunGet(charts=True) if not as_lines:
                return Response(await self._host.shared_runs.get(command, words), media_type=JSON)
        call = HostedCall(self._host, command, as_lines=as_lines, words=words)
        return await call.response()

    async def _events(self, socket: WebSocket) -> None:
        with self._host.events.subscribed() as subscription:
            await socket.accept()
            async with Tasks() as tasks:
                tasks.start("events", _forward(subscription, socket))
                while (await socket.receive())["type"] != "websocket.disconnect":
                    pass

    async def _events_without_upgrade(self, _: Request) -> Response:
        raise HTTPException(426, headers={"Upgrade": "websocket"})

    async def _file(self, request: Request) -> Response:
        asked, folder = request.query_params.get("path", ""), self._host.options.data_dir
        return await asyncio.to_thread(stored_file, folder, asked, self._access.token)

    async def _report(self, request: Request) -> Response:
        return await report_page(self._host, request)

    async def _templates(self, _: Request) -> Response:
        return json_response(await asyncio.to_thread(bundle.template_summaries))

    async def _openapi(self, _: Request) -> Response:
        return json_response(openapi.description())

    async def _metrics(self, _: Request) -> Response:
        numbers = metrics.Metrics(await self._host.call(VitalsRead()), self._host.restarts)
        return Response(numbers.text(), media_type=metrics.MEDIA_TYPE)


async def _forward(subscription: Subscription, socket: WebSocket) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # The latter is a send after the close.
        while True:
            await socket.send_text(await subscription.next())


def _caller(connection: HTTPConnection) -> str:
    """The client's address, after the name that it gives in `From`, which is its own claim."""
    address = connection.client.host if connection.client else "?"
    name = printable(cut(unquote(connection.headers.get("from", "")), 60))
    return f"{name}@{address}" if name else address


def _asked_words(connection: HTTPConnection) -> Wording | None:
    language = connection.query_params.get("lang")
    return wording(choose_language(language)) if language else None


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    await (await _failed(HTTPConnection(scope), HTTPException(404)))(scope, receive, send)


async def _failed(connection: HTTPConnection, error: Exception) -> Response:
    status, headers = 422, {}
    match error:
        case Refusal():
            status = error.status
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        case HTTPException():
            status, headers = error.status_code, dict(error.headers or {})
            route = f"{connection.scope.get('method', 'GET')} {cut(connection.scope['path'])}"
            error = LabError("api.not_found", path=route)
        case LabError():
            pass
        case _:
            status, error = 500, LabError(unexpected(error))
    if is_visit(connection):
        return refused_visit(connection, status, error)
    words = None
    with suppress(LabError):  # The error may be that the language is unknown.
        words = _asked_words(connection)
    # An error may quote a lone surrogate from the request, which only an escape can carry.
    return Response(json.dumps(error_fields(error, words)), status, headers, JSON)
