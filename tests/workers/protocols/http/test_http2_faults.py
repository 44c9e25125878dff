"""Sends, steps and loads against HTTP/2 servers that refuse a request or break the protocol."""

import itertools

import pytest
from h2.errors import ErrorCodes
from hyperframe.frame import HeadersFrame

from tests.cli_front.terminal import signallab
from tests.workers.load.targets import flat_out, outcome
from tests.workers.protocols.calls import http, request
from tests.workers.protocols.http.test_one_behaviour import WAYS
from tests.workers.protocols.http2_servers import http2_server, says_ok

CUT_SHORT, UNKNOWN_INDEX = b"\x88\x40", b"\x88\xfe"


def spoils(block, numbers):
    """An answer that is this header block for the requests with these numbers, counted from 1."""
    count = itertools.count(1)

    def answer(connection, seen):
        if next(count) not in numbers:
            return says_ok(connection, seen)
        return HeadersFrame(seen.stream, block, flags=["END_HEADERS", "END_STREAM"]).serialize()

    return answer


@pytest.mark.parametrize("block", [CUT_SHORT, UNKNOWN_INDEX])
def test_a_bad_header_block_fails_a_send_and_the_next_one_works(engine, block):
    with http2_server(spoils(block, {1})) as server:
        failed, following = (engine.call(request(server.url, version="2")) for _ in range(2))
    assert failed.problem.code == "transport.failed" and "HPACK" in failed.problem.detail
    assert following.status == 200


@pytest.mark.parametrize("block", [CUT_SHORT, UNKNOWN_INDEX])
def test_a_bad_header_block_costs_a_load_only_its_connection(engine, block):
    with http2_server(spoils(block, {3, 7})) as server:
        node = http(server.url, version="2") | {"id": "load", "load": flat_out(30_000, count=10)}
        result = outcome(engine, node).load
    assert (result.statuses, result.phases.connections) == ({"200": 8, "failed": 2}, 3)
    assert "HPACK" in result.failures[0].samples[0].error.detail


def test_the_terminal_says_what_is_wrong_with_a_block():
    with http2_server(spoils(CUT_SHORT, {1})) as server:
        ended = signallab("send", "http", "GET", server.url, "--http2")
    assert ended.code == 1 and "HPACK: a header block is cut short" in ended.err


@pytest.mark.parametrize("way", WAYS)
def test_a_refused_stream_is_sent_again_even_if_it_is_a_post(engine, way):
    def refuse_the_first(connection, seen):
        if len(server.requests) == 1:
            connection.reset_stream(seen.stream, ErrorCodes.REFUSED_STREAM)
        else:
            says_ok(connection, seen)

    with http2_server(refuse_the_first) as server:
        assert way(engine, http(server.url, version="2", method="POST", body="b"), "ok") == 200
    assert [each.body for each in server.requests] == [b"b", b"b"]


def refuses(taken):
    """An answer that takes one stream in this many, or with 0 none."""
    count = itertools.count(1)

    def answer(connection, seen):
        if taken and next(count) % taken == 0:
            return says_ok(connection, seen)
        return connection.reset_stream(seen.stream, ErrorCodes.REFUSED_STREAM)

    return answer


def test_a_refused_stream_has_four_tries(engine):
    with http2_server(refuses(3)) as server:
        assert engine.run(http(server.url, version="2")).passed
    with http2_server(refuses(0)) as server:
        error = engine.run(http(server.url, version="2")).error
    assert "REFUSED_STREAM" in error.detail and len(server.requests) == 4
