"""Nodes that send or wait for HTTP requests."""

from typing import Annotated, Any

from signallab.documents import field_rules
from signallab.documents.fields import about
from signallab.documents.messages import Bind, Method, Name
from signallab.documents.nodes import ANY_VARIABLE, Send, Wait
from signallab.protocols.http.request import Condition, Request
from signallab.scripts.files import Code


class Http(Send):
    """Sends a request, following redirects. Any status passes: check it in the next node."""

    schemes = ("http", "https")
    example = {"request": {"method": "GET", "url": "http://127.0.0.1:8080/health"}}

    request: Request
    before: Annotated[Code, about("FILE.py:FUNCTION(user, request) changes it")] | None = None

    @classmethod
    def from_url(cls, url: str, body: Any, given: dict[str, Any]) -> list[dict[str, Any]]:
        request = {"method": "GET", "url": url} | given | ({} if body is None else {"body": body})
        return [{"type": "http", "request": request}]

    def sets(self, port: str) -> tuple[str, ...]:
        return (ANY_VARIABLE,) if self.before else ()

    def shown_target(self) -> str:
        return self.request.url


class WaitHttp(Wait, kw_only=True):
    """Waits for a request at the run's HTTP emulator on `bind`, else at a listener that answers
    204. Stores method, path, query, headers, body, json, params, from, ms."""

    example = {"bind": "127.0.0.1:8090", "method": "POST", "path": "/hooks/:id"}

    bind: Bind
    method: Method = "ANY"
    path: Annotated[str, about(scope="run", rule=field_rules.route_path)] = "/*"
    when: Annotated[list[Condition], about(max_length=16)] = []
    variable: Name = "request"
