import pytest

from signallab.protocols.http.request import Request
from workers.protocols.http.plan import prepare
from workers.protocols.http.requests import redirected


@pytest.mark.parametrize(
    ("rule", "method", "status", "onward"),
    [
        ("usual", "PUT", 302, (b"PUT", b"a")),
        ("usual", "POST", 302, (b"GET", b"")),
        ("same", "POST", 302, (b"POST", b"")),
        ("same", "DELETE", 303, (b"DELETE", b"")),
        ("same", "POST", 307, (b"POST", b"a")),
        ("get", "PUT", 301, (b"GET", b"")),
        ("get", "PUT", 308, (b"PUT", b"a")),
    ],
)
def test_the_method_and_body_after_a_redirect(rule, method, status, onward):
    first = prepare(Request(method=method, url="http://a.test/", body="a"))
    second = redirected(first, status, b"/b", (), rule)
    assert (second.method, second.body) == onward


def test_a_usual_header_can_be_omitted():
    request = prepare(Request(url="http://a.test/", omit_headers=["accept"]))
    assert [each.name for each in request.headers] == [b"Host", b"User-Agent"]
