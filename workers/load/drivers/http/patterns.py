"""A varying request as a pattern with holes, so that making one costs little more than its values.

The request is prepared once, with a marker word in place of each value. A value that would not
simply stand where its marker does sends that one request the long way, through `prepare`.
"""

import re
from collections.abc import Callable
from typing import Any, Literal

from signallab.documents import forms
from signallab.documents.fields import Text, rewritten
from signallab.documents.messages import Request
from signallab.errors import LabError, located
from signallab.load.varying import holes_of
from signallab.templating import MAX_RENDERED, Expression, Scope, as_str
from workers.load.drivers.http.heads import serialized
from workers.load.setting import Setting
from workers.protocols.http.requests import Prepared, prepare

_MARKER = re.compile(r"signallab(\d+)hole")
_SERVER = re.compile(r"[^/]*//[^/?#]*")
#: Each finds what makes a value unfit to stand as it is.
_in_url = re.compile(r"[^\w!$%&'()*+,./:;=@~-]|^[./]|/\.|^$", re.ASCII).search
_in_header = re.compile(r"[^ -~]|^ | $|^$").search

Unfit = Callable[[str], object] | None


class RequestPattern:
    """Use `of`, which gives None for a request that has no such pattern."""

    def __init__(
        self, marked: Request, prepared: Prepared, holes: list[tuple[Expression, Unfit]]
    ) -> None:
        self.prepared = prepared
        self._marked = marked
        self._holes = holes
        headers, self._body = prepared.headers, None
        if marked.body is not None and _MARKER.search(marked.body):
            self._body = _format_of(marked.body).format
            headers = [*headers[:-1], (headers[-1][0], _marker(len(holes)).encode())]
        self._fixed_body = b"" if self._body else prepared.body
        head = serialized(prepared._replace(headers=headers, body=b""))
        self._head = _format_of(head.decode()).format

    @classmethod
    def of(cls, request: Request, varying: list[Text], setting: Setting) -> "RequestPattern | None":
        """`request` still has its `varying` texts as they were written."""
        tests = {(text.path, text.value): _test_for(text) for text in varying}
        if False in tests.values():
            return None
        holes: list[tuple[Expression, Any]] = []
        scope = setting.scope()

        def mark(text: Text) -> str:
            if (text.path, text.value) not in tests:
                return text.value
            marked, own = holes_of(text.value)
            for hole in own:
                if any(setting.varies(use) or use.name == "node" for use in hole.uses):
                    marked += _marker(len(holes)) + hole.after
                    holes.append((hole.expression, tests[text.path, text.value]))
                else:  # Such as the parameter that names the server.
                    marked += as_str(hole.expression(scope)) + hole.after
            return marked

        marked = rewritten(request, mark, ("request",))
        server = _SERVER.match(marked.url)
        if not server or _MARKER.search(server[0]):
            return None
        return cls(marked, prepare(marked), holes)

    def fill(self, scope: Scope) -> bytes | Prepared:
        """The request's bytes, or what `prepare` made of it. This is a hot path."""
        values, fits = [], True
        for expression, unfit in self._holes:
            value = expression(scope)
            if type(value) is not int:
                if type(value) is not str:
                    value = as_str(value)
                if unfit and unfit(value):
                    fits = False
            values.append(value)
        if not fits:
            return self._the_long_way(values)
        if self._body is None:
            return self._head(*values).encode() + self._fixed_body
        body = self._body(*values).encode()
        if len(body) > MAX_RENDERED:
            raise LabError("template.too_large", field=("request", "body"), max=MAX_RENDERED)
        return self._head(*values, len(body)).encode() + body

    def _the_long_way(self, values: list[Any]) -> Prepared:
        def filled(text: Text) -> Any:
            with located(field=text.path):
                return text.check(_MARKER.sub(lambda hole: str(values[int(hole[1])]), text.value))

        return prepare(rewritten(self._marked, filled, ("request",)))


def _marker(number: int) -> str:
    return f"signallab{number}hole"


def _format_of(marked: str) -> str:
    return _MARKER.sub(r"{\1}", marked.replace("{", "{{").replace("}", "}}"))


def _test_for(text: Text) -> Unfit | Literal[False]:
    """False for a text whose values do not appear in the request as they are."""
    if text.path == ("request", "url"):
        return _in_url
    if text.path == ("request", "body"):
        return None
    is_header = text.form is forms.header_value and text.path[1] in ("headers", "auth")
    return _in_header if is_header else False
