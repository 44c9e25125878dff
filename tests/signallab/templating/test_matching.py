import pytest

from signallab.errors import LabError
from signallab.templating.matching import compare, holds, osc_matcher, payload_matcher


@pytest.mark.parametrize(
    ("value", "op", "expected", "result"),
    [
        ("1.0", "eq", "1", True),
        (True, "eq", "true", True),
        ("9007199254740993", "eq", "9007199254740992", False),
        ("a", "ne", "A", True),
        ("10", "gt", "9", True),
        (2.5, "le", "25e-1", True),
        ("hello", "contains", "ell", True),
        ("hello", "matches", "l+o$", True),
        ("", "empty", "", True),
        ("0", "not_empty", "", True),
    ],
)
def test_compare(value, op, expected, result):
    assert compare(value, op, expected) is result


@pytest.mark.parametrize("value", ["ten", "nan", "inf", "1_0", ""])
def test_ordering_text_fails_a_step_but_is_false_in_a_rule(value):
    with pytest.raises(LabError) as caught:
        compare(value, "lt", "5")
    assert caught.value.code == "compare.not_numbers"
    assert holds(value, "lt", "5") is False


@pytest.mark.parametrize("pattern", ["de ad", "dead", "0xde,0xad", "DE:AD"])
def test_hex_as_people_write_it(pattern):
    assert payload_matcher("hex", pattern)(b"\x00\xde\xad") == "de ad"
    assert payload_matcher("hex", pattern)(b"\x0d\xea\xd0") is None


def test_a_regex_gives_its_first_group_and_cannot_backtrack():
    assert payload_matcher("regex", r"T=(\d+)")(b"\xff T=21") == "21"
    assert payload_matcher("regex", "(a+)+$")(b"a" * 100_000 + b"!") is None


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("/a/*/c", ["/a/b/c", "/a//c"], ["/a/b/cd", "/a/b/x/c"]),
        ("/ch?", ["/ch1"], ["/ch", "/ch/", "/ch12"]),
        ("/[a-c][!0-9]", ["/bx"], ["/dx", "/b1", "/b/"]),
        ("/{on,off}.x", ["/on.x", "/off.x"], ["/o.x", "/onyx"]),
    ],
)
def test_osc_patterns(pattern, matching, others):
    assert list(filter(osc_matcher(pattern), matching + others)) == matching


@pytest.mark.parametrize("pattern", ["a", "/[a", "/{a/b}", "/[z-a]"])
def test_broken_osc_patterns(pattern):
    with pytest.raises(LabError) as caught:
        osc_matcher(pattern)
    assert caught.value.code == "node.osc_pattern"
