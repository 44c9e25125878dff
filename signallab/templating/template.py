"""A compiled template."""

from typing import Any

from signallab.errors import LabError
from signallab.templating.names import Use
from signallab.templating.scope import Expression, Scope
from signallab.templating.values import MAX_RENDERED, as_bytes, as_str


class Template:
    """Text as `expressions`, each between two `literals`. `uses` is what the expressions read."""

    __slots__ = ("_rest", "expressions", "literals", "sources", "uses")

    def __init__(
        self,
        literals: list[str],
        expressions: list[Expression],
        sources: list[str],
        uses: list[Use],
    ) -> None:
        self.literals = literals
        self.expressions = expressions
        #: Each expression as it was written, without its braces.
        self.sources = sources
        self.uses = uses
        self._rest = tuple(zip(expressions, literals[1:], strict=True))

    def render(self, scope: Scope) -> str:
        """The text. This is a hot path."""
        texts, size = [self.literals[0]], 0
        for expression, literal in self._rest:
            value = expression(scope)
            if type(value) is not str:
                value = f"{value}" if type(value) is int else as_str(value)
            size += len(value)
            if size > MAX_RENDERED:
                raise LabError("template.too_large", max=MAX_RENDERED)
            texts.append(value)
            texts.append(literal)
        return "".join(texts)

    def render_bytes(self, scope: Scope) -> bytes:
        """The text in UTF-8, in which values that are bytes stand unchanged."""
        pieces, size = [self.literals[0].encode()], 0
        for expression, literal in self._rest:
            value = as_bytes(expression(scope))
            size += len(value)
            if size > MAX_RENDERED:
                raise LabError("template.too_large", max=MAX_RENDERED)
            pieces.append(value)
            pieces.append(literal.encode())
        return b"".join(pieces)

    def value(self, scope: Scope) -> Any:
        """The value with its type if the template is just one expression, else the text."""
        return self.expressions[0](scope) if self.literals == ["", ""] else self.render(scope)
