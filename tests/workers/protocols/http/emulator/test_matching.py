import pytest

from signallab.protocols.http.conditions import RouteCondition
from workers.protocols.http.emulator.matching import RequestMatcher


@pytest.mark.parametrize(
    ("pattern", "path", "params"),
    [
        ("/", "/", {}),
        ("/", "/a", None),
        ("/a/", "/a", {}),
        ("/a", "/A", None),
        ("/a/:id", "/a/x%2Fy/", {"id": "x/y"}),
        ("/a/:id", "/a", None),
        ("/a/:id/b", "/a//b", None),
        ("/a/:id", "/a/1/2", None),
        ("/a/*", "/a", {}),
        ("/a/*", "/a/b/c", {}),
        ("/a/*", "/ab", None),
        ("/café", "/caf%C3%A9", {}),
    ],
)
def test_paths(pattern, path, params):
    assert RequestMatcher("ANY", pattern).match({"method": "PUT", "path": path}) == params


def test_get_also_takes_head():
    matcher = RequestMatcher("GET", "/")
    taken = [each for each in ("GET", "HEAD", "POST") if matcher.params(each, []) is not None]
    assert taken == ["GET", "HEAD"]


@pytest.mark.parametrize("on", ["header", "query", "json"])
@pytest.mark.parametrize("json", [None, {"other": 1}])
def test_what_is_absent_is_empty(on, json):
    request = {"headers": {}, "query_all": {}, "json": json}
    for op, holds in {"empty": True, "not_empty": False, "gt": False}.items():
        when = [RouteCondition(on=on, name="key", op=op, value="1")]
        assert RequestMatcher("ANY", "/", when).accepts(request) == holds
