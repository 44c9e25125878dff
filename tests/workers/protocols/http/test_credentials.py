import pytest

from workers.network.origins import origin_of
from workers.protocols.http.credentials import is_private, same_server


@pytest.mark.parametrize(
    ("url", "redirected", "same"),
    [
        ("http://a.test/x", "http://A.test:80/y", True),
        ("http://a.test", "https://a.test", True),
        ("https://a.test", "http://a.test", False),
        ("https://a.test:80", "http://a.test:443", False),
        ("http://a.test", "http://a.test:81", False),
        ("http://a.test", "https://b.test", False),
    ],
)
def test_credentials_stay_with_their_server(url, redirected, same):
    assert same_server(origin_of(url), origin_of(redirected)) == same


def test_strangers_get_no_header_that_is_named_like_a_credential_or_holds_a_secret():
    headers = [("X-Api-Key", "1"), ("Host", "a"), ("X-Note", "is hunter2"), ("Accept", "*/*")]
    assert [is_private(*each, ["hunter2"]) for each in headers] == [True, True, True, False]
