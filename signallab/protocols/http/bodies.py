"""The bodies of HTTP requests that are forms and uploads, and the charset of any body."""

import codecs
from collections.abc import Iterator
from email.message import Message
from functools import lru_cache
from typing import Annotated, Any

from signallab.documents import field_rules
from signallab.documents.attachments import File
from signallab.documents.fields import Part, about
from signallab.problems import Problem, problem

_Name = Annotated[str, about(scope="run")]
_Value = Annotated[str, about(scope="run", accept=field_rules.json_as_text)]


def _fields(value: Any) -> Any:
    """An object's keys are the fields. A list under a key repeats that field."""
    if not isinstance(value, dict):
        return value
    return [
        (name, each)
        for name, given in value.items()
        for each in (given if isinstance(given, list) else [given])
    ]


def _parts(value: Any) -> Any:
    """An object's keys name the parts. Under each is its text, or an object that has `file`."""
    if not isinstance(value, dict):
        return value
    return [
        {"name": name} | (each if isinstance(each, dict) and "file" in each else {"value": each})
        for name, each in _fields(value)
    ]


class FormPart(Part, kw_only=True, omit_defaults=True):
    """One part of a multipart body: text in `value`, or a file."""

    name: Annotated[_Name, about(min_length=1)]
    value: _Value | None = None
    file: File | None = None
    filename: Annotated[_Name, about("default: the file's own")] | None = None
    content_type: Annotated[str, about(scope="run", rule=field_rules.header_value)] = ""

    def faults(self) -> Iterator[Problem]:
        if self.value is not None and self.file is not None:
            yield problem("command.one_of", field="value", names=["value", "file"])


FormFields = Annotated[list[tuple[_Name, _Value]], about(accept=_fields, max_length=1024)]
FormParts = Annotated[list[FormPart], about(accept=_parts, max_length=1024)]


@lru_cache(maxsize=256)
def charset_of(content_type: bytes) -> str:
    """Python's name for the charset that a `Content-Type` declares, or UTF-8."""
    declared = Message()
    declared["content-type"] = content_type.decode("latin-1")
    try:
        return codecs.lookup(declared.get_content_charset("utf-8")).name
    except (LookupError, ValueError):
        return "utf-8"
