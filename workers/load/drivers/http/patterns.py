"""A varying request as a pattern with holes, so that making one costs little more than its values.

The request is prepared once, with a marker word in place of each value. A value that would not
simply stand where its marker does sends that one request the long way, through `prepare`.
"""

import re
from collections.abc import Callable
from typing import Any, Literal

from signallab.documents import field_rules
from signallab.documents.fields import Text, rewritten
from signallab.documents.varying import holes_of
from signallab.errors import LabError, located
from signallab.protocols.http.request import Request
from signallab.templating import MAX_RENDERED, Expression, Scope, as_str
from workers.load.drivers.http.heads import serialized
from workers.load.setting import Setting
from workers.protocols.http.requests import Prepared, prepare

_MARKER = re.compile(r"signallab(\d+)hole")
_SERVER = re.compile(r"[^/]*//[^/?#]*")
_SAFE = r"\w!$%&'()*+,:;=@~\-"
#: Each says whether a value can stand as it is. In a URL it must not make a `.` or `..` segment.
_fits_url = re.compile(rf"[{_SAFE}](?:[{_SAFE}.]++|/(?!\.))*+", re.ASCII).fullmatch
_fits_header = re.compile(r"[!-~]++(?: ++[!-~]++)*+").fullmatch

Fits = Callable[[str], object] | None


class RequestPattern:
    """A request whose fixed parts are ready, so that only its values are filled in.

    Use `of`, which gives None for a request that has no such pattern.
    """

    def __init__(
        self, marked: Request, prepared: Prepared, holes: list[tuple[Expression, Fits]]
    ) -> None:
        self.prepared = prepared
        self._marked = marked
        headers, body = prepared.headers, ""
        if marked.body is not None and _MARKER.search(marked.body):
            body = marked.body
            headers = [*headers[:-1], (headers[-1][0], _marker(len(holes)).encode())]
        self._fixed_body = b"" if body else prepared.body
        head = serialized(prepared._replace(headers=headers, body=b"")).decode()
        #: Literal texts, with a place for a value between each two. `fill` writes into them.
        self._head: list[str] = _MARKER.split(head)
        self._body: list[str] = _MARKER.split(body) if body else []
        places = {
            int(pieces[at]): (pieces, at)
            for pieces in (self._head, self._body)
            for at in range(1, len(pieces), 2)
        }
        self._length_at = places[len(holes)][1] if body else 0
        # A hole has no place if its header was replaced, or if it follows a `#` in the URL.
        self._holes = [(*hole, *places.get(n, ([""], 0))) for n, hole in enumerate(holes)]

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
        all_fit = True
        for expression, fits, pieces, at in self._holes:
            value = expression(scope)
            if type(value) is int:
                pieces[at] = f"{value}"
                continue
            pieces[at] = value = value if type(value) is str else as_str(value)
            if fits and not (value.isascii() and value.isalnum()) and not fits(value):
                all_fit = False
        if not all_fit:
            return self._the_long_way([pieces[at] for _, _, pieces, at in self._holes])
        if not self._body:
            return "".join(self._head).encode() + self._fixed_body
        body = "".join(self._body).encode()
        if len(body) > MAX_RENDERED:
            raise LabError("template.too_large", field=("request", "body"), max=MAX_RENDERED)
        self._head[self._length_at] = f"{len(body)}"
        return "".join(self._head).encode() + body

    def _the_long_way(self, values: list[str]) -> Prepared:
        def filled(text: Text) -> Any:
            with located(field=text.path):
                return text.check(_MARKER.sub(lambda hole: values[int(hole[1])], text.value))

        return prepare(rewritten(self._marked, filled, ("request",)))


def _marker(number: int) -> str:
    return f"signallab{number}hole"


def _test_for(text: Text) -> Fits | Literal[False]:
    """False for a text whose values do not appear in the request as they are."""
    if text.path == ("request", "url"):
        return _fits_url
    if text.path == ("request", "body"):
        return None
    is_header = text.rule is field_rules.header_value and text.path[1] in ("headers", "auth")
    return _fits_header if is_header else False
