"""Turns a body that is written as a JSON object into a template that always gives JSON."""

import re
from typing import Any

from signallab.templating.escaping import inside_json_string
from signallab.templating.parser import compile_template
from signallab.text import compact_json

_JSON_CALL = re.compile(r"json\s*\(")


def json_template(value: Any) -> str:
    """Template text for a JSON value whose strings are templates.

    What goes into a string is escaped, and a string that is just `{{json(x)}}` becomes x with its
    type. The result is ordinary template text, so it can be stored and sent like any other.
    """
    if isinstance(value, dict):
        members = (f"{_string(str(key))}:{json_template(each)}" for key, each in value.items())
        return f"{{{','.join(members)}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(json_template, value))}]"
    if not isinstance(value, str) or "{{" not in value:
        return compact_json(value)
    template = compile_template(value)
    if template.sole and _JSON_CALL.match(template.holes[0].source):
        return value
    return _string(value)


def _string(text: str) -> str:
    if "{{" not in text:
        return compact_json(text)
    template = compile_template(text)
    filled = (
        f"{{{{json_escape({hole.source})}}}}{_literal(hole.after)}" for hole in template.holes
    )
    return f'"{_literal(template.first)}{"".join(filled)}"'


def _literal(text: str) -> str:
    return inside_json_string(text).replace("{{", "\\{{")
