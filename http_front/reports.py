"""`/api/report`: a stored run, or two sides of a comparison, as one HTML page or as CSV."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response

from http_front.host import Host
from http_front.page.routes import HEADERS, words_for
from signallab.commands.comparisons import ExperimentCompare
from signallab.commands.runs import RunReport
from signallab.exporting import exported

#: A report holds text from the systems that were tested, so it gets no script and no origin.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; sandbox"


async def report_page(host: Host, request: Request) -> Response:
    """The page for the run `?a=`, or for its comparison with `?b=`. `?format=csv` gives rows."""
    words = words_for(request)
    a, b = request.query_params.get("a", ""), request.query_params.get("b")
    comparison = await host.call(ExperimentCompare(a, b)) if b else None
    names = [comparison.a.name, comparison.b.name] if comparison else [a]
    runs = [(name, await host.call(RunReport(name))) for name in names]
    kind = "csv" if request.query_params.get("format") == "csv" else "html"
    content = await asyncio.to_thread(exported, kind, runs, words, comparison)
    headers = HEADERS | {"Content-Security-Policy": _POLICY}
    return Response(content, headers=headers, media_type=f"text/{kind}")
