"""On HTTP/2 too, a server cannot tell whether a node was sent as a step or under load."""

import struct

import pytest

from bench.grpc_peer import PROTOS
from signallab.protocols.grpc.protos import ProtoFile
from tests.journeys.test_same_request import received_each_way
from tests.workers.protocols.http2_servers import http2_server, says_ok


def only_request(server):
    """The headers and the body of the one request since the last call."""
    (request,) = server.requests
    server.requests.clear()
    return request.headers, request.body


def echo_call(connection, request):
    connection.send_headers(
        request.stream, [(":status", "200"), ("content-type", "application/grpc")]
    )
    connection.send_data(request.stream, request.body)
    connection.send_headers(request.stream, [("grpc-status", "0")], end_stream=True)


@pytest.mark.parametrize(("number", "sent"), [("{{n}}", "7"), ("{{counter}}", "1")])
def test_grpc(engine, tmp_path, number, sent):
    path = tmp_path / "plain.proto"
    path.write_text(PROTOS["plain.proto"])
    with http2_server(echo_call) as server:
        node = {
            "type": "grpc",
            "target": server.target,
            "method": "Plain/Echo",
            "proto": {"name": path.name, **ProtoFile.read(path)},
            "message": {"text": "{{word}} " + number},
            "metadata": {"X-N": number},
        }
        headers, body = received_each_way(engine, lambda: only_request(server), node)
    text = f'é "x" {sent}'.encode()
    assert body == struct.pack(">?IBB", False, len(text) + 2, 0x0A, len(text)) + text
    assert {(b":path", b"/Plain/Echo"), (b"x-n", sent.encode())} < set(headers)


def test_http(engine):
    with http2_server(says_ok) as server:
        request = {
            "method": "POST",
            "url": server.url + "/a/../b c?c={{counter}}",
            "version": "2",
            "headers": {"X-N": "{{n}}", "Connection": "keep-alive"},
            "body": {"w": "{{word}}", "n": "{{json(counter)}}"},
        }
        node = {"type": "http", "request": request}
        headers, body = received_each_way(engine, lambda: only_request(server), node)
    assert body == '{"w":"é \\"x\\"","n":1}'.encode()
    assert {(b":path", b"/b%20c?c=1"), (b"x-n", b"7")} < set(headers)
    assert b"connection" not in dict(headers)
