"""`signallab send` and `signallab fire`: one message, and what came of it."""

import re
from typing import Annotated, Any

from typer import Argument, Option

from cli_front.declaring import takes_negative_numbers
from cli_front.options import (
    Body,
    Engine,
    Headers,
    LibraryPath,
    at_most_one,
    parse_body,
    parse_headers,
)
from cli_front.output import Output
from signallab.addresses import parse_target
from signallab.commands.base import SingleSend
from signallab.commands.sends import (
    BroadcastResult,
    BroadcastSend,
    HttpRequest,
    HttpResponse,
    MqttPublishOnce,
    OscSend,
    WsExchange,
    WsResult,
)
from signallab.documents.messages import typed_osc_arg
from signallab.errors import Exit, LabError, Problem, problem
from signallab.libraries import signal_library
from signallab.sources import checked
from signallab.text import cut

Target = Annotated[str, Argument(metavar="HOST:PORT")]
Url = Annotated[str, Argument(metavar="URL")]
Text = Annotated[str | None, Option("--text", metavar="TEXT", help="Send this text.")]
Hex = Annotated[str | None, Option("--hex", metavar="HEX", help="Send these bytes: 'de ad'.")]
User = Annotated[str | None, Option("-u", "--user", metavar="NAME:PASSWORD", help="Log in.")]

_OSC_TYPES = {"i": "int", "f": "float", "d": "double", "h": "long", "s": "str", "b": "blob"}
_OSC_CONSTANTS = {"T": True, "F": False, "N": None}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def osc_argument(word: str) -> Any:
    prefix, colon, value = word.partition(":")
    if colon and prefix in _OSC_TYPES:
        return {"type": _OSC_TYPES[prefix], "value": value}
    if word in _OSC_CONSTANTS:
        return typed_osc_arg(_OSC_CONSTANTS[word])
    if _INTEGER.fullmatch(word):
        return typed_osc_arg(int(word)) if len(word) < 19 else {"type": "long", "value": word}
    if _DECIMAL.fullmatch(word):
        return {"type": "float", "value": word}
    if word.startswith("--"):  # A misspelt option must not travel as a string.
        raise LabError("cli.usage", command="signallab send osc", detail=cut(word, 60))
    return typed_osc_arg(word)


@takes_negative_numbers
async def osc(
    *,
    target: Target,
    address: Annotated[str, Argument(metavar="ADDRESS")],
    args: Annotated[list[str] | None, Argument(metavar="[ARG]...")] = None,
    engine: Engine,
    out: Output,
) -> Exit:
    """Send one OSC message.

    Whole numbers are ints, decimals are floats, T, F and N are true, false and nil, and the rest
    are strings. A prefix chooses the type: i: f: d: (double) h: (long) s: b: (blob, in hex).
    """
    typed = list(map(osc_argument, args or ()))
    return await _send(checked(OscSend, target=target, address=address, args=typed), engine, out)


async def udp(
    *, target: Target, text: Text = None, hex: Hex = None, engine: Engine, out: Output
) -> Exit:
    """Send one datagram."""
    if (text is None) == (hex is None):
        raise LabError("command.one_of", names=["--text", "--hex"])
    payload = {"kind": "text", "text": text} if hex is None else {"kind": "hex", "hex": hex}
    command = checked(BroadcastSend, config={"target": target, "payload": payload})
    return await _send(command, engine, out)


async def http(
    *,
    method: Annotated[str, Argument(metavar="METHOD")],
    url: Url,
    header: Headers = None,
    body: Body = None,
    expect_status: Annotated[
        int | None, Option(metavar="N", min=100, max=599, help="Fail on any other status.")
    ] = None,
    timeout: Annotated[int, Option(metavar="MS", help="For the whole exchange.")] = 10_000,
    user: User = None,
    digest: Annotated[bool, Option("--digest", help="Log in by Digest, not Basic.")] = False,
    bearer: Annotated[str | None, Option(metavar="TOKEN", help="Send this token.")] = None,
    engine: Engine,
    out: Output,
) -> Exit:
    """Send one HTTP request. The body goes to stdout, and the status to stderr."""
    at_most_one(user=user, bearer=bearer)
    if digest and user is None:
        raise LabError("cli.needs", option="--digest", other="--user")
    auth = None if bearer is None else {"scheme": "bearer", "token": bearer}
    if user is not None:
        auth = {"scheme": "digest" if digest else "basic", **_login(user)}
    request = {"method": method, "url": url, "headers": parse_headers(header), "auth": auth}
    request |= {"body": parse_body(body)}
    command = checked(HttpRequest, request={**request, "timeout_ms": timeout})
    return await _send(command, engine, out, expect_status)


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
    command = checked(
        WsExchange,
        config={"url": url, "headers": parse_headers(header), "protocols": protocol},
        message=None if text is None and hex is None else {"text": text, "hex": hex},
        expect=next(expectations, None),
    )
    return await _send(command, engine, out)


async def mqtt(
    *,
    broker: Annotated[str, Argument(metavar="HOST[:PORT]")],
    topic: Annotated[str, Argument(metavar="TOPIC")],
    payload: Annotated[str, Argument(metavar="[PAYLOAD]", show_default=False)] = "",
    qos: Annotated[int, Option(metavar="0|1|2", help="The quality of service.")] = 0,
    retain: Annotated[bool, Option("--retain", help="An empty payload clears the topic.")] = False,
    user: User = None,
    engine: Engine,
    out: Output,
) -> Exit:
    """Publish one MQTT message."""
    config = parse_target(broker.removeprefix("mqtt://"), default_port=1883)._asdict() | _login(
        user or ""
    )
    command = checked(
        MqttPublishOnce, config=config, topic=topic, payload=payload, qos=qos, retain=retain
    )
    return await _send(command, engine, out)


send = {"osc": osc, "udp": udp, "http": http, "ws": ws, "mqtt": mqtt}


async def fire(
    *,
    signal: Annotated[str, Argument(metavar="SIGNAL", help="Its id, or its name in any case.")],
    library: LibraryPath = None,
    engine: Engine,
    out: Output,
) -> Exit:
    """Send a signal from the library."""
    signals = signal_library(library, engine.data_dir)
    out.warn(signals.warnings)
    found = signals.find(signal)
    return await _send(found.body.command(), engine, out, fired=found.id)


def _login(user: str) -> dict[str, str]:
    name, _, password = user.partition(":")
    return {"username": name, "password": password}


async def _send(
    command: SingleSend[Any],
    engine: Engine,
    out: Output,
    expected_status: int | None = None,
    **more: str,
) -> Exit:
    async with engine.connected() as client:
        words = out.words
        reply = await client.call(command)
    failure: Problem | None = None
    match reply:
        case HttpResponse(status=0) if isinstance(command, HttpRequest):
            raise LabError(reply.failure(command.request.url))
        case HttpResponse():
            out.event("response", reply, **more)
            _show_response(out, reply)
            if expected_status not in (None, reply.status):
                failure = problem("cli.status", actual=reply.status, expected=expected_status)
        case WsResult():
            out.event("exchange", reply, **more)
            _show_exchange(out, reply)
            failure = reply.closed.error if reply.reply is None else None
        case BroadcastResult():
            out.event("sent", sent=not reply.errors, result=reply, **more)
            if reply.packets:
                out.line(words.text("step.sent", count=reply.bytes, target=reply.resolved))
            if reply.errors:
                failure = problem("cli.not_sent", count=reply.errors, detail=reply.summary)
        case int() if isinstance(command, OscSend):
            out.event("sent", sent=True, bytes=reply, **more)
            out.line(words.text("step.sent", count=reply, target=command.target))
        case _ if isinstance(command, MqttPublishOnce):
            out.event("sent", sent=True, summary=reply, **more)
            out.line(command.summary(words))
    return out.failure([failure], Exit.FAILED) if failure else Exit.PASSED


def _show_response(out: Output, response: HttpResponse) -> None:
    status = f"HTTP {response.status} {response.status_text}".rstrip()
    out.note(f"{status}, {response.latency_ms:.1f} ms, {response.body_bytes} B", "faint")
    if not out.json:
        exact = response.body_hex or ""  # With a secret masked in it, it is hex no longer.
        out.body(response.body, bytes.fromhex(exact) if exact.isascii() else b"")
    if response.truncated:
        out.warn([problem("cli.body_cut", size=response.body_bytes)])


def _show_exchange(out: Output, exchange: WsResult) -> None:
    handshake, words = exchange.handshake, out.words
    out.note(words.text("cli.connected", url=handshake.url, ms=handshake.ms), "faint")
    if exchange.sent is not None:
        out.note(words.text("step.sent", count=exchange.sent, target=handshake.peer), "faint")
    if (reply := exchange.reply) and not out.json:
        out.body(f"{reply.text if reply.kind == 'text' else reply.hex}\n")
