import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signallab.documents.framing import MAX_FRAME, FixedSize, LengthPrefix, Slip
from signallab.errors import LabError
from signallab.protocols.framing import MAX_LINE, framer

quick = settings(max_examples=50, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("framing", "message", "wire"),
    [
        (LengthPrefix(), "80fe", "0000000280fe"),
        (LengthPrefix(size=2, order="little", adjust=-2), "80fe", "040080fe"),
        (LengthPrefix(offset=4, size=2), "00010000110300", "000100000003110300"),  # As Modbus TCP.
        (FixedSize(2), "80fe", "80fe"),
        (Slip(), "01c0dbdc", "c001dbdcdbdddcc0"),
    ],
)
def test_a_message_on_the_wire(framing, message, wire):
    assert framer(framing).wrap(bytes.fromhex(message)).hex() == wire
    assert [each.hex() for each in framer(framing).feed(bytes.fromhex(wire))] == [message]


@quick
@given(
    st.sampled_from([LengthPrefix(offset=1, size=1), Slip()]),
    st.lists(st.lists(st.sampled_from(b"\x00\xc0\xdb\xdc\xdd"), min_size=1).map(bytes), max_size=5),
    st.integers(1, 7),
)
def test_frames_come_back_however_the_stream_was_cut(framing, messages, size):
    reader = framer(framing)
    wire = b"".join(map(reader.wrap, messages))
    pieces = (wire[at : at + size] for at in range(0, len(wire), size))
    assert [each for piece in pieces for each in reader.feed(piece)] == messages


@quick
@given(st.sampled_from(["lf", "crlf", "cr"]), st.lists(st.text("a\r\n", max_size=5), max_size=8))
def test_lines_do_not_depend_on_how_the_stream_was_cut(delimiter, pieces):
    piecewise, whole = framer(None, delimiter), framer(None, delimiter)
    messages = [message for piece in pieces for message in piecewise.feed(piece.encode())]
    assert messages == list(whole.feed("".join(pieces).encode()))
    assert b"" not in messages


def test_64_kib_without_a_delimiter_is_one_message():
    lines = framer(None, "lf")
    assert list(lines.feed(b"x" * (MAX_LINE - 1))) == []
    assert list(lines.feed(b"xyz")) == [b"x" * MAX_LINE]
    assert list(lines.feed(b"\r\n")) == [b"yz"]


@pytest.mark.parametrize(
    ("framing", "bad", "code"),
    [
        (LengthPrefix(), b"GET ", "framing.length_invalid"),
        (Slip(), b"x" * (2 * MAX_FRAME + 1), "framing.unended"),
    ],
    ids=["length", "slip"],
)
def test_a_stream_that_cannot_be_read_is_refused_after_its_good_messages(framing, bad, code):
    messages = framer(framing).feed(framer(framing).wrap(b"ok") + bad)
    assert next(messages) == b"ok"
    with pytest.raises(LabError) as refused:
        next(messages)
    assert refused.value.code == code


def test_a_message_that_the_length_field_cannot_count_is_refused():
    with pytest.raises(LabError) as refused:
        framer(LengthPrefix(size=1)).wrap(bytes(256))
    assert refused.value.problem.params == {"size": 256, "min": 0, "max": 255}
