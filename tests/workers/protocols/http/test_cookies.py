import email.message
import http.cookiejar
import urllib.request
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workers.engine import cookies
from workers.engine.cookies import MAX_COOKIES, CookieJar
from workers.network.origins import origin_of
from workers.protocols.http.urls import target_of


def keep(jar, url, *lines):
    jar.keep(origin_of(url), target_of(url.encode()), [line.encode() for line in lines])
    return jar


def header(jar, url):
    return jar.header(origin_of(url), target_of(url.encode())).decode()


URLS = st.builds(
    "https://{}{}".format,
    st.sampled_from(["a.shop.test", "b.shop.test", "other.test"]),
    st.sampled_from(["/", "/x", "/x/y", "/xy", "/x/y/z?q=/x"]),
)
LINES = st.builds(
    "{}={}{}{}{}".format,
    st.sampled_from("ab"),
    st.sampled_from(["1", "2", "x=y"]),
    st.sampled_from(["", "; Path=/", "; path=/x", ";Path=/x/"]),
    st.sampled_from(["", "; Domain=shop.test", "; domain=.shop.test", "; Domain=test"]),
    st.sampled_from(
        ["", "; Secure", "; Max-Age=0", "; Max-Age=999", "; Expires=Wed, 21-Oct-2015 07:28:00 GMT"]
    ),
)


@given(st.lists(st.tuples(URLS, LINES, URLS), max_size=8))
def test_it_sends_what_the_standard_librarys_jar_sends(steps):
    ours, theirs = CookieJar(), http.cookiejar.CookieJar()
    for url, line, next_url in steps:
        keep(ours, url, line)
        if "other.test" in url and "shop.test" in line:
            continue  # Ours must ignore it. Theirs lets any host delete another's cookie.
        head = email.message.Message()
        head["Set-Cookie"] = line
        theirs.extract_cookies(
            SimpleNamespace(info=lambda head=head: head), urllib.request.Request(url)
        )
        probe = urllib.request.Request(next_url)
        theirs.add_cookie_header(probe)
        expected = probe.get_header("Cookie", "")
        assert sorted(header(ours, next_url).split("; ")) == sorted(expected.split("; "))


@pytest.mark.parametrize(
    ("host", "sent"),
    [("localhost", "sid=1"), ("app.localhost", "sid=1"), ("[::1]", "sid=1"), ("shop.test", "")],
)
def test_local_hosts_get_their_secure_cookies_back_without_tls(host, sent):
    jar = keep(CookieJar(), f"https://{host}", "sid=1; Secure")
    assert header(jar, f"http://{host}") == sent


def test_a_cookie_expires(monkeypatch):
    monkeypatch.setattr(cookies, "time", lambda: 100)
    jar = keep(CookieJar(), "http://a.test", "a=1; Max-Age=5", "b=2")
    assert header(jar, "http://a.test") == "a=1; b=2"
    monkeypatch.setattr(cookies, "time", lambda: 106)
    assert header(jar, "http://a.test") == "b=2"


def test_what_is_too_much_or_could_break_a_head_is_not_kept():
    many = [f"c{number}=1" for number in range(MAX_COOKIES + 1)]
    jar = keep(CookieJar(), "http://a.test", *many, "a=\x01", "b=" + "x" * 5000, "bare")
    assert header(jar, "http://a.test") == "; ".join(many[1:])
