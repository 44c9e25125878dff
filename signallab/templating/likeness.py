"""Whether JSON or XML is like an expected document, which may hold the placeholders of JsonUnit
and XMLUnit."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

from signallab.errors import LabError
from signallab.templating import markup
from signallab.templating.json_paths import parsed
from signallab.templating.matching import regex, same_json
from signallab.text import cut

#: A text's case, the order of a list's items, or further items and keys.
Ignored = Literal["case", "order", "extra"]
Test = Callable[[Any], bool]

ANY_XML = "${xmlunit.ignore}"
JSON_REGEX = "${json-unit.regex}"
_OPTIONAL = "${json-unit.ignore-element}"
_PLACEHOLDERS: dict[str, Test] = {
    _OPTIONAL: lambda _: True,
    "${json-unit.ignore}": lambda _: True,
    "${json-unit.any-string}": lambda value: type(value) is str,
    "${json-unit.any-number}": lambda value: type(value) in (int, float),
    "${json-unit.any-boolean}": lambda value: type(value) is bool,
}


def json_test(expected: str, ignore: Collection[Ignored] = ()) -> Test:
    """A test of parsed JSON, or a LabError if `expected` is not JSON."""
    try:
        return _like(parsed(expected.encode()), "order" in ignore, "extra" in ignore)
    except (ValueError, RecursionError) as error:
        raise LabError("condition.not_json", value=cut(expected, 60), detail=str(error)) from None


def _like(expected: Any, in_any_order: bool, allows_extra: bool) -> Test:
    if isinstance(expected, dict):
        tests = {key: _like(each, in_any_order, allows_extra) for key, each in expected.items()}
        required = {key for key, each in expected.items() if each != _OPTIONAL}
        return lambda value: (
            type(value) is dict
            and required <= value.keys()
            and (allows_extra or value.keys() <= tests.keys())
            and all(tests[key](value[key]) for key in required)
        )
    if isinstance(expected, list):
        items = [_like(each, in_any_order, allows_extra) for each in expected]
        fits = _can_be_paired if in_any_order else _fit_in_order
        return lambda value: (
            type(value) is list
            and (len(value) >= len(items) if allows_extra else len(value) == len(items))
            and fits(items, value)
        )
    if isinstance(expected, str) and expected.startswith(JSON_REGEX):
        pattern = regex(expected.removeprefix(JSON_REGEX))
        return lambda value: type(value) is str and pattern.fullmatch(value) is not None
    return _PLACEHOLDERS.get(expected) or (lambda value: same_json(expected, value))


def _fit_in_order(tests: Sequence[Test], values: Sequence[Any]) -> bool:
    return all(test(value) for test, value in zip(tests, values, strict=False))


def _can_be_paired(tests: Sequence[Test], values: Sequence[Any]) -> bool:
    """Whether each test can have a value of its own. One that takes many values, as a placeholder
    does, may have to give up its first choice, so this is a bipartite matching."""
    fitting = [[at for at, value in enumerate(values) if test(value)] for test in tests]
    owners: dict[int, int] = {}

    def pair(test: int, tried: set[int]) -> bool:
        for at in sorted(fitting[test], key=owners.__contains__):  # Free values come first.
            if at not in tried:
                tried.add(at)
                if at not in owners or pair(owners[at], tried):
                    owners[at] = test
                    return True
        return False

    return all(pair(test, set()) for test in range(len(tests)))


def xml_test(expected: str) -> Callable[[bytes], bool]:
    """A test of XML, or a LabError if `expected` is none.

    These do not matter: comments, prefixes, white space around text, the order of attributes and of
    elements with different names, and the namespace of an element that is expected without one.
    """
    wanted = markup.xml_root(expected.encode())

    def holds(data: bytes) -> bool:
        try:
            return _same_element(wanted, markup.xml_root(data))
        except LabError:
            return False

    return holds


def _same_element(wanted: Any, found: Any) -> bool:
    if wanted.tag not in (found.tag, _local_name(found)) or {*wanted.keys()} != {*found.keys()}:
        return False
    if any(value not in (ANY_XML, found.get(key)) for key, value in wanted.items()):
        return False
    text, children = _content(wanted)
    if text == ANY_XML:
        return True
    found_text, found_children = _content(found)
    is_alike = text == found_text and len(children) == len(found_children)
    return is_alike and all(map(_same_element, children, found_children))


def _content(element: Any) -> tuple[str, list[Any]]:
    """Its own text, and its child elements by name. A comment's `tag` is no text."""
    text = "".join(each or "" for each in (element.text, *(child.tail for child in element)))
    return text.strip(), sorted((e for e in element if isinstance(e.tag, str)), key=_local_name)


def _local_name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]
