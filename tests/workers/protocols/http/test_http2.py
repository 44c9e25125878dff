"""Our HTTP/2 against h2 as the server, with no sockets between them."""

import h2.config
import h2.connection
import h2.events
import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hyperframe.frame import GoAwayFrame
from hypothesis import example, given, settings
from hypothesis import strategies as st

from signallab.protocols.http.request import Request
from workers.protocols.http import http2
from workers.protocols.http.http2 import Http2Client, Http2Stream, Loss
from workers.protocols.http.http2_frames import Http2Error
from workers.protocols.http.plan import prepare


class Recorded(Http2Stream):
    def __init__(self):
        super().__init__()
        self.body, self.ends = b"", []

    def on_data(self, data):
        self.body += data

    def on_end(self):
        self.ends.append("whole")

    def on_loss(self, loss, detail):
        self.ends.append(loss)


class Pair:
    """h2 raises if we break a limit, a window or HPACK."""

    def __init__(self, piece=10**9, **server_settings):
        self.client, self.piece = Http2Client(), piece
        self.server = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        self.server.initiate_connection()
        self.server.update_settings({SettingCodes[k]: v for k, v in server_settings.items()})
        self.heads, self.bodies, self.ended, self.events = {}, {}, [], []
        self.settle()

    def start(self, body="", path="/p", **more):
        stream, prepared = (
            Recorded(),
            prepare(Request(url=f"http://a.test{path}", body=body, **more)),
        )
        self.client.start(stream, prepared)
        return stream

    def settle(self):
        sent = self.client.take_outgoing()
        while True:
            for event in self.server.receive_data(sent):
                self.events.append(event)
                if isinstance(event, h2.events.RequestReceived):
                    self.heads[event.stream_id], self.bodies[event.stream_id] = event.headers, b""
                elif isinstance(event, h2.events.DataReceived):
                    self.bodies[event.stream_id] += event.data
                    self.server.acknowledge_received_data(len(event.data), event.stream_id)
                elif isinstance(event, h2.events.StreamEnded):
                    self.ended.append(event.stream_id)
            data = self.server.data_to_send()
            for at in range(0, len(data), self.piece):
                self.client.feed(data[at : at + self.piece])
            sent = self.client.take_outgoing()
            if not (data or sent):
                return

    def answer(self, stream, *headers, status="200"):
        self.server.send_headers(stream.id, [(":status", status), *headers], end_stream=True)
        self.settle()


NAMES = st.sampled_from(["x-a", "x-b", "set-cookie", "etag"])
VALUES = st.text("abc=é", max_size=12) | st.sampled_from([3000, 17_000]).map(
    lambda size: "~" * size
)
HEADERS = st.lists(st.tuples(NAMES, VALUES), max_size=2)
EXCHANGES = st.fixed_dictionaries(
    {
        "asked": HEADERS,
        "upload": st.sampled_from([0, 1, 100, 16_384, 16_385, 70_000]),
        "interim": st.booleans(),
        "headers": HEADERS,
        "pieces": st.lists(
            st.tuples(st.binary(max_size=50), st.none() | st.integers(0, 255)), max_size=3
        ),
        "trailers": st.none() | st.lists(st.tuples(NAMES, VALUES), min_size=1, max_size=1),
    }
)


def raw(headers):
    return [(name.encode(), value.encode()) for name, value in headers]


@settings(max_examples=30)
@given(
    st.lists(EXCHANGES, min_size=1, max_size=4),
    st.sampled_from([7, 100, 16_393, 10**9]),
    st.sampled_from([1000, 65_535, 10**6]),
    st.sampled_from([0, 100, 4096, 65_536]),
)
def test_both_sides_get_what_the_other_sent(exchanges, piece, window, table):
    pair = Pair(piece, INITIAL_WINDOW_SIZE=window, HEADER_TABLE_SIZE=table)
    streams = [pair.start("u" * each["upload"], headers=each["asked"]) for each in exchanges]
    pair.settle()
    assert sorted(pair.ended) == [stream.id for stream in streams]
    for stream, each in zip(streams, exchanges, strict=True):
        assert pair.bodies[stream.id] == b"u" * each["upload"]
        assert pair.heads[stream.id][6:-1] == raw(each["asked"])
        if each["interim"]:
            pair.server.send_headers(stream.id, [(":status", "103")])
        pair.server.send_headers(stream.id, [(":status", "201"), *each["headers"]])
    for stream, each in reversed(list(zip(streams, exchanges, strict=True))):
        for data, padding in each["pieces"]:
            pair.server.send_data(stream.id, data, pad_length=padding)
        if each["trailers"]:
            pair.server.send_headers(stream.id, each["trailers"], end_stream=True)
        else:
            pair.server.end_stream(stream.id)
    pair.settle()
    for stream, each in zip(streams, exchanges, strict=True):
        assert (stream.ends, stream.status) == (["whole"], 201)
        assert stream.body == b"".join(data for data, _ in each["pieces"])
        assert stream.fields[1:] == raw(each["headers"])
        assert [field[:2] for field in stream.trailers or ()] == raw(each["trailers"] or ())
    assert not pair.client.streams


@given(
    st.lists(
        st.tuples(st.sampled_from([1, 126, 127, 300]), st.sampled_from([0, 0, 0, 1, 2000, 3000]))
        | st.sampled_from([0, 200, 4096]),
        min_size=8,
        max_size=20,
    )
)
def test_remembered_heads_stay_right_while_the_table_changes(steps):
    pair = Pair()
    for step in steps:
        if isinstance(step, int):
            pair.server.update_settings({SettingCodes.HEADER_TABLE_SIZE: step})
            pair.settle()
            continue
        path, value = "/".ljust(step[0], "p"), "v" * step[1]
        stream = pair.start(path=path, headers=[("x-a", value)])
        pair.settle()
        heard = dict(pair.heads[stream.id])
        assert (heard[b":path"], heard[b"x-a"], heard[b"accept"]) == (
            path.encode(),
            value.encode(),
            b"*/*",
        )


def test_room_is_made_for_more_than_either_window(monkeypatch):
    monkeypatch.setattr(http2, "STREAM_WINDOW", 100_000)
    monkeypatch.setattr(http2, "CONNECTION_WINDOW", 200_000)
    pair = Pair()
    stream = pair.start()
    pair.settle()
    pair.server.send_headers(stream.id, [(":status", "200")])
    for _ in range(50):
        pair.server.send_data(stream.id, bytes(16_000))
        pair.settle()
    assert len(stream.body) == 800_000


def test_the_servers_stream_limit_holds_from_its_settings_on():
    assert (Http2Client().limit, Pair(MAX_CONCURRENT_STREAMS=8).client.limit) == (1, 8)


def test_goaway_and_refusal_give_back_only_what_was_not_processed():
    pair = Pair()
    refused, reset, served, late = (pair.start() for _ in range(4))
    pair.settle()
    pair.server.reset_stream(refused.id, ErrorCodes.REFUSED_STREAM)
    pair.server.reset_stream(reset.id, ErrorCodes.INTERNAL_ERROR)
    pair.client.feed(GoAwayFrame(last_stream_id=served.id).serialize())
    pair.answer(served)
    ends = [each.ends for each in (refused, reset, served, late)]
    assert ends == [[Loss.REFUSED], [Loss.RESET], ["whole"], [Loss.UNPROCESSED]]
    assert pair.client.limit == 0


def test_a_cancelled_stream_hears_nothing_and_its_head_still_feeds_the_table():
    pair = Pair()
    given_up, other = pair.start(), pair.start()
    pair.settle()
    pair.server.send_headers(given_up.id, [(":status", "200"), ("x-new", "1")])
    pair.client.cancel(given_up)
    pair.answer(other, ("x-new", "1"))
    assert (given_up.ends, other.fields[1]) == ([], (b"x-new", b"1"))
    resets = [each for each in pair.events if isinstance(each, h2.events.StreamReset)]
    assert [(each.stream_id, each.error_code) for each in resets] == [(1, ErrorCodes.CANCEL)]


@pytest.mark.parametrize(
    ("status", "has_body", "end"),
    [("200", True, Loss.MALFORMED), ("200", False, "whole"), ("304", True, "whole")],
)
def test_a_body_must_have_its_declared_length(status, has_body, end):
    pair = Pair()
    stream = pair.start()
    stream.has_body = has_body
    pair.settle()
    pair.answer(stream, ("content-length", "5"), status=status)
    assert stream.ends == [end]


def test_a_ping_is_answered():
    pair = Pair()
    pair.server.ping(b"12345678")
    pair.settle()
    assert pair.events[-1].ping_data == b"12345678"


FRAMES = st.tuples(
    st.integers(0, 10), st.integers(0, 63), st.integers(0, 3), st.binary(max_size=14)
)


@settings(max_examples=300)
@given(st.lists(FRAMES, max_size=5))
@example([(1, 4, 1, b"\x40")])  # A header block that is cut short.
def test_whatever_a_server_sends_a_stream_ends_once(frames):
    client, stream = Http2Client(), Recorded()
    client.start(stream, prepare(Request(url="http://a.test", body="u" * 70_000)))
    try:
        for kind, flags, number, payload in [(4, 0, 0, b""), *frames]:
            head = len(payload).to_bytes(3) + bytes((kind, flags)) + number.to_bytes(4)
            client.feed(head + payload)
    except Http2Error:
        pass
    client.end()
    assert len(stream.ends) == 1
