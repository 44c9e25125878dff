import os
from urllib.request import parse_http_list, parse_keqv_list

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workers.protocols.http.digest import DigestLogin, digest_challenges

QUOTED = st.text('ab ,="\\é', max_size=8).map(
    lambda text: '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
)


@given(
    st.dictionaries(
        st.sampled_from(["realm", "nonce", "qop"]), QUOTED | st.just("a-1"), min_size=1
    ),
    st.sampled_from(["", 'Basic realm="Digest a=b", ', "Negotiate abc==, ", "NTLM,"]),
    st.sampled_from(["", ', Basic realm="x"']),
)
def test_a_challenge_is_read_as_the_standard_library_reads_it_alone(fields, before, after):
    text = ", ".join(f"{name}={value}" for name, value in fields.items())
    (ours,) = digest_challenges([f"{before}Digest {text}{after}".encode()])
    theirs = parse_keqv_list(parse_http_list(text))
    assert {name.decode(): value.decode() for name, value in ours.items()} == theirs


@pytest.mark.parametrize(
    ("algorithm", "response"),
    [
        ("MD5", "8ca523f5e9506fed4657c9700eebdbec"),
        ("SHA-256", "753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"),
    ],
)
def test_the_examples_of_rfc_7616(monkeypatch, algorithm, response):
    class Drawn(bytes):
        def hex(self):
            return "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ"

    monkeypatch.setattr(os, "urandom", lambda _: Drawn())
    login = DigestLogin(b"Mufasa", b"Circle of Life")
    challenge = f'Digest realm="http-auth@example.org", qop="auth, auth-int", algorithm={algorithm}'
    assert login.accept(
        [f'{challenge}, nonce="7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v"'.encode()]
    )
    assert f'response="{response}"'.encode() in login.authorization(b"GET", b"/dir/index.html", b"")
    assert b"nc=00000002" in login.authorization(b"GET", b"/", b"")


@pytest.mark.parametrize(
    "challenge", [b"Digest broken", b"Digest nonce=n, algorithm=X", b"Basic nonce=n"]
)
def test_a_challenge_that_cannot_be_answered_leaves_the_401(challenge):
    assert not DigestLogin(b"", b"").accept([challenge])
