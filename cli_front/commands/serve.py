"""`signallab serve` and `signallab token`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cli_front.options import LocalEngine
from cli_front.output import Output
from signallab.addresses import parse_bind
from signallab.client.tokens import kept_token, new_token, read_token
from signallab.errors import located
from signallab.options import DEFAULT_MAX_JOBS


def serve(
    out: Output,
    engine: LocalEngine,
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
) -> None:
    """Run a lab host, on which other machines work with --server."""
    from http_front import main
    from http_front.access import Access
    from http_front.notify import notifier
    from http_front.serving import server_tls

    options = engine.options(max_jobs)
    with located(field="--listen"):
        address = parse_bind(listen)
    secret = read_token(token_file)
    if generate_token and not secret:
        secret = kept_token(Path(options.data_dir) / "token")
    access, tls = Access(secret, allowed_host or ()), server_tls(tls_cert, tls_key)
    companions = [] if notify is None else [notifier(notify, out.words)]
    main.serve(options, address, access, tls, companions)


def token(out: Output) -> None:
    """Print a new token for a lab host."""
    made = new_token()
    out.result({"token": made}, made)
