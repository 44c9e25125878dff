"""The lab host's routes."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from http_front import metrics, openapi
from http_front.access import OPEN_PATH, Access, Refusal
from http_front.calls import JSON, HostedCall, json_response
from http_front.events import Subscription
from http_front.files import report_bytes
from http_front.host import Host
from http_front.wire import RunRequest, S, error_fields, public_commands, read_arguments
from signallab.addresses import Address
from signallab.commands.base import Command
from signallab.commands.host import NDJSON, Health, VitalsRead
from signallab.documents.files import parse_json
from signallab.errors import LabError, unexpected
from signallab.tasks import Tasks
from signallab.text import cut, nearest
from signallab.version import __version__

MAX_BODY = 24 * 2**20
#: A larger body is read in a thread, so that other clients and the watchdog need not wait for it.
_SMALL_BODY = 64 * 1024


class Api:
    """The ASGI application. No request reaches a route before `access` has let it in."""

    def __init__(self, host: Host, access: Access) -> None:
        self._host = host
        self._access = access
        self.routes = [
            Route(OPEN_PATH, self._health),
            Route("/api/invoke/{command}", self._invoke, methods=["POST"]),
            Route("/api/run", self._run, methods=["POST"]),
            WebSocketRoute("/api/events", self._events),
            Route("/api/events", self._events_without_upgrade),
            Route("/api/files", self._file),
            Route("/api/openapi.json", self._openapi),
            Route("/metrics", self._metrics),
        ]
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
            await (await _failed(connection, refusal))(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _health(self, _: Request) -> Response:
        return json_response(Health("ok", __version__, auth=bool(self._access.token)))

    async def _invoke(self, request: Request) -> Response:
        name, known = request.path_params["command"], public_commands()
        body = await _body(request)
        if name not in known:
            raise LabError("command.unknown", name=cut(name, 60), **nearest(name, known))
        return await self._answer(request, await _read(body, known[name]))

    async def _run(self, request: Request) -> Response:
        asked = await _read(await _body(request), RunRequest)
        return await self._answer(request, asked.command())

    async def _answer(self, request: Request, command: Command[Any]) -> Response:
        client = str(Address.of(request.client)) if request.client else "?"
        as_lines = NDJSON in request.headers.get("accept", "").lower()
        return await HostedCall(self._host, command, client, as_lines=as_lines).response()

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
        data = await asyncio.to_thread(report_bytes, folder, asked, self._access.token)
        return Response(data, media_type=JSON, headers={"X-Content-Type-Options": "nosniff"})

    async def _openapi(self, _: Request) -> Response:
        return json_response(openapi.description())

    async def _metrics(self, _: Request) -> Response:
        numbers = metrics.Metrics(await self._host.call(VitalsRead()), self._host.restarts)
        return Response(numbers.text(), media_type=metrics.MEDIA_TYPE)


async def _forward(subscription: Subscription, socket: WebSocket) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # The latter is a send after the close.
        while True:
            await socket.send_text(await subscription.next())


async def _body(request: Request) -> bytes:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
        raise Refusal(415, LabError("command.json_required"))
    too_large = Refusal(413, LabError("command.too_large", max_mib=MAX_BODY // 2**20))
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise too_large
    return bytes(body)


async def _read(body: bytes, kind: type[S]) -> S:
    def read() -> S:
        try:
            arguments = parse_json(body or b"{}", "body")
        except LabError as error:
            raise Refusal(400, error) from None
        return read_arguments(arguments, kind)

    return read() if len(body) <= _SMALL_BODY else await asyncio.to_thread(read)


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
    # An error may quote a lone surrogate from the request, which only an escape can carry.
    return Response(json.dumps(error_fields(error)), status, headers, JSON)
