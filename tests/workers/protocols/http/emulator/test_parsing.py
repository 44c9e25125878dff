from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple

from workers.protocols.http.emulator.parsing import RequestReader

_line = st.sampled_from(
    [b"GET /a?b=%20#c HTTP/1.1", b"HEAD //{|} HTTP/1.1", b"GET / HTTP/1.0", b"PUT / HTTP/1.1"]
    + [b"POST /a HTTP/1.1", b"POSTS / HTTP/1.1", b"OPTIONS * HTTP/1.1"]
)
_header = st.sampled_from(
    [
        *(b"Host: a", b"host:  b: c ", b"X_y:", b"Bad name: 1", b" folded", b"X: \xe9", b"X: a\tb"),
        *(b"Connection: keep-alive", b"CONNECTION: close", b"Connection: keep-alive, close"),
        *(b"Proxy-Connection: close", b"Connection: upgrade\r\nUpgrade: h2c"),
        *(b"content-length: 38", b"Transfer-Encoding: chunked", b"Expect: 100-continue"),
        *(b"Content-Length: 2", b"Content-Length: 2", b"Content-Length: +2", b"Content-Length:2"),
    ]
)
_request = st.builds(
    lambda line, headers, body: b"\r\n".join([line, *headers, b"", body]),
    _line,
    st.lists(_header, max_size=3),
    st.sampled_from([b"", b"{}"]),
)


class Reader(RequestReader):
    peer = "client"

    def __init__(self):
        super().__init__()
        self.read = []

    def take(self, message):
        self.read.append((message.headers, astuple(message)))

    def await_body(self, wants_continue):
        self.read.append(wants_continue)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(_request | _request.map(lambda each: each + b"GE"), max_size=3))
def test_the_short_way_reads_what_httptools_reads(reads):
    short, full = Reader(), Reader()
    for data in reads:
        short.parse(data)
        full.parse_fully(data)
    assert short.read == full.read
