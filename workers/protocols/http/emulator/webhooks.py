"""The webhooks that an emulator of any protocol calls."""

import asyncio

from signallab.documents import field_rules
from signallab.documents.emulators.base import Callback
from signallab.protocols.http.request import Request
from signallab.settings import EngineOptions
from workers.network.routes import after_redirect, count_send, transport_errors
from workers.protocols.http.emulator.replies import type_of
from workers.protocols.http.outbound import exchange
from workers.protocols.http.plan import prepare
from workers.protocols.http.requests import REDIRECTS, redirected


async def status_of(call: Callback, options: EngineOptions) -> int:
    """Call a webhook, following redirects, and return its status.

    No connection is kept for the next call, because a client's request may choose the URL.
    """
    request = prepare(_request(call))
    first = request.origin.address
    with transport_errors(first):
        async with asyncio.timeout(call.timeout_ms / 1000):
            while True:
                # The URL is only known now, so a load on this emulator could not be refused for it.
                await count_send(request.origin.address, options)
                tls = after_redirect(call.tls, "", first, request.origin.address)[0]
                answer, _ = await exchange(request, tls, options)
                location = {name.lower(): each for name, each in answer.headers}.get(b"location")
                if answer.status not in REDIRECTS or not location:
                    return answer.status
                request = redirected(request, answer.status, location)


def _request(call: Callback) -> Request:
    """The webhook's request. Any field may quote a client, so each is checked again."""
    field_rules.http_url(call.url, None)
    headers = list(call.headers)
    for name, value in headers:
        field_rules.header_name(name, None)
        field_rules.header_value(value, None)
    if call.body and not any(name.strip().lower() == "content-type" for name, _ in headers):
        headers.append(("Content-Type", type_of(call.body.encode())))
    return Request(
        method=call.method,
        url=call.url,
        headers=headers,
        body=call.body,
        reuse=False,
    )
