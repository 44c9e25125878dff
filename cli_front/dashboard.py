"""`--dashboard`: watch a command's runs in a browser."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from typer import Option

from cli_front.options import RunEngineFlags
from cli_front.output import Output
from signallab.client import Client

Dashboard = Annotated[
    bool, Option("--dashboard", help="Serve a live page on this machine, and print its URL.")
]


@asynccontextmanager
async def watched_client(
    engine: RunEngineFlags, out: Output, wanted: bool
) -> AsyncIterator[Client]:
    """The engine's client. If a page is `wanted`, its URL is told first; a lab host has its own."""
    if wanted and not engine.server:
        from http_front.access import Access
        from http_front.dashboard import dashboard
        from signallab.client.tokens import read_token

        async with dashboard(engine.options(), Access(read_token(engine.token_file))) as served:
            client, url = served
            _announce(url, out)
            yield client
        return
    async with engine.connected() as connected:
        if wanted:
            _announce(getattr(connected, "url", ""), out)
        yield connected


def _announce(base: str, out: Output) -> None:
    url = f"{base}/#/live"
    out.event("dashboard", url=url)
    out.note(out.words.text("cli.dashboard", url=url), "heading")
