"""Which of a node's templates give another value each time."""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from signallab.documents.fields import Text, rewritten
from signallab.documents.nodes import Node
from signallab.documents.rendering import varying_texts
from signallab.errors import LabError
from signallab.templating import Expression, Scope, Use, as_str, compile_template

N = TypeVar("N", bound=Node)

#: Generated, but the same throughout a run.
_STEADY = ("run", "node")


class Hole(NamedTuple):
    """One expression of a template, and the literal text after it."""

    written: str
    expression: Expression
    uses: list[Use]
    after: str


def is_generated(use: Use) -> bool:
    """Whether this gives a new value for each send, as `uuid` and `counter` do."""
    return use.kind == "generated" and use.name not in _STEADY


def generated_texts(node: Node) -> list[Text]:
    """The texts of a node that differ from one send to the next."""
    return varying_texts(node, is_generated)


def holes_of(text: str) -> tuple[str, Iterator[Hole]]:
    """The literal text with which a template begins, and each of its expressions."""
    template = compile_template(text)
    parts = zip(template.sources, template.expressions, template.literals[1:], strict=True)
    return template.literals[0], (
        Hole(f"{{{{{source}}}}}", expression, compile_template(f"{{{{ {source} }}}}").uses, after)
        for source, expression, after in parts
    )


def with_steady_values(node: N, scope: Scope) -> N:
    """A copy for showing: what is known already is filled in, and the rest stays as written."""

    def filled(hole: Hole) -> str:
        try:
            is_steady = not any(map(is_generated, hole.uses))
            return as_str(hole.expression(scope)) if is_steady else hole.written
        except LabError:  # It reads what only a journey's users will have.
            return hole.written

    def shown(text: Text) -> str:
        if not text.scope:
            return text.value
        first, holes = holes_of(text.value)
        return first + "".join(filled(hole) + hole.after for hole in holes)

    return rewritten(node, shown)
