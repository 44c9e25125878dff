"""Numbers, lists, headers and bodies as a person types them into a form. No I/O."""

import json
import re
import unicodedata

from signallab.errors import LabError
from signallab.text import cut
from signallab.wording import numbers

_NUMBER = re.compile(r"-?(\d+|\d*[.,٫]\d+)")
#: One reader takes `1,500` for one and a half, and another for fifteen hundred.
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")
#: Digits that are not part of a name such as p95_ms.
_NUMBER_IN_TEXT = re.compile(r"(?<![\w.])[\d.,٫]*\d")
#: A comma before a digit is a decimal mark.
_BETWEEN_ENTRIES = re.compile(r"[\n;،]|,(?!\d)")
_TEMPLATE = re.compile(r"\{\{[^{}]*\}\}")


def number(text: str, language: str) -> float:
    """With a decimal point or comma, and in any script's digits. Thousands are never grouped."""
    return float(_with_point(text, language))


def entries(text: str, language: str) -> list[str]:
    """A list such as `p95_ms<200, error_rate<0,5`, with its numbers as the engine reads them."""
    typed = (each.strip() for each in _BETWEEN_ENTRIES.split(_plain(text)))
    return [
        _NUMBER_IN_TEXT.sub(lambda found: _with_point(found[0], language), each)
        for each in typed
        if each
    ]


def headers(text: str) -> list[tuple[str, str]]:
    """One `Name: value` on each line."""
    lines = [line.partition(":") for line in text.split("\n") if line.strip()]
    if not all(colon and name.strip() for name, colon, _ in lines):
        raise LabError("form.header")  # The line is not quoted, as it may be a credential.
    return [(name.strip(), value.strip()) for name, _, value in lines]


def is_json(body: str) -> bool:
    """Whether it is an object or an array. One that only begins like them is refused."""
    filled_in = _TEMPLATE.sub(lambda template: "1" * len(template[0]), body)
    if not filled_in.lstrip().startswith(("{", "[")):
        return False
    try:
        json.loads(filled_in, parse_int=str)
    except json.JSONDecodeError as error:
        raise LabError("form.json", line=error.lineno, column=error.colno) from None
    except RecursionError:
        raise LabError("form.json", line=1, column=1) from None
    return True


def _with_point(text: str, language: str) -> str:
    """A number in ASCII, with a decimal point."""
    text = _plain(text).strip()
    grouped = _MAYBE_THOUSANDS.fullmatch(text)
    example = numbers.number(2.5, language)  # It has the language's own decimal mark.
    if not _NUMBER.fullmatch(text) or (grouped and grouped[1] not in example):
        raise LabError("form.number", value=cut(text, 60), example=example)
    return re.sub(r"\d", lambda digit: str(int(digit[0])), re.sub("[,٫]", ".", text))


def _plain(text: str) -> str:
    """Chinese and Japanese keyboards type wide digits and signs."""
    return unicodedata.normalize("NFKC", text)
