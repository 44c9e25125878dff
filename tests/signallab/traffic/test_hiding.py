import base64
import gzip
from urllib.parse import quote

import msgspec
import pytest
from pythonosc.osc_message_builder import build_msg
from websockets.frames import Frame, Opcode

from signallab.protocols.mqtt.codec import encode
from signallab.protocols.mqtt.packets import V311, Connect, Publish
from signallab.traffic.reading import packets_after
from supervisor.masking import Masker
from tests.signallab.traffic.captures import (
    GET,
    SWITCHED,
    UPGRADE,
    answer,
    captured,
    in_pieces,
    messages,
    shown,
)

SECRET = b"Zq7x+K9&vW3"
_masker = Masker()
_masker.add(SECRET.decode())
mask = _masker.mask


def everything_shown(capture):
    """The bytes that each way of reading gives back, and all decodings as one text."""
    as_hex = shown(capture, mask, decode="hex").packets
    raw = b"".join(bytes.fromhex(each.hex) for each in as_hex)
    assert raw == b"".join(each.data for each in packets_after(capture, 0, mask).packets)
    ways = ("auto", "http", "mqtt", "osc", "text")
    return raw, msgspec.json.encode([shown(capture, mask, decode=way) for way in ways])


@pytest.mark.parametrize("size", [1, 5, 1000])
@pytest.mark.parametrize(
    "stream",
    [
        b"GET /?key=%s HTTP/1.1\r\n\r\n" % quote(SECRET).encode(),
        b"GET / HTTP/1.1\r\nAuthorization: Basic %s\r\n\r\n" % base64.b64encode(b"ann:" + SECRET),
        encode(Connect(V311, "c", username="u", password=SECRET), V311)
        + encode(Publish("t", SECRET), V311),
        b"LOGIN " + SECRET,
    ],
)
def test_a_secret_across_packets_is_in_no_decoding(stream, size):
    capture = captured(*in_pieces("up", stream, size))
    raw, text = everything_shown(capture)
    assert len(raw) == len(stream) and b"*" * len(SECRET) in raw
    assert not any(part in raw + text for part in (b"Zq7x", b"vW3", b"WnE3eC"))
    assert not shown(capture, mask, contains="Zq7").packets
    assert len(messages(capture, mask)) == len(messages(capture))


def test_the_end_of_a_secret_is_hidden_on_the_next_page():
    capture = captured(("up", SECRET[:5]), ("up", SECRET[5:] + b"!"))
    assert shown(capture, mask, after=1, decode="text").packets[0].text == "******!"


def test_an_osc_blob_is_masked():
    capture = captured(("up", build_msg("/login", [SECRET]).dgram), protocol="udp")
    assert messages(capture, mask)[0]["args"][0]["value"] == (b"*" * len(SECRET)).hex(" ")


@pytest.mark.parametrize(
    ("before", "direction", "data", "key"),
    [
        (
            [("up", GET)],
            "down",
            answer(gzip.compress(b"=" + SECRET), "Content-Encoding: gzip"),
            "body",
        ),
        (
            [("up", GET)],
            "down",
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
            b"6\r\n=%s\r\n6\r\n%s\r\n0\r\n\r\n" % (SECRET[:5], SECRET[5:]),
            "body",
        ),
        (
            [("up", UPGRADE), ("down", SWITCHED)],
            "up",
            Frame(Opcode.TEXT, b"=" + SECRET).serialize(mask=True),
            "payload",
        ),
    ],
    ids=["gzip", "chunks", "websocket"],
)
def test_bytes_that_encode_a_secret_are_withheld(before, direction, data, key):
    capture = captured(*before, *in_pieces(direction, data, 9))
    raw, _ = everything_shown(capture)
    assert raw == b"".join(each for _, each in before) + b"*" * len(data)
    assert messages(capture, mask)[-1][key].replace("&", "*") == "=" + "*" * len(SECRET)
