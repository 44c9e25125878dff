"""Reading a request's body, within limits."""

import asyncio

from msgspec import Struct
from starlette.requests import Request

from http_front.access import Refusal
from http_front.calls import JSON
from http_front.wire import S, read_arguments
from signallab.documents.attaching import MAX_ATTACHED
from signallab.documents.files import parse_json
from signallab.errors import LabError

MAX_BODY = 24 * 2**20
#: The content of a document's files comes with it, as base64.
MAX_BODY_WITH_FILES = MAX_BODY + MAX_ATTACHED * 4 // 3
#: The arguments that can hold such files.
_WITH_FILES = frozenset(("document", "emulator", "request"))
#: A larger body is read in a thread, so that other clients and the watchdog need not wait for it.
_SMALL_BODY = 64 * 1024


async def limited_body(request: Request, limit: int) -> bytes:
    """The whole body, or a 413 as soon as it is known to be over the limit."""
    too_large = Refusal(413, LabError("command.too_large", max_mib=limit / 2**20))
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


async def json_body(request: Request, kind: type[Struct] | None) -> bytes:
    """The body of a call whose arguments are a `kind`, if that is known."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
        raise Refusal(415, LabError("command.json_required"))
    carries_files = kind and not _WITH_FILES.isdisjoint(kind.__struct_fields__)
    return await limited_body(request, MAX_BODY_WITH_FILES if carries_files else MAX_BODY)


async def arguments_in(body: bytes, kind: type[S]) -> S:
    """Read a JSON body as the arguments of a `kind`."""

    def read() -> S:
        try:
            arguments = parse_json(body or b"{}", "body")
        except LabError as error:
            raise Refusal(400, error) from None
        return read_arguments(arguments, kind)

    return read() if len(body) <= _SMALL_BODY else await asyncio.to_thread(read)
