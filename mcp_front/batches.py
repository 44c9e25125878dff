"""JSON-RPC batches over Streamable HTTP, which the SDK's transport refuses."""

import asyncio
import json
from typing import Any

import httpx
import mcp_types as types
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from signallab.text import compact_json

MAX_MEMBERS = 100
#: Later versions have no batches, and their clients must name the version in a header.
_WITH_BATCHES = ("2024-11-05", "2025-03-26")


class BatchSplitter:
    """Passes each message of a batch to `app` by itself, and answers with one array."""

    def __init__(self, app: ASGIApp, max_body: int) -> None:
        self._app = app
        self._max_body = max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        version = request.headers.get("mcp-protocol-version", _WITH_BATCHES[-1])
        # The request that opens a session may not be part of a batch.
        is_in_session = request.method == "POST" and "mcp-session-id" in request.headers
        if not (is_in_session and version in _WITH_BATCHES):
            return await self._app(scope, receive, send)
        read = await self._read(receive)
        body = b"".join(each.get("body", b"") for each in read)
        members = _members(body) if len(body) <= self._max_body else []

        async def receive_again() -> Message:
            return read.pop(0) if read else await receive()

        if members:
            return await (await self._answer(request, members))(scope, receive, send)
        return await self._app(scope, receive_again, send)

    async def _read(self, receive: Receive) -> list[Message]:
        """The body's parts. One that is too large is left for `app` to refuse."""
        read, size = [], 0
        while size <= self._max_body:
            read.append(await receive())
            size += len(read[-1].get("body", b""))
            if not read[-1].get("more_body"):
                break
        return read

    async def _answer(self, request: Request, members: list[Any]) -> Response:
        if len(members) > MAX_MEMBERS:
            reason = f"A batch may have {MAX_MEMBERS} messages at most"
            error = {"code": types.INVALID_REQUEST, "message": reason}
            return _json({"jsonrpc": "2.0", "id": None, "error": error}, 400)
        headers = [
            (name, value)
            for name, value in request.headers.raw
            if name not in (b"content-length", b"transfer-encoding")
        ]
        transport = httpx.ASGITransport(self._app, client=request.client or ("?", 0))

        async def post(member: Any) -> httpx.Response:
            content = json.dumps(member).encode()
            alone = httpx.Request("POST", str(request.url), headers=headers, content=content)
            response = await transport.handle_async_request(alone)
            await response.aread()
            return response

        responses = await asyncio.gather(*map(post, members))
        # A status above 400, as for an ended session, is about the whole batch.
        if refusal := next((each for each in responses if each.status_code > 400), None):
            return Response(refusal.content, refusal.status_code, media_type="application/json")
        answers = [answer for each in responses for answer in _answers_in(each)]
        return _json(answers, 200) if answers else Response(status_code=202)


def _members(body: bytes) -> list[Any]:
    """Empty unless it is a batch."""
    try:
        return list(json.loads(body)) if body.lstrip().startswith(b"[") else []
    except (ValueError, RecursionError):
        return []


def _answers_in(response: httpx.Response) -> list[Any]:
    """The JSON-RPC answers in a response. Its progress notifications are outdated by now."""
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        lines = response.content.splitlines()
        texts = [line.removeprefix(b"data:") for line in lines if line.startswith(b"data:")]
    else:
        texts = [response.content]
    messages = (json.loads(text) for text in texts if text.strip())
    return [each for each in messages if "method" not in each]


def _json(value: Any, status: int) -> Response:
    content = compact_json(value).encode(errors="replace")
    return Response(content, status, media_type="application/json")
