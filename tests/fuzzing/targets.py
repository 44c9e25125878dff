"""Each function gives made-up input to compiled code that reads a peer's or a user's bytes, and
returns what came of it."""

import random

import hpack

from signallab.errors import LabError
from signallab.templating import Scope, compile_template
from signallab.templating.json_paths import JsonPath
from tests.fuzzing.answers import parsed, some_answer
from workers.engine.cookies import CookieJar
from workers.network.origins import origin_of
from workers.protocols.grpc import wire
from workers.protocols.http.emulator.ordinary import ordinary_request
from workers.protocols.http.http2 import Http2Client, Http2Stream
from workers.protocols.http.http2_frames import Http2Error
from workers.protocols.http.requests import Header, Prepared, redirected
from workers.protocols.http.streams import READERS
from workers.protocols.http.urls import target_of

_ORIGIN = origin_of("https://a.shop.test")
_URL_WORDS = [
    b"/",
    b".",
    b"..",
    b"?",
    b"#",
    b"//",
    b"a",
    b"%",
    b"%4",
    b" ",
    b":",
    b"@",
    b"\xc3\xa9",
]
_COOKIE_WORDS = [b"a", b"=", b";", b" ", b"b=1", b"; Path=/a", b"; Domain=shop.test", b"; Secure"]
_PATH_WORDS = [".a", "..a", "[*]", "[0]", "[-1,0]", "[1:]", "[?@.a >= 1 || !@.b]", "[?@.a != $.a]"]
_TEMPLATE_WORDS = [
    *("{{x}}", "{{urlencode(x)}}", "{{json_escape(x)}}", "{{urldecode(x)}}", "{{x.a[0]}}", "?q="),
    *("{{uuid}}", "{{pick(a, 'b c')}}", "{{random_int(-5, 99)}}", "{{default(y, x)}}", "/", "é"),
    *("{{number(x) * 2}}", "{{base64url(concat(x, x))}}", "{{length(x)}}", "{{x[counter]}}"),
]


def _damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([0, 1, 3]) if data else 0):
        data[chance.randrange(len(data))] = chance.randrange(256)
    return bytes(data)


def _mix(words, chance):
    return _damaged(b"".join(chance.choices(words, k=chance.randrange(8))), chance)


def _cut(data, chance):
    at = chance.randrange(len(data) + 1)
    return data[:at], data[at:]


def http1(chance):
    return parsed(_cut(some_answer(chance), chance), has_body=chance.random() < 0.9)


class _Heard(Http2Stream):
    def __init__(self):
        super().__init__()
        self.heard = []

    def on_data(self, data):
        self.heard.append(data)

    def on_end(self):
        self.heard.append((self.status, self.fields, self.trailers))

    def on_loss(self, loss, detail):
        self.heard.append(loss)


def http2(chance):
    client, stream, encoder = Http2Client(), _Heard(), hpack.Encoder()
    headers = [Header(b"Host", b"a", True), Header(b"X-A", b"v" * chance.randrange(300), True)]
    client.start(stream, Prepared(_ORIGIN, b"PUT", b"/", headers, bytes(chance.randrange(9))))
    fields = [(":status", "200"), ("x-a", "é1~" * chance.randrange(9)), ("content-length", "2")]
    frames = [(1, 4, 1, encoder.encode(fields, huffman=chance.random() < 0.7)), (0, 0, 1, b"ok")]
    frames.append((1, 5, 1, encoder.encode(fields[1:2])))
    odd = chance.randrange(10), chance.randrange(64), chance.randrange(3), chance.randbytes(8)
    frames.insert(chance.randrange(4), odd if chance.random() < 0.3 else (6, 0, 0, bytes(8)))
    data = b"".join(
        len(payload).to_bytes(3) + bytes((kind, flags)) + number.to_bytes(4) + payload
        for kind, flags, number, payload in [(4, 0, 0, b""), *frames]
    )
    try:
        for piece in _cut(_damaged(data, chance), chance):
            client.feed(piece)
    except Http2Error:
        stream.heard.append("broken")
    return stream.heard, client.take_outgoing()


def cookies(chance):
    jar = CookieJar()
    jar.keep(_ORIGIN, b"/a/b", [_mix(_COOKIE_WORDS, chance) for _ in range(3)])
    return jar.header(_ORIGIN, b"/" + _mix(_URL_WORDS, chance)), jar.value_of(b"b")


def urls(chance):
    link = chance.choice([b"", b"http://", b"https://b"]) + _mix(_URL_WORDS, chance)
    try:
        onward = redirected(Prepared(_ORIGIN, b"POST", b"/a/b?c", [], b"x"), 302, link)
    except LabError as error:
        return error.code, target_of(link)
    return onward.origin, onward.as_http1()


def templates(chance):
    text = "".join(chance.choices(_TEMPLATE_WORDS, k=chance.randrange(4)))
    value = chance.choice(
        [_mix(_URL_WORDS, chance).decode("latin-1"), '{"a": [1]}', 7, "12", [1, 2]]
    )
    scope = Scope({}, variables={"x": value}, seed=chance.randrange(2**53))
    try:
        template = compile_template(text)
        return template.render(scope), template.as_url().render_bytes(scope)
    except LabError as error:
        return error.code


def json_paths(chance):
    path = JsonPath("$" + "".join(chance.choices(_PATH_WORDS, k=chance.randrange(4))))
    if chance.random() < 0.5:
        path.make_decoder()
    try:
        return path.find_in(_damaged(b'{"a": [{"a": 1, "b": [2.5]}, {"a": "a"}, null]}', chance))
    except ValueError:
        return None


def emulated_requests(chance):
    lines = [b"Host: a", b"Content-Length: 2", b"connection: keep-alive", b"Upgrade: h2c", b"X:"]
    head = [b"POST /a?b HTTP/1.1", *chance.choices(lines, k=chance.randrange(4)), b""]
    data = _damaged(b"\r\n".join([*head, chance.choice([b"", b"{}"])]), chance)
    return [ordinary_request(each, "") for each in (data, *_cut(data, chance))]


def streams(chance):
    words = [b"data: a", b"data:", b"data", b"event: error", b"\n", b"\n\n", b"\r", b"\r\n", b": x"]
    words += [b'data: {"choices":[{"delta":{"content":"a"}}]}\n\n', b"data: [DONE]"]
    words += [b'data: {"choices":[{"delta":{"content":[{"text":"a"}]}}],"usage":{}}\n\n']
    words += [b'data: {"type":"content_block_delta","delta":{"text":"a"}}\n\n']
    reader = chance.choice(list(READERS.values()))()
    events = [reader.feed(piece) for piece in _cut(_mix(words, chance), chance)]
    return events, reader.finish(), reader.failure


def grpc_messages(chance):
    reader = wire.MessageReader(chance.choice([b"", b"gzip"]))
    body = b"".join(wire.framed(chance.randbytes(chance.randrange(9))) for _ in range(3))
    try:
        return [reader.feed(piece) for piece in _cut(_damaged(body, chance), chance)]
    except LabError as error:
        return error.code


TARGETS = (
    *(http1, http1, http2, grpc_messages, streams, emulated_requests),
    *(cookies, urls, templates, json_paths),
)


def outcomes(seed, count):
    """What comes of this many inputs, as text."""
    chance = random.Random(seed)
    return [ascii(chance.choice(TARGETS)(chance)) for _ in range(count)]
