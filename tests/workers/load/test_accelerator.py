import random

import h11
import pytest

from signallab.runtime import accelerator
from tests.fuzzing.answers import outcomes, some_answer
from tests.workers.load.targets import OK, constant, flat_out, http, http_server, outcome, says
from workers.load.drivers.http.channel import Http1Channel
from workers.load.drivers.http.heads import split_head


@pytest.fixture
def compiled():
    return pytest.importorskip("workers.load.drivers.http._accelerator")


@pytest.mark.parametrize("request_line", [b"GET / ", b"HEAD / "])
def test_both_paths_agree_on_answers_cut_at_every_point(compiled, request_line):
    chance = random.Random(1)
    for number in range(3000):
        data = some_answer(chance)
        for cut in range(len(data)) if number % 10 == 0 else [0]:
            reads = data[:cut], data[cut:]
            in_python = outcomes(Http1Channel.data_received, reads, request_line)
            assert outcomes(compiled.feed, reads, request_line) == in_python, reads


def test_a_good_share_of_those_answers_take_the_compiled_path(compiled):
    class Counting:
        ordinary = 0

        def answer_received(self, *_):
            self.ordinary += 1

        def data_received(self, _):
            pass

    channel, chance = Counting(), random.Random(1)
    for _ in range(1000):
        compiled.feed(channel, some_answer(chance))
    assert 100 < channel.ordinary < 500


def test_headers_are_read_as_h11_reads_them():
    chance, compared = random.Random(2), 0
    for _ in range(3000):
        data, theirs = some_answer(chance), h11.Connection(h11.CLIENT)
        theirs.send(h11.Request(method="GET", target="/", headers=[("Host", "a")]))
        theirs.receive_data(data)
        try:
            head = theirs.next_event()
        except h11.RemoteProtocolError:
            continue
        if isinstance(head, h11.Response):
            compared += 1
            # h11 rewrites the two headers that frame a body.
            framing = (b"content-length", b"transfer-encoding")
            ours = [each for each in split_head(data)[1] if each[0].lower() not in framing]
            assert ours == [h for h in head.headers.raw_items() if h[0].lower() not in framing], (
                data
            )
    assert compared > 1000


def test_the_result_says_which_ran(compiled, either_engine):
    engine, name = either_engine
    with http_server() as server:
        load = outcome(engine, http(server.url, flat_out(200, concurrency=4))).load
    assert load.generator.engine == name
    assert load.ok == load.sent == len(server.requests) > 50
    assert load.received_bytes == 2 * load.sent


def test_a_long_request_is_written_whole(either_engine):
    body = "".join(f"{n:07}," for n in range(400_000))
    with http_server(says(OK)) as server:
        node = http(server.url, constant(10, 200, concurrency=1), method="POST", body=body)
        load = outcome(either_engine[0], node).load
    assert load.ok == len(server.requests) > 0
    assert all(each.endswith(b"\r\n\r\n" + body.encode()) for each in server.requests)


def test_the_switch_turns_it_off(monkeypatch):
    monkeypatch.setenv(accelerator.SWITCH, "0")
    assert not accelerator.is_used()
