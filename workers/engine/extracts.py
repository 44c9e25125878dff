"""The operation of an `extract`, for each place that it can read from. All are hot paths."""

from typing import Any
from urllib.parse import parse_qs, urlsplit

from signallab.documents.rendering import filled
from signallab.errors import LabError
from signallab.templating.markup import find_css, find_xpath
from signallab.templating.matching import all_matches, first_match, is_utf8, regex
from signallab.text import as_text, cut, nearest
from workers.engine.answers import Answer, excerpt, whole_body
from workers.engine.assignments import Assignment
from workers.engine.checks import Check, header_of, response_of
from workers.engine.context import Context
from workers.engine.json_bodies import JsonFinder, keepable
from workers.engine.user import Operation, User


class KeepMatch(Check):
    """Keeps a part of the latest response in a variable. Each source supplies `find`."""

    def __init__(self, node: Any, context: Context, then: Operation, otherwise: Operation) -> None:
        self._variable: str = node.variable
        self._take: str | None = node.take
        #: Whether all matches are needed, and not only the first.
        self._needs_all = node.take in ("random", "all")
        self._default = None if node.default is None else Assignment(node.variable, node.default)
        Check.__init__(self, node, context, then, otherwise)
        self._expr = self.node.expr

    def run(self, user: User) -> Operation | None:
        response = response_of(user)
        try:
            value = self._value(user, response, filled(self._expr, user.scope))
        except LabError as error:
            raise LabError(error.problem.at(field="expr")) from None
        user.keep(self._variable, value)
        if user.tracer is not None:
            facts = {"name": self._variable, "value": cut(as_text(value))}
            user.tracer.note("step.extracted", facts)
        return self.then

    def _value(self, user: User, response: Answer, expr: str) -> Any:
        matches = self.find(user, response, expr)
        count = len(matches)
        if not count and self._default is not None:
            try:
                return self._default.value(user.scope)
            except LabError as error:
                raise LabError(error.problem.at(field="default")) from None
        if self.gives_list(expr):
            return keepable(matches)
        if not count:
            raise self.missing(response, expr)
        return keepable(matches[user.scope.draw() % count if self._needs_all else 0])

    def find(self, user: User, response: Answer, expr: str) -> list[Any]:
        """The matches, in order. Unless it `_needs_all`, the first is enough."""
        raise NotImplementedError

    def gives_list(self, expr: str) -> bool:
        return self._take == "all"

    def missing(self, response: Answer, expr: str) -> LabError:
        """The error for when there is no match."""
        return LabError("extract.no_match", pattern=cut(expr), detail=excerpt(response))


class _Status(KeepMatch):
    def find(self, user: User, response: Answer, expr: str) -> list[Any]:
        return [response.status()]


class _Body(KeepMatch):
    def find(self, user: User, response: Answer, expr: str) -> list[Any]:
        return [whole_body(response).decode(errors="replace")]


class _Header(KeepMatch):
    """Without `take`, the values of a header that comes several times are one text."""

    def find(self, user: User, response: Answer, expr: str) -> list[Any]:
        if self._take is None:
            joined = header_of(response, expr)
            return [] if joined is None else [joined]
        values = response.header_values(expr.strip().lower().encode())
        return [each.decode(errors="replace") for each in values]

    def missing(self, response: Answer, expr: str) -> LabError:
        return LabError("extract.header_missing", name=cut(expr))


class _Cookie(KeepMatch):
    """It comes from the jar, whichever answer set it."""

    def find(self, user: User, response: Answer, expr: str) -> list[Any]:
        value = user.cookies.value_of(expr.strip().encode())
        return [] if value is None else [value.decode(errors="replace")]

    def missing(self, response: Answer, expr: str) -> LabError:
        return LabError("extract.cookie_missing", name=cut(expr.strip()))


class _Url(KeepMatch):
    """Where the request ended after its redirects, or one parameter of that query."""

    def find(self, user: User, response: Answer, expr: str) -> list[Any]:
        return _query_of(response).get(expr, []) if expr else [response.url()]

    def missing(self, response: Answer, expr: str) -> LabError:
        near = nearest(expr, _query_of(response))
        return LabError("extract.query_missing", key=cut(expr), url=cut(response.url()), **near)


def _query_of(response: Answer) -> dict[str, list[str]]:
    return parse_qs(urlsplit(response.url()).query, keep_blank_values=True)


class _Regex(KeepMatch):
    def prepare(self) -> None:
        self._regex = regex(self.node.expr)

    def find(self, user: User, response: Answer, expr: str) -> list[Any]:
        content = response.content()
        subject = content if is_utf8(content) else response.text().encode()
        found = None if self._needs_all else first_match(self._regex, subject)
        if found is not None:
            return [found.decode(errors="replace")]
        whole_body(response)  # A match may be in what was cut off.
        matches = all_matches(self._regex, subject) if self._needs_all else []
        return [each.decode(errors="replace") for each in matches]


class _InMarkup(KeepMatch):
    def trees_of(self, response: Answer) -> dict[object, Any]:
        """A tree is large, so the answer keeps it only if the next step can use it too."""
        trees = response.trees or {}
        response.trees = trees if isinstance(self.then, _InMarkup) else None
        return trees


class _Css(_InMarkup):
    def find(self, user: User, response: Answer, expr: str) -> list[Any]:
        html, trees = whole_body(response), self.trees_of(response)
        return find_css(
            html, expr, self.node.attribute, only_first=not self._needs_all, trees=trees
        )

    def missing(self, response: Answer, expr: str) -> LabError:
        attribute = self.node.attribute
        return KeepMatch.missing(self, response, f"{expr}[{attribute}]" if attribute else expr)


class _Xpath(_InMarkup):
    def find(self, user: User, response: Answer, expr: str) -> list[Any]:
        is_html = "text/html" in (header_of(response, "content-type") or "").lower()
        return find_xpath(
            whole_body(response), expr, is_html=is_html, trees=self.trees_of(response)
        )


class _Json(KeepMatch):
    def prepare(self) -> None:
        self._finder = JsonFinder(self.node.expr)

    def find(self, user: User, response: Answer, expr: str) -> list[Any]:
        return self._finder.find(response, expr, self._needs_all)

    def gives_list(self, expr: str) -> bool:
        return self._take == "all" or (self._take is None and not self._finder.is_plain(expr))

    def missing(self, response: Answer, expr: str) -> LabError:
        return self._finder.missing(response, expr)


#: By an extract's `from`.
EXTRACTS: dict[str, type[KeepMatch]] = {
    "status": _Status,
    "body": _Body,
    "header": _Header,
    "cookie": _Cookie,
    "url": _Url,
    "regex": _Regex,
    "css": _Css,
    "xpath": _Xpath,
    "json": _Json,
}
