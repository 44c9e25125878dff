"""`signallab import`."""

from typing import Annotated

from typer import Argument, Option

from cli_front.options import EngineFlags, Replace
from cli_front.output import Output
from signallab.documents.files import document_text
from signallab.importing import ImportOptions, Kind
from signallab.importing.formats import Fetching, import_source, is_url
from signallab.preparing.sources import checked
from signallab.runtime.outputs import write_output


async def import_(
    *,
    source: Annotated[
        str,
        Argument(
            help="OpenAPI, HAR, Postman, WireMock or an access log, as a file, a URL "
            "or - for stdin. Or a curl line."
        ),
    ],
    kind: Annotated[
        Kind | None, Option("--as", help="[default: journey; emulator for WireMock]")
    ] = None,
    base_url: Annotated[
        str | None, Option(metavar="URL", help="Send here, not to the source's own origin.")
    ] = None,
    writes: Annotated[
        bool, Option("--writes", help="OpenAPI, log: also the requests that change something.")
    ] = False,
    host: Annotated[
        list[str] | None, Option(metavar="NAME", help="HAR: keep this other site too. Repeatable.")
    ] = None,
    assets: Annotated[
        bool, Option("--assets", help="HAR: also fetch images, scripts and styles.")
    ] = False,
    env: Annotated[
        str | None, Option(metavar="FILE", help="Postman: the values of this environment.")
    ] = None,
    users: Annotated[int | None, Option(metavar="N", help="Add a load of this many users.")] = None,
    seconds: Annotated[
        float | None, Option(metavar="S", help="That load's length. [default: 30; all of a log]")
    ] = None,
    speed: Annotated[
        float | None, Option(metavar="X", help="Log: replay it this many times as fast.")
    ] = None,
    output: Annotated[
        str | None,
        Option(
            "-o", "--output", metavar="FILE", help="JSON, or YAML by the ending. [default: stdout]"
        ),
    ] = None,
    replace: Replace = False,
    engine: EngineFlags,
    out: Output,
) -> None:
    """Make a journey or an emulator from what you have. Nothing is sent, but to fetch a URL."""
    options = checked(
        ImportOptions,
        kind=kind,
        base_url=base_url,
        writes=writes,
        hosts=host,
        assets=assets,
        env=env,
        users=users,
        seconds=seconds,
        speed=speed,
    )
    if is_url(source):
        fetching = Fetching(source)
        async with engine.client() as client:
            imported = fetching.imported(await client.call(fetching.command), options)
    else:
        imported = import_source("/dev/stdin" if source == "-" else source, options)
    out.warn(imported.warnings)
    if output:
        content = document_text(imported.document, output).encode(errors="replace")
        out.line(str(write_output(output, content, replace=replace)))
    if out.json:
        out.data(imported)
    elif not output:
        out.data(imported.document, indent=2)
    for sentence in imported.sentences(out.words):
        out.note(sentence)
