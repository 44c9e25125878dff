"""Which of a node's templates give another value each time."""

from typing import TypeVar

from signallab.documents.fields import Text, rewritten
from signallab.documents.nodes import Node
from signallab.documents.rendering import varying_texts
from signallab.errors import LabError
from signallab.templating import Hole, Scope, Use, as_str, compile_template

N = TypeVar("N", bound=Node)

#: These generated values stay the same throughout a run.
_STEADY = ("run", "node")


def is_generated(use: Use) -> bool:
    """Whether this gives a new value for each send, as `uuid` and `counter` do."""
    return use.kind == "generated" and use.name not in _STEADY


def generated_texts(node: Node) -> list[Text]:
    """The texts of a node that differ from one send to the next."""
    return varying_texts(node, is_generated)


def with_steady_values(node: N, scope: Scope) -> N:
    """A copy for showing: what is known already is filled in, and the rest stays as written."""

    def filled(hole: Hole) -> str:
        written = f"{{{{{hole.source}}}}}"
        try:
            is_steady = not any(map(is_generated, hole.uses))
            return as_str(hole.expression.evaluate(scope)) if is_steady else written
        except LabError:  # The hole reads a variable that only a journey's users have.
            return written

    def shown(text: Text) -> str:
        if not text.scope:
            return text.value
        template = compile_template(text.value)
        return template.first + "".join(filled(hole) + hole.after for hole in template.holes)

    return rewritten(node, shown)
