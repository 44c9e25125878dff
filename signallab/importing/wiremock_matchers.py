"""WireMock's matchers of one value, such as `equalTo`, as conditions `on: value`."""

import re
from typing import Any

from signallab.documents.field_rules import from_base64
from signallab.errors import LabError
from signallab.importing import wiremock_json
from signallab.importing.conditions import (
    Condition,
    Unsupported,
    all_of,
    any_of,
    opposite,
    test,
    where,
)
from signallab.importing.loose import Json, Notes, obj, objects, text
from signallab.importing.wiremock_json_paths import of_length, path_condition, without_length
from signallab.importing.wiremock_regexes import translated, whole_regex
from signallab.importing.wiremock_xpaths import finds_elements, plain_xpath
from signallab.templating.likeness import ANY_XML, JSON_REGEX, json_test, xml_test
from signallab.text import compact_json, cut

_OPPOSITES = {"doesNotMatch": "matches", "doesNotContain": "contains"}
_KINDS = (
    *("equalTo", "contains", "matches", "absent", "anything", "and", "or", "not", *_OPPOSITES),
    *("equalToJson", "matchesJsonPath", "equalToXml", "matchesXPath", "binaryEqualTo"),
)
_JSON_OPTIONS = {"ignoreArrayOrder": "order", "ignoreExtraElements": "extra"}
_CDATA = "<![CDATA["
_XML_OPTIONS = ("exemptedComparisons", "ignoreOrderOfSameNode", "namespaceAwareness")


def kind_of(matcher: Json) -> str:
    """The key that says what a matcher tests. Of several, WireMock takes the first."""
    kind = next((key for key in matcher if key in _KINDS), None)
    if kind is None:
        raise Unsupported(", ".join(key for key in matcher if key != "expression"))
    return kind


def takes_absence(matcher: Json) -> bool:
    """Whether the matcher passes where there is no value."""
    kind = kind_of(matcher)
    if kind in ("and", "or"):
        return (all if kind == "and" else any)(map(takes_absence, objects(matcher[kind])))
    if kind == "matchesJsonPath":
        return "absent" in obj(matcher[kind])
    if kind == "not":
        return not takes_absence(obj(matcher[kind]))
    return kind in ("absent", "anything", *_OPPOSITES)


def value_condition(matcher: Json, notes: Notes) -> Condition:
    """What a value that is there must meet. Raises Unsupported."""
    kind = kind_of(matcher)
    given = matcher[kind]
    try:
        match kind:
            case "equalTo":
                ignore = ["case"] if matcher.get("caseInsensitive") else []
                return test("value", "", "is", text(given), ignore)
            case "contains":
                return test("value", "", "contains", text(given))
            case "matches":
                return test("value", "", "matches", whole_regex(text(given)))
            case "absent" | "anything":
                return kind == "anything"
            case "and" | "or":
                inner = [value_condition(each, notes) for each in objects(given)]
                return all_of(*inner) if kind == "and" else any_of(*inner)
            case "not":
                return opposite(value_condition(obj(given), notes))
            case "binaryEqualTo":
                from_base64(text(given))
                return test("value", "", "eq_base64", text(given))
            case "equalToJson":
                return _equal_json("value", "", matcher)
            case "matchesJsonPath":
                return _json_path(given, notes)
            case "equalToXml":
                return _equal_xml(matcher, notes)
            case "matchesXPath":
                return _xpath(given, matcher, notes)
    except (LabError, ValueError):
        raise Unsupported(kind) from None
    return opposite(value_condition({_OPPOSITES[kind]: given}, notes))


def _equal_json(on: str, name: str, matcher: Json) -> Condition:
    given = matcher["equalToJson"]
    value = wiremock_json.parse(given) if isinstance(given, str) else given
    expected = compact_json(_with_our_regexes(value))
    json_test(expected)
    ignore = [ours for theirs, ours in _JSON_OPTIONS.items() if matcher.get(theirs)]
    return test(on, name, "eq_json", expected, ignore)


def _with_our_regexes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_our_regexes(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_our_regexes(each) for each in value]
    if not isinstance(value, str):
        return value
    value = re.sub(r"^#(?=\{json-unit\.)", "$", value)  # JsonUnit reads both signs.
    if value.startswith("${json-unit.matches"):
        raise Unsupported(f"equalToJson {value}")
    if value.startswith(JSON_REGEX):
        return JSON_REGEX + translated(value.removeprefix(JSON_REGEX))
    return value


def _json_path(given: Any, notes: Notes) -> Condition:
    matcher = dict(obj(given))
    path = text(matcher.pop("expression", given))
    kind = kind_of(matcher) if matcher else None
    measured = without_length(path)
    if re.search(r"\bin\s+@", path):  # WireMock gives up on the whole path where that is no list.
        notes.warn("wiremock.rough", what=cut(f"matchesJsonPath {path}", 100))

    def at_end(name: str, is_definite: bool) -> Condition:
        if measured is not None:
            length = text(matcher.get("equalTo")) if kind else "0"
            if not is_definite or not re.fullmatch("0|[1-9][0-9]{0,8}", length):
                raise Unsupported(f"matchesJsonPath {path}")
            return of_length(name, "==" if kind else ">=", length)
        if kind is None:
            return test("json", name, "has_value" if is_definite else "present")
        if kind == "equalToJson":
            if "[?" in path:  # It would compare the list of all that the filter lets through.
                raise Unsupported(f"matchesJsonPath {path}")
            return _equal_json("json", name, matcher)
        return where("json", name, kind == "absent" or value_condition(matcher, notes))

    found = path_condition(measured or path, at_end)
    return opposite(found) if kind == "absent" else found


def _equal_xml(matcher: Json, notes: Notes) -> Condition:
    expected = text(matcher["equalToXml"])
    has_others = "${xmlunit." in expected.replace(ANY_XML, "") or any(
        key.startswith("placeholder") for key in matcher
    )
    if has_others or (ANY_XML in expected and not matcher.get("enablePlaceholders")):
        raise Unsupported("equalToXml ${xmlunit.…}")
    for key in _XML_OPTIONS:
        if matcher.get(key) and matcher[key] != "LEGACY":
            raise Unsupported(f"equalToXml {key}")
    xml_test(expected)
    is_equal = test("value", "", "eq_xml", expected)
    # To WireMock, a CDATA section never equals the same text written plainly. To `eq_xml` it does.
    if _CDATA in expected:
        notes.warn("wiremock.rough", what="equalToXml CDATA")
        return is_equal
    return all_of(is_equal, opposite(test("value", "", "contains", _CDATA)))


def _xpath(given: Any, outer: Json, notes: Notes) -> Condition:
    matcher = dict(obj(given))
    written = text(matcher.pop("expression", given))
    namespaces = obj(matcher.pop("xPathNamespaces", outer.get("xPathNamespaces")))
    path = plain_xpath(written, {prefix: text(uri) for prefix, uri in namespaces.items()})
    if path is None:
        return False
    if not matcher:
        return test("xpath", path, "present")
    if finds_elements(written):  # WireMock tests the element's XML, and a condition its text.
        what = f"matchesXPath {written} {kind_of(matcher)}"
        if kind_of(matcher) in ("equalToXml", "matchesXPath"):
            raise Unsupported(what)
        notes.warn("wiremock.rough", what=cut(what, 100))
    return where("xpath", path, value_condition(matcher, notes))
