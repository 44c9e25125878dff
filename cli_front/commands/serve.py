"""`signallab serve` and `signallab token`."""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from msgspec.structs import replace
from typer import Option

from cli_front.options import HostEngineFlags
from cli_front.output import Output
from signallab.client import Client
from signallab.client.tokens import kept_token, new_token, read_token
from signallab.errors import located
from signallab.network.addresses import parse_bind
from signallab.settings import DEFAULT_MAX_JOBS, EngineOptions


def serve(
    out: Output,
    engine: HostEngineFlags,
    listen: Annotated[
        str, Option(metavar="IP:PORT", envvar="SIGNALLAB_LISTEN", help="Where to listen.")
    ] = "127.0.0.1:1430",
    token_file: Annotated[
        str | None,
        Option(metavar="PATH", help="The token. [env: SIGNALLAB_TOKEN_FILE, SIGNALLAB_TOKEN]"),
    ] = None,
    generate_token: Annotated[
        bool,
        Option("--generate-token", help="If none is given, keep one as token in the data folder."),
    ] = False,
    allowed_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name that clients use. Repeatable.")
    ] = None,
    tls_cert: Annotated[
        Path | None, Option(metavar="PATH", help="Serve HTTPS with this PEM certificate chain.")
    ] = None,
    tls_key: Annotated[
        Path | None, Option(metavar="PATH", help="Its key, if the same file does not hold it.")
    ] = None,
    max_jobs: Annotated[
        int, Option(metavar="N", min=1, max=65_536, help="How many jobs may run at once.")
    ] = DEFAULT_MAX_JOBS,
    notify: Annotated[
        str | None,
        Option(metavar="RECIPIENT", help="Tell this Signal number or UUID of each failed run."),
    ] = None,
    start: Annotated[
        Path | None,
        Option(metavar="FILE", help="Emulators and relays to keep running, also after a crash."),
    ] = None,
    keep_runs: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Keep only the newest N reports and N exports."),
    ] = None,
    allow_watch: Annotated[
        bool, Option("--allow-watch", help="Let loads watch this machine's processes by watch_pid.")
    ] = False,
) -> None:
    """Run a lab host: a page for people, /mcp for assistants, and an API for --server."""
    from cli_front.standing import read_standing
    from http_front import main
    from http_front.access import Access
    from http_front.notify import notifier
    from http_front.serving import server_tls

    options = replace(
        engine.options(max_jobs), keep_runs=keep_runs, allow_watch=allow_watch, lasting_job_ids=True
    )
    with located(field="--listen"):
        address = parse_bind(listen)
    secret = read_token(token_file)
    token_path = Path(options.data_dir) / "token" if generate_token and not secret else None
    if token_path:
        secret = kept_token(token_path)
    access, tls = Access(secret, allowed_host or ()), server_tls(tls_cert, tls_key)
    companions = [] if notify is None else [notifier(notify, out.words)]
    standing, warnings = read_standing(start, options.data_dir) if start else ([], [])
    out.warn(warnings)
    setup = main.Setup(
        options=options,
        listen=address,
        access=access,
        mcp=partial(_tools, out.language, options),
        tls=tls,
        companions=companions,
        standing=standing,
        token_path=token_path,
    )
    main.serve(setup)


@asynccontextmanager
async def _tools(language: str, options: EngineOptions, client: Client) -> AsyncIterator[Any]:
    """The MCP endpoint. The SDK's import is slow, so a thread does it while the host goes on."""
    await asyncio.to_thread(importlib.import_module, "mcp_front.http")
    from mcp_front.http import http_endpoint
    from mcp_front.tool import Settings

    settings = Settings(language=language, data_dir=options.data_dir, keep_runs=options.keep_runs)
    async with http_endpoint(client, settings) as app:
        yield app


def token(out: Output) -> None:
    """Print a new token for a lab host."""
    made = new_token()
    out.result({"token": made}, made)
