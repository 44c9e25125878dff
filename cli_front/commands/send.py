"""`signallab send` and `signallab fire`. A protocol's flags derive from its declaration."""

import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast

from typer import Argument, Option

from cli_front.declaring import Body, takes_negative_numbers
from cli_front.options import EngineFlags, LibraryPath
from cli_front.output import Output
from cli_front.replies import save_body, show
from cli_front.send_flags import SendFlags, send_flags
from signallab.command_types import SingleSend
from signallab.commands.runs import ExperimentRun
from signallab.errors import LabError
from signallab.library.libraries import signal_library
from signallab.preparing.sweeps import sweep
from signallab.problems import Exit, Problem
from signallab.protocols.grpc.nodes import parse_server, split_url
from signallab.protocols.grpc.send import GrpcOptions
from signallab.protocols.http.send import HttpOptions
from signallab.protocols.osc.parts import typed_osc_arg
from signallab.protocols.osc.send import OscOptions
from signallab.protocols.sending import SendOptions, declarations
from signallab.text import cut

R = TypeVar("R")

_OSC_TYPES = {"i": "int", "f": "float", "d": "double", "h": "long", "s": "str", "b": "blob"}
_OSC_CONSTANTS = {"T": True, "F": False, "N": None}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")

#: The commands of `send`, by protocol.
send: dict[str, Body] = {}


def _sends(sending: type[SendOptions], *, but: tuple[str, ...] = ()) -> Callable[[Body], Body]:
    """Make a function a protocol's command, unless it has one. `flags` then has its options."""

    def register(body: Body) -> Body:
        body.__annotations__["flags"] = send_flags(sending, but=but)
        body.__doc__ = f"{sending.summary}\n\n    {body.__doc__ or ''}".strip()
        return send.setdefault(sending.name(), body)

    return register


@_sends(HttpOptions)
async def http(
    *,
    flags: SendFlags,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Save the whole body here.")
    ] = None,
    engine: EngineFlags,
    out: Output,
) -> Exit:
    sending = cast(HttpOptions, flags.read())
    command = sending.command()
    command.download = output is not None
    response = await _ask(command, engine, out)
    if output in (None, "-"):
        show(command, response, out)
    else:
        save_body(response, command, str(output), out)
    return _verdict(sending.failure(response), out)


@_sends(GrpcOptions)
async def grpc(*, flags: Any, engine: EngineFlags, out: Output) -> Exit:
    server = parse_server(split_url(flags.target)[0])[0]
    return await _perform(flags.read({"expect_status": "OK"}, f"grpc://{server}"), engine, out)


@_sends(OscOptions, but=("address", "args", "bundle"))
@takes_negative_numbers
async def osc(
    *,
    flags: SendFlags,
    address: Annotated[str, Argument(metavar="ADDRESS")],
    args: Annotated[list[str] | None, Argument(metavar="[ARG]...")] = None,
    bundle: Annotated[
        bool, Option("--bundle", help="Send a bundle: each word that begins with / is an address.")
    ] = False,
    engine: EngineFlags,
    out: Output,
) -> Exit:
    """Whole numbers are ints, decimals are floats, T, F and N are true, false and nil, and the rest
    are strings. A prefix chooses the type: i: f: d: (double) h: (long) s: b: (blob, in hex).
    A sweep renders templates, such as '{{wave(sine, hz=0.5, min=0, max=1)}}'.
    """
    messages: list[dict[str, Any]] = [{"address": address, "args": []}]
    for word in args or ():
        if bundle and word.startswith("/"):
            messages.append({"address": word, "args": []})
        else:
            messages[-1]["args"].append(_osc_argument(word))
    sending = cast(OscOptions, flags.read({"bundle": messages} if bundle else messages[0]))
    if sending.seconds is None:
        return await _perform(sending, engine, out)
    return await _sweep(sweep(sending), engine, out)


async def _sweep(command: ExperimentRun, engine: EngineFlags, out: Output) -> Exit:
    from cli_front.runs.batch import Batch  # A single send starts sooner without these.
    from cli_front.runs.plan import PlannedRun
    from cli_front.runs.records import Records

    async with engine.connected() as client:
        return await Batch(client, [PlannedRun(command)], out).perform(Records())


def _osc_argument(word: str) -> Any:
    """Read one word of the command line as a typed OSC argument."""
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


# Every other protocol needs only its flags.
for _sending in declarations():

    @_sends(_sending)
    async def _plain(*, flags: SendFlags, engine: EngineFlags, out: Output) -> Exit:
        return await _perform(flags.read(), engine, out)


async def fire(
    *,
    signal: Annotated[str, Argument(metavar="SIGNAL", help="Its id, or its name in any case.")],
    library: LibraryPath = None,
    engine: EngineFlags,
    out: Output,
) -> Exit:
    """Send a signal from the library."""
    signals = signal_library(library, engine.data_dir)
    out.warn(signals.warnings)
    found = signals.find(signal)
    command = found.body.command()
    return _verdict(show(command, await _ask(command, engine, out), out, fired=found.id), out)


async def _ask(command: SingleSend[R], engine: EngineFlags, out: Output) -> R:
    """The engine's reply to one command."""
    async with engine.connected() as client:
        _ = out.words  # The catalogue loads while the engine starts.
        return await client.call(command)


async def _perform(sending: SendOptions, engine: EngineFlags, out: Output) -> Exit:
    """Send, and print what came of it."""
    command = sending.command()
    reply = await _ask(command, engine, out)
    return _verdict(show(command, reply, out) or sending.failure(reply), out)


def _verdict(failure: Problem | None, out: Output) -> Exit:
    """The exit code of a send, after printing why it failed if it did."""
    return out.failure([failure], Exit.FAILED) if failure else Exit.PASSED
