"""The options of a single HTTP request."""

from typing import Annotated, Any

from signallab.documents.messages import Status
from signallab.documents.options import option
from signallab.network.addresses import with_scheme
from signallab.problems import Problem, problem
from signallab.protocols.http.commands import HttpRequest, HttpResponse
from signallab.protocols.http.request import Request
from signallab.protocols.sending import INTEGER, OBJECT, SendOptions


class HttpOptions(SendOptions, kw_only=True):
    """Send one HTTP request, and get the status, latency, headers and the body's first 16 KiB."""

    summary = "Send one HTTP request. The body goes to stdout, and the status to stderr."
    node = Request
    positional = {"method": "METHOD", "url": "URL"}
    #: These let an imported journey behave like the tool that it came from.
    left_out = ("redirect_method", "omit_headers")
    may_be_empty = ("body",)
    marks = {
        "form": option(schema=OBJECT),
        "multipart": option(schema=OBJECT | {"description": '{name: text or {"file": path}}'}),
        "reuse": option(help="Open a connection for each request."),
        "follow_redirects": option("--no-follow", help="Do not follow redirects."),
    }

    expect_status: Annotated[
        Status | None, option(help="Fail on any other status.", schema=INTEGER)
    ] = None

    @classmethod
    def accept(cls, value: dict[str, Any]) -> Any:
        """As in curl, a URL needs no scheme. An empty body gives way to any other kind of body."""
        if isinstance(value.get("url"), str):
            value = value | {"url": with_scheme(value["url"])}
        if value.get("body") == "" and any(map(value.get, ("body_file", "form", "multipart"))):
            value = value | {"body": None}
        return Request.accept(value)

    def command(self) -> HttpRequest:
        return HttpRequest(self.build(Request, redirect_method="usual", omit_headers=[]))

    def failure(self, reply: HttpResponse) -> Problem | None:
        if not reply.status:
            return reply.failure(self.value("url"))
        if self.expect_status not in (None, reply.status):
            return problem("cli.status", actual=reply.status, expected=self.expect_status)
        return None
