"""Which of a node's templates give another value each time."""

from signallab.documents import forms
from signallab.documents.fields import texts
from signallab.documents.nodes import Node
from signallab.errors import Path
from signallab.templating import compile_template

#: Generated, but the same throughout a run.
_STEADY = ("run", "node")


def generated_texts(node: Node) -> dict[Path, str]:
    """Each such template by the way to its field."""
    return {
        # A header's name and value share a path.
        (*text.path, "name") if text.form is forms.header_name else text.path: text.value
        for text in texts(node)
        if text.sees
        and any(
            use.kind == "generated" and use.name not in _STEADY
            for use in compile_template(text.value).uses
        )
    }
