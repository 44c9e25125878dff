"""The bodies of HTTP requests that are more than text: bytes, forms and uploads."""

import base64
from collections.abc import Iterator
from typing import Annotated, Any

from signallab.documents import forms
from signallab.documents.fields import Part, about
from signallab.errors import LabError, Problem, problem

#: The most bytes of one file that a request may carry.
MAX_UPLOAD = 32 * 2**20


def from_base64(text: str, _: Any = None) -> bytes:
    """The bytes that the text stands for. As a field's form, it refuses what is not base64."""
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise LabError("node.base64_invalid") from None


_Templated = Annotated[str, about(sees="run")]
Base64 = Annotated[str, about(form=from_base64, max_length=(MAX_UPLOAD + 2) // 3 * 4)]
FormFields = Annotated[
    list[tuple[_Templated, _Templated]], about(accept=forms.pairs, max_length=1024)
]


class FormPart(Part, kw_only=True, omit_defaults=True):
    """One part of a multipart body: text in `value`, or bytes in `base64`."""

    name: Annotated[str, about(sees="run", min_length=1)]
    value: Annotated[str, about(sees="run", accept=forms.json_as_text)] | None = None
    base64: Base64 | None = None
    filename: _Templated | None = None
    content_type: Annotated[str, about(sees="run", form=forms.header_value)] = ""

    def faults(self) -> Iterator[Problem]:
        if self.value is not None and self.base64 is not None:
            yield problem("command.one_of", field="value", names=["value", "file", "base64"])


FormParts = Annotated[list[FormPart], about(accept=forms.named_values, max_length=1024)]
