"""JSONPath, and comparisons of what it finds."""

import json

import jsonpath_rfc9535
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signallab.documents.json_checks import JsonCheck
from signallab.documents.reading import read
from signallab.errors import LabError
from signallab.templating.json_comparisons import json_holds
from signallab.templating.json_paths import JsonPath

BIG = 1234567890123456789
SHOP = {
    "items": [
        {"id": 1, "name": "green tea", "price": 2.5, "tags": ["hot", "new"], "sold": False},
        {"id": BIG, "name": "mug", "price": 12, "sold": 0},
        {"id": BIG + 1, "name": "line\rbreak", "price": None},
    ],
    "page": {"next": None, "limit": 10, "0": "zero", "content-type": "json", "a\nb": 1},
}


def found(text, document=SHOP):
    """The matches, which are the same with and without the quick decoder."""
    path, data = JsonPath(text), json.dumps(document).encode()
    slowly = path.find_in(data)
    path.make_decoder()
    assert json.dumps(path.find_in(data)) == json.dumps(slowly)
    return slowly


@pytest.mark.parametrize(
    ("path", "matches"),
    [
        ("items[0].id", [1]),
        ("page[0]", ["zero"]),
        ("$.page.content-type", ["json"]),
        ("$.page.next", [None]),
        ("$.page.next.id", []),
        ("$.items[9].id", []),
        ("$.items.id", []),
        ("$.page['a\\nb']", [1]),
        ("$.items[-1].id", [BIG + 1]),
        ("items[*].price", [2.5, 12, None]),
        ("$..tags[::-1]", ["new", "hot"]),
        ("$.items[0].name[0:2]", []),
        ("$.items[1]['name', 'price']", ["mug", 12]),
        ("$.items[?@.price < $.page.limit].id", [1]),
        (f"$.items[?@.id == {BIG}].name", ["mug"]),
        ("$.items[?@.sold == false].id", [1]),
        ("$.items[*].sold[?@]", []),
        ("$.items[0][?!@]", []),
        ("$.items[?!@.tags && @.price].id", [BIG, BIG + 1]),
        ("$[?@[?@.price > $.page.limit]][0].id", [1]),
        ("$.items[?length(@.name) == 3 || count(@.tags[*]) > 1].id", [1, BIG]),
        ("$.items[?match(@.name, '[a-z]+.[a-z]+')].id", [1, BIG]),
        ("$.items[?search(@.name, 'ea')].id", [1, BIG + 1]),
    ],
)
def test_a_path_finds_its_matches_in_order(path, matches):
    assert found(path) == matches


keys = st.sampled_from("ab")
documents = st.recursive(
    st.integers(1, 3) | keys | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner),
    max_leaves=12,
)
selectors = st.sampled_from(
    ["'a'", "'b'", "*", "0", "-1", "1:", "::-2", "?@.a", "?@ > 1", "?@.a == @.b", "?!@..b"]
    + ["?@[0] <= 2 || @ == 'a'", "?length(@) == 2", "?count(@.*) > 1", "?value(@..a) != 1"]
)
segments = st.builds(
    lambda dots, chosen: f"{dots}[{','.join(chosen)}]",
    st.sampled_from(["", ".."]),
    st.lists(selectors, min_size=1, max_size=2),
)


@settings(max_examples=200)
@given(st.lists(segments, max_size=3), documents)
def test_the_librarys_own_evaluator_agrees(parts, document):
    path = "$" + "".join(parts)
    assert found(path, document) == jsonpath_rfc9535.find(path, document).values()


steps = st.sampled_from(
    [".a", ".b", "[*]", "[1]", "[-1]", "[1:]", "[?@.a]", "[?@.a >= @.b.a]", "[?@[1] != $.b]"]
)


@settings(max_examples=300)
@given(st.lists(steps, min_size=1, max_size=3), documents)
def test_the_quick_decoder_agrees_too(parts, document):
    path = "$" + "".join(parts)
    assert found(path, document) == jsonpath_rfc9535.find(path, document).values()


def test_the_quick_decoder_keeps_all_that_a_filter_reads():
    items = [{"id": n, "price": {"net": n}, "tags": ["a"] * n, "note": ""} for n in range(4)]
    path = "$.items[?@.price.net >= $.least && count(@.tags[*]) < 3]"
    assert found(f"{path}.id", {"items": items, "least": 1}) == [1, 2]
    assert found(path, {"items": items, "least": 2}) == [items[2]]


def test_a_byte_order_mark_and_a_stray_byte_do_not_hide_a_value():
    path = JsonPath("$.a")
    path.make_decoder()
    assert path.find_in(b'\xef\xbb\xbf{"a": 1}') == [1]
    assert path.find_in(b'{"a": "\xe9", "\xff": 1}') == ["\ufffd"]


def test_no_regex_or_descent_can_hang_a_run():
    assert found("$[?match(@, '(a+)+(a|aa)+b')]", ["a" * 5000]) == []
    deep = [[1] * 50]
    for _ in range(60):
        deep = [deep]
    with pytest.raises(LabError) as raised:
        found("$" + "..*" * 8, deep)
    assert raised.value.code == "extract.too_many"


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("$.items[", "extract.path_invalid"),
        ("$.items[?@.id = 1]", "extract.path_invalid"),
        ("$[?count(@.a)]", "extract.path_invalid"),
        ("$[?@ > 1e999]", "extract.path_invalid"),
        ("$[?" + "(" * 5000 + "@" + ")" * 5000 + "]", "extract.path_invalid"),
        ("$[?match(@, '(')]", "regex.invalid"),
    ],
    ids=lambda each: each[:20],
)
def test_a_wrong_path_is_refused(path, code):
    with pytest.raises(LabError) as raised:
        JsonPath(path)
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("written", "holds"),
    [
        ("$.errors absent", True),
        ("$.page.next absent", False),
        ("$.page.next", True),
        ("$.page.next empty", True),
        ("$.errors empty", True),
        ("$.items[1].sold empty", False),
        ("$.items not_empty", True),
        ("$.errors ne 1", False),
        ("$.page.next == null", True),
        ("$.items[1].price = 12.0", True),
        (f"$.items[1].id == {BIG + 1}", False),
        ("$.items[0].name eq 'green tea'", True),
        ('$.items[0].tags == ["hot", "new"]', True),
        ("$.items[*].id > 0", True),
        ("$.items[*].id > 1", False),
        ("$.items[*].sold == [false, 0]", True),
        ("$.items[*].sold == [false, false]", False),
        ("$.items[?@.name == 'a > b ]'].id != 1", False),
        ("$.items[?@.price > 10].name == mug", True),
        ("$.items[*].id contains 123", False),
        ("$.items[*].id contains 1", True),
        ("$.items[*].name not_contains tea", False),
        ("$.errors[*].message not_contains denied", True),
        ("$.items contains mug", True),
        ("$.items[*].name matches ^[a-z]", True),
    ],
)
def test_a_check_that_is_written_as_text(written, holds):
    check, _ = read(written, JsonCheck)
    is_plain = JsonPath(check.expr).parts is not None
    assert json_holds(found(check.expr), check.op, check.expected, is_plain=is_plain) == holds


def test_text_is_equal_only_to_the_same_text():
    assert not json_holds(["1.10"], "eq", "1.1", is_plain=True)
    assert json_holds([{"a": 1, "b": 2}], "eq", '{"b": 2, "a": 1}', is_plain=True)
