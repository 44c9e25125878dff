import struct
import subprocess
import time

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.peers import program
from signallab.errors import LabError
from signallab.protocols.osc.parts import ArgTest, OscArg
from tests.workers.protocols.servers import bundle
from workers.protocols.osc import packets as osc

SEVEN = struct.pack(">i", 7)


def padded(data):
    return data + bytes(4 - len(data) % 4)


def liblo(*arguments):
    """The bytes that oscsend makes of a message."""
    return subprocess.run([program("oscsend"), "-", *arguments], capture_output=True).stdout


def test_a_message_without_type_tags_has_no_arguments():
    assert osc.decode(b"/info\0\0\0") == [osc.Message("/info", [], [])]


@pytest.mark.parametrize("size", range(6))
def test_strings_are_padded_as_liblo_pads_them(size):
    theirs = liblo("/s", "si", "x" * size, "7")
    assert osc.encode("/s", [OscArg("str", "x" * size), OscArg("int", 7)]) == theirs
    assert osc.decode(theirs)[0].args == ["x" * size, 7]


@pytest.mark.parametrize(("size", "padding"), [(0, 0), (1, 3), (2, 2), (3, 1), (4, 0), (5, 3)])
def test_blobs_are_padded_both_ways(size, padding):
    wire = b"/b\0\0,bi\0" + size.to_bytes(4) + b"\xab" * size + bytes(padding) + SEVEN
    assert osc.encode("/b", [OscArg("blob", [0xAB] * size), OscArg("int", 7)]) == wire
    assert osc.decode(wire)[0].args == [" ".join(["ab"] * size), 7]


def test_every_type_is_written_and_read_as_liblo_does():
    theirs = liblo("/all", "ihfdsTFN", "-3", str(2**40), "0.1", "2.5", "é")
    types = ["int", "long", "float", "double", "str", "bool", "bool", "nil"]
    values = [-3, 2**40, 0.1, 2.5, "é", True, False, None]
    assert osc.encode("/all", map(OscArg, types, values)) == theirs
    assert osc.decode(theirs) == [osc.Message("/all", types, values)]


@pytest.mark.parametrize(
    ("tags", "data", "before"),
    [
        (b"S", b"symbol\0\0", ["symbol"]),
        (b"c", b"\0\0\0A", ["A"]),
        (b"t", (1).to_bytes(8), [1]),
        (b"m", b"\0\x90\x40\x7f", ["00 90 40 7f"]),
        (b"r", b"\xff\0\0\xff", ["ff 00 00 ff"]),
        (b"I", b"", [None]),
        (b"[]", b"", []),
        (b"[i]", struct.pack(">i", 1), [1]),
        (b"s", b"caf\xe9\0\0\0\0", ["caf\ufffd"]),
        (b"f", struct.pack(">f", float("nan")), ["nan"]),
        (b"f", b"\x7f\x7f\xff\xff", [3.40282347e38]),
    ],
)
def test_an_int_after_an_unusual_argument_is_right(tags, data, before):
    (message,) = osc.decode(b"/a\0\0" + padded(b"," + tags + b"i") + data + SEVEN)
    assert message.args == [*before, 7]


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"hello",
        b"/a\0\0,?i\0" + SEVEN,
        b"/a\0\0,f\0\0\x3f\x80",
        b"/a\0\0,b\0\0\xff\xff\xff\xff",
        b"/a\0\0,i\0\0" + SEVEN * 2,
        bundle(b"/a\0\0")[:-1],
    ],
)
def test_what_cannot_be_read_for_certain_is_not_osc(data):
    assert osc.decode(data) is None


def test_bundles_give_their_messages_in_order_whatever_their_date_and_depth():
    ahead = (int(time.time()) + 2_208_988_800 + 3600) << 32
    data = bundle(b"/1\0\0", bundle(b"/2\0\0", b"/3\0\0", time_tag=ahead), b"/4\0\0")
    for _ in range(3000):
        data = bundle(data)
    assert [each.address for each in osc.decode(data)] == ["/1", "/2", "/3", "/4"]


def test_a_star_stays_within_its_segment():
    addresses = ["/a/b/c", "/a/b/cd", "/a/b/x/c"]
    matches = osc.matcher("/a/*/c")
    assert [each for each in addresses if matches(osc.Message(each, [], []))] == ["/a/b/c"]


def test_arguments_are_tested_by_position():
    (message,) = osc.decode(osc.encode("/a", [OscArg("float", 0.1), OscArg("str", "on")]))

    def passes(**test):
        return osc.matcher("/a", [ArgTest(**test)])(message)

    assert passes(index=0, value="0.1") and passes(index=1, op="matches", value="^o")
    assert not passes(index=1, op="lt", value="5")
    assert not passes(index=2, op="ne", value="x")


def test_a_message_too_big_for_a_datagram_is_refused():
    with pytest.raises(LabError) as caught:
        osc.encode("/a", [OscArg("str", "x" * 65_500)])
    assert caught.value.code == "node.too_long"


_words = st.lists(st.binary(min_size=4, max_size=4) | st.just(bytes(4)), max_size=4).map(b"".join)
_tags = st.text("ihfdsScbtmrTFNI[]x", max_size=3).map(str.encode)
_messages = st.builds(lambda tags, data: b"/a\0\0" + padded(b"," + tags) + data, _tags, _words)
_packets = st.recursive(
    st.binary() | _messages, lambda inner: st.lists(inner).map(lambda each: bundle(*each))
)


@given(_packets, st.none() | st.integers(0, 64))
def test_any_datagram_is_messages_that_json_can_carry_or_none(data, length):
    typed = [each.typed() for each in osc.decode(data[:length]) or []]
    assert msgspec.json.decode(msgspec.json.encode(typed)) == typed


@given(st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_a_float_that_was_read_is_written_as_the_same_bytes(number):
    data = osc.encode("/f", [OscArg("float", number)])
    assert osc.encode("/f", [OscArg("float", osc.decode(data)[0].args[0])]) == data
