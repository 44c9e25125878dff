"""What the `send` commands of all protocols share."""

from functools import singledispatch
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from cli_front.options import Engine
from cli_front.output import Output
from cli_front.request_options import User as User
from signallab.command_types import SingleSend
from signallab.problems import Exit, Problem

R = TypeVar("R")

Target = Annotated[str, Argument(metavar="HOST:PORT")]
Url = Annotated[str, Argument(metavar="URL")]
Text = Annotated[str | None, Option("--text", metavar="TEXT", help="Send this text.")]
Hex = Annotated[str | None, Option("--hex", metavar="HEX", help="Send these bytes: 'de ad'.")]


@singledispatch
def show(command: SingleSend[Any], reply: Any, out: Output, **more: str) -> Problem | None:
    """Print a reply, and say what failed. Each protocol registers its own way."""
    raise TypeError(f"no way to show the reply to {command.command_name()}")


async def ask(command: SingleSend[R], engine: Engine, out: Output) -> R:
    """The engine's reply to one command."""
    async with engine.connected() as client:
        _ = out.words  # The catalogue loads while the engine starts.
        return await client.call(command)


async def deliver(command: SingleSend[Any], engine: Engine, out: Output, **more: str) -> Exit:
    """Send, and print what came of it. `more` is added to the JSON event."""
    failure = show(command, await ask(command, engine, out), out, **more)
    return out.failure([failure], Exit.FAILED) if failure else Exit.PASSED
