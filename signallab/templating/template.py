"""A compiled template."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from signallab.errors import LabError
from signallab.runtime import octets
from signallab.templating import escaping
from signallab.templating.functions import Encoded
from signallab.templating.names import Use
from signallab.templating.scope import Expression, Scope
from signallab.templating.values import MAX_RENDERED, as_bytes, as_str

#: Each finds whether a URL, up to one of its holes, has come as far as that place.
_in_query_value = re.compile(r"[?&][^&=#]*=[^&#]*\Z").search
_in_path = re.compile(r"[^/]/(?!/)[^#]*\Z|\?[^#]*\Z").search


class Hole(NamedTuple):
    """One `{{expression}}` of a template, and the literal text after it."""

    expression: Expression
    #: As it was written, without its braces.
    source: str
    uses: list[Use]
    after: str


class Template:
    """Text that begins with `first`, and goes on with each of its `holes`."""

    def __init__(self, first: str, holes: list[Hole]) -> None:
        self.first = first
        self.holes = holes
        #: What its expressions read.
        self.uses = list(dict.fromkeys([use for hole in holes for use in hole.uses]))
        #: The expression, if the template is just that.
        self.sole = holes[0].expression if len(holes) == 1 and not first + holes[0].after else None
        self._expressions = [hole.expression for hole in holes]
        # The literals, with a place for a value between each two.
        self._texts = [first] + [text for hole in holes for text in ("", hole.after)]
        self._data = [text.encode(errors="surrogatepass") for text in self._texts]

    def render(self, scope: Scope) -> str:
        """The text. A hot path."""
        texts, size, at = self._texts[:], 0, 1
        for expression in self._expressions:
            texts[at] = text = as_str(expression.evaluate(scope))
            size, at = _within_limit(size + len(text)), at + 2
        return "".join(texts)

    def render_bytes(self, scope: Scope) -> bytes:
        """The text in UTF-8, in which values that are bytes stand unchanged. A hot path."""
        if self.sole is not None:
            data = as_bytes(self.sole.evaluate(scope))
            _within_limit(len(data))
            return data
        pieces, size, at = self._data[:], 0, 1
        for expression in self._expressions:
            pieces[at] = data = as_bytes(expression.evaluate(scope))
            size, at = _within_limit(size + len(data)), at + 2
        return octets.joined(pieces)

    def value(self, scope: Scope) -> Any:
        """The value with its type if the template is just one expression, else the text."""
        return self.render(scope) if self.sole is None else self.sole.evaluate(scope)

    def folded(self, scope: Scope, varies: Callable[[Use], bool]) -> "Template":
        """The same text, in which each hole that reads nothing that `varies` is filled in now."""
        first, holes = self.first, []
        for hole in self.holes:
            if any(map(varies, hole.uses)):
                holes.append(hole)
                continue
            text = as_str(hole.expression.evaluate(scope)) + hole.after
            if holes:
                holes[-1] = holes[-1]._replace(after=holes[-1].after + text)
            else:
                first += text
        return Template(first, holes)

    def as_url(self) -> "Template":
        """The same text, in which no value can end its place in the path or the query.

        The literals alone say what the place is, so a value may still begin the URL or its path.
        """
        before, holes = self.first, []
        for hole in self.holes:
            if _in_query_value(before):
                hole = hole._replace(expression=Encoded(hole.expression, escaping.IN_QUERY_VALUE))
            elif _in_path(before):
                hole = hole._replace(expression=Encoded(hole.expression, escaping.IN_PATH))
            holes.append(hole)
            before += f"value{hole.after}"
        return Template(self.first, holes)


def _within_limit(size: int) -> int:
    if size > MAX_RENDERED:
        raise LabError("template.too_large", max=MAX_RENDERED)
    return size
