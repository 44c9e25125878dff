"""`signallab send ws`."""

from typing import Annotated

from typer import Option

from cli_front.commands.send.base import Hex, Text, Url, deliver, show
from cli_front.options import Engine, Headers, at_most_one, parse_headers
from cli_front.output import Output
from cli_front.request_options import Resolve, connect_to
from cli_front.tls_options import TlsOptions
from signallab.preparing.sources import checked
from signallab.problems import Exit, Problem
from signallab.protocols.ws.commands import WsExchange, WsResult


async def ws(
    *,
    url: Url,
    text: Text = None,
    hex: Hex = None,
    header: Headers = None,
    protocol: Annotated[
        list[str] | None, Option(metavar="NAME", help="Offer a subprotocol. Repeatable.")
    ] = None,
    expect: Annotated[
        str | None, Option(metavar="TEXT", help="Wait for a message that contains this.")
    ] = None,
    expect_regex: Annotated[
        str | None, Option(metavar="REGEX", help="Wait for a message that matches this.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Wait for any message.")] = False,
    timeout: Annotated[int, Option(metavar="MS", help="How long to wait for it.")] = 2000,
    resolve: Resolve = None,
    tls_options: TlsOptions,
    engine: Engine,
    out: Output,
) -> Exit:
    """Open a WebSocket, send a message, wait for an answer if asked to, and close."""
    at_most_one(text=text, hex=hex)
    at_most_one(expect=expect, expect_regex=expect_regex, wait=wait)
    patterns = {"contains": expect, "regex": expect_regex, "any": "" if wait else None}
    expectations = (
        {"mode": mode, "pattern": pattern, "timeout_ms": timeout}
        for mode, pattern in patterns.items()
        if pattern is not None
    )
    config = {"url": url, "headers": parse_headers(header), "protocols": protocol}
    command = checked(
        WsExchange,
        config=config | {"tls": tls_options.tls(), "connect_to": connect_to(resolve, url)},
        message=None if text is None and hex is None else {"text": text, "hex": hex},
        expect=next(expectations, None),
    )
    return await deliver(command, engine, out)


@show.register
def _show_exchange(_: WsExchange, exchange: WsResult, out: Output, **more: str) -> Problem | None:
    out.event("exchange", exchange, **more)
    handshake, words = exchange.handshake, out.words
    out.note(words.text("cli.connected", url=handshake.url, ms=handshake.ms), "faint")
    if exchange.sent is not None:
        out.note(words.text("step.sent", count=exchange.sent, target=handshake.peer), "faint")
    reply = exchange.reply
    if reply and not out.json:
        out.body(f"{reply.text if reply.kind == 'text' else reply.hex}\n")
    return exchange.closed.error if exchange.reply is None else None


COMMANDS = {"ws": ws}
