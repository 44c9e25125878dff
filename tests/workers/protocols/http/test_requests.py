import email
import gzip
import tracemalloc
import zlib
from urllib.parse import parse_qsl, urljoin

import brotli
import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signallab.documents.attachments import File
from signallab.documents.reading import read
from signallab.errors import LabError
from signallab.protocols.http.bodies import FormPart
from signallab.protocols.http.request import Request
from workers.protocols.http.bodies import Decompressor, as_declared_text, decompressed, zstd
from workers.protocols.http.plan import prepare
from workers.protocols.http.requests import redirected
from workers.protocols.http.urls import resolved, target_of


def headers_of(request):
    return [(each.name, each.value) for each in request.headers]


def prepared(**fields):
    return prepare(read({"url": "http://a.test/", **fields}, Request, strict=True)[0])


@given(st.lists(st.sampled_from(["a", "..", ".", "b c", "é", "%2e", ".a"]), max_size=6))
def test_a_path_is_the_one_that_httpx_would_send(segments):
    url = f"http://a.test/{'/'.join(segments)}/end?q=/../é#part"
    assert target_of(url.encode()) == httpx.URL(url).raw_path


@given(st.lists(st.tuples(st.text(min_size=1, max_size=4), st.text(max_size=4)), max_size=4))
def test_a_form_reads_back(fields):
    body = prepare(Request(url="http://a.test", form=fields)).body.decode()
    assert parse_qsl(body, keep_blank_values=True) == fields


@given(st.lists(st.binary(max_size=9) | st.just(b"\r\n--signallab-9f2c61d07be84a35--"), min_size=1))
def test_any_bytes_survive_a_multipart_body(contents):
    parts = [FormPart(name='a"\n', file=File(name="d/x.png", base64=each)) for each in contents]
    headers = [("content-type", "multipart/form-data")]
    sent = prepare(Request(url="http://a.test", multipart=parts, headers=headers))
    head = b"Content-Type: " + dict(headers_of(sent))[b"content-type"] + b"\r\n\r\n"
    found = email.message_from_bytes(head + sent.body).get_payload()
    assert [each.get_payload(decode=True) for each in found] == contents
    assert {(each.get_filename(), each.get_content_type()) for each in found} == {
        ("x.png", "image/png")
    }


@pytest.mark.parametrize(
    "link",
    [
        *("g", "./g", "g/", "/g", "//g", "//g/x", "?y", "g?y", "#s", "g#s", ";x", ".", "./", ".."),
        *("../g", "../../../g", "/./g", "g..", "..g", "g/../h", "g?y/../x", "https://b.test"),
        *("https://b.test:81?q", "HTTP://B.test/a/../b"),
    ],
)
def test_a_link_leads_where_the_standard_library_says(link):
    page = prepared(url="http://a.test/b/c/d;p?q")
    origin, target = resolved(page.origin, page.target, link.encode())
    expected = httpx.URL(urljoin(page.url, link))
    assert (origin.scheme, origin.host, target) == (
        expected.scheme,
        expected.host,
        expected.raw_path,
    )


def test_a_json_body_says_so_unless_a_header_does():
    assert (b"Content-Type", b"application/json") in headers_of(prepared(body={"a": 1}))
    own = headers_of(prepared(body=[1], headers={"content-type": "x/y"}))
    assert [value for name, value in own if name.lower() == b"content-type"] == [b"x/y"]


def test_a_request_has_one_body():
    with pytest.raises(LabError, match="body, form"):
        prepared(body="a", form={"a": 1})


@pytest.mark.parametrize(
    ("method", "status", "then"),
    [
        *(
            (method, status, method)
            for method in ("PUT", "PATCH", "DELETE")
            for status in (301, 302)
        ),
        ("POST", 302, "GET"),
        ("PUT", 303, "GET"),
        ("POST", 307, "POST"),
    ],
)
def test_a_redirect_keeps_method_and_body_unless_the_standard_says_otherwise(method, status, then):
    onward = redirected(prepared(method=method, body="b"), status, b"/n\xc3\xa9 w#top")
    assert (onward.method, onward.target) == (then.encode(), b"/n%C3%A9%20w")
    assert (onward.body, b"Content-Length" in dict(headers_of(onward))) == (
        (b"", False) if then == "GET" else (b"b", True)
    )


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        (b"GZIP", gzip.compress),
        (b"deflate", zlib.compress),
        (b"deflate", lambda data: zlib.compress(data, wbits=-15)),
        (b"deflate, gzip", lambda data: gzip.compress(zlib.compress(data))),
        (b"br", brotli.compress),
        (b"zstd", zstd.compress),
        (b"zstd", lambda data: zstd.compress(data[:1]) + zstd.compress(data[1:])),
    ],
)
def test_a_body_is_read_as_its_headers_declare(coding, pack):
    packed, bytewise = pack("чай".encode("cp1251")), Decompressor(coding)
    plain = decompressed(coding, packed, 100)
    assert plain == b"".join(piece for byte in packed for piece in bytewise.feed(bytes([byte])))
    assert as_declared_text(b'text/plain; charset="cp1251"', plain) == "чай"


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        (b"gzip, gzip", lambda data: gzip.compress(gzip.compress(data, 1))),
        (b"br", lambda data: brotli.compress(data, quality=1)),
        (b"zstd", zstd.compress),
    ],
)
def test_a_bomb_is_expanded_only_as_far_as_it_is_read(coding, pack):
    bomb = pack(bytes(20_000_000))
    assert decompressed(coding, bomb, 2**25) == bytes(20_000_000)
    tracemalloc.start()
    text = decompressed(coding, bomb, 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(text) == 1000 and peak < 5_000_000
