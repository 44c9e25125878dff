"""`signallab messenger` and `signallab doorbell`, also as `signal-mcp` and `signal-notify`."""

import sys
from typing import Annotated, NoReturn

from typer import Option

from cli_front.declaring import declare
from cli_front.main import execute
from cli_front.output import Output
from signallab.client.embedded import EmbeddedClient
from signallab.errors import located
from signallab.network.addresses import parse_bind
from signallab.settings import engine_options, messenger_settings, second_client_settings


def messenger(out: Output) -> None:
    """Serve the Signal messenger to an assistant, over MCP on stdin and stdout.

    It starts SIGNAL_CLI_BIN (signal-cli) for SIGNAL_ACCOUNT, or connects to the daemon at
    SIGNAL_CLI_SOCKET or SIGNAL_CLI_TCP. SIGNAL_ALLOWED_RECIPIENTS limits whom it may write to.
    """
    from mcp_front.main import serve
    from mcp_front.messenger.tools import MESSENGER
    from mcp_front.tool import Settings

    messenger_settings()  # A wrong variable is refused now, not at the first call.
    serve(lambda: EmbeddedClient(engine_options()), Settings(language=out.language), MESSENGER)


async def doorbell(
    listen: Annotated[
        str, Option(metavar="IP:PORT", envvar="SIGNAL_NOTIFY_LISTEN", help="Where to listen.")
    ] = "127.0.0.1:7386",
) -> None:
    """Tell HTTP clients that a Signal message came, and nothing about it.

    It connects to the daemon at SIGNAL_CLI_SOCKET or SIGNAL_CLI_TCP.
    """
    from http_front.doorbell import serve_doorbell

    settings = second_client_settings()
    with located(field="--listen"):
        address = parse_bind(listen)
    async with EmbeddedClient(engine_options()) as client:
        await serve_doorbell(client, settings, address)


def signal_mcp() -> NoReturn:
    """The entry point of `signal-mcp`."""
    execute(declare("signal-mcp", messenger), "signal-mcp", sys.argv[1:])


def signal_notify() -> NoReturn:
    """The entry point of `signal-notify`."""
    execute(declare("signal-notify", doorbell), "signal-notify", sys.argv[1:])
