"""A server cannot tell whether a node was sent as a step, in a journey, or under load."""

import queue
import socketserver
import threading
from contextlib import contextmanager

import pytest
from websockets.sync.server import serve

from tests.engines import PATIENCE_S
from tests.shop import open_shop
from tests.workers.protocols.servers import bundle, ws_server

PARAMS = {"word": 'é "x"', "n": "7"}
ONE_PASS = {"profile": {"shape": "users", "users": 1, "duration_ms": 30_000}, "count": 1}
ONE_SEND = {
    "profile": {"shape": "constant", "rate": 10, "duration_ms": 100},
    "concurrency": 1,
    "vary": True,
}


def received_each_way(engine, receive, *nodes):
    """Send the last node in four ways, and give what `receive` has after each."""
    *before, last = nodes
    journey = {"type": "journey", "steps": list(nodes)}
    received = {}
    for way, sent in {
        "step": nodes,
        "journey": [journey],
        "journey under load": [journey | {"load": ONE_PASS}],
        "load": [*before, last | {"load": ONE_SEND}],
    }.items():
        result = engine.run(*sent, params=PARAMS)
        assert result.passed, (way, result.error)
        received[way] = receive()
    assert received == dict.fromkeys(received, received["step"])
    return received["step"]


@contextmanager
def serving(server):
    with server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        try:
            yield server.socket.getsockname()[1]
        finally:
            server.shutdown()
            thread.join()


def tcp_server(handle):
    handler = type("Handler", (socketserver.StreamRequestHandler,), {"handle": handle})
    return serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler))


@pytest.fixture(scope="module")
def shop():
    with open_shop() as opened:
        yield opened


@pytest.mark.parametrize(
    "request_",
    [
        {"url": "/echo/a/../b c/{{urlencode(word)}}?q={{n}}&c={{counter}}"},
        {"url": "/echo/", "headers": {"X-N": "{{n * 2}}", "user-agent": "mine", "Cookie": "a=1"}},
        {"url": "/echo/", "method": "POST", "body": {"w": "{{word}}", "n": "{{json(counter)}}"}},
        {"url": "/echo/", "method": "PUT", "body": "{{word}} {{counter}}"},
        {"url": "/echo/", "method": "POST"},
        {"url": "/echo/", "method": "POST", "form": {"w": "{{word}} {{counter}}"}},
        {"url": "/echo/", "method": "POST", "multipart": {"w": "{{word}} {{counter}}"}},
        {"url": "/echo/", "method": "PUT", "body_file": {"name": "f", "base64": "AGE="}},
        {"url": "/echo/", "auth": {"scheme": "basic", "username": "{{word}}", "password": "p"}},
        {"url": "/echo/", "auth": {"scheme": "bearer", "token": "t{{counter}}"}},
    ],
)
def test_http(engine, shop, request_):
    node = {"type": "http", "request": request_ | {"url": shop.url + request_["url"]}}
    method, *_ = received_each_way(engine, shop.seen.pop, node)
    assert (method, shop.seen) == (request_.get("method", "GET"), [])


@pytest.mark.parametrize(
    ("written", "value", "sent"),
    [
        ("?q=VALUE&n=1", "R&D é", "?q=R%26D%20%C3%A9&n=1"),
        ("?q=VALUE", "c++ #1 5% %41", "?q=c%2B%2B%20%231%205%25%20%41"),
        ("?VALUE", "a=1&b=é", "?a=1&b=%C3%A9"),
        ("VALUE/c", "a/b#1", "a/b%231/c"),
    ],
)
def test_a_value_cannot_end_its_place_in_a_url(engine, shop, written, value, sent):
    url = shop.url + "/echo/" + written.replace("VALUE", f'{{{{pick("{value}")}}}}')
    node = {"type": "http", "request": {"url": url}}
    _, path, query, *_ = received_each_way(engine, shop.seen.pop, node)
    assert (f"{path}?{query}" if query else path) == "/echo/" + sent


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ({"type": "udp", "text": "{{word}} {{counter}}"}, 'é "x" 1'.encode()),
        ({"type": "udp", "hex": "ff 0{{n}}"}, b"\xff\x07"),
        (
            {
                "type": "osc",
                "address": "/a/{{n}}",
                "args": [{"type": "int", "value": "{{counter}}"}],
            },
            b"/a/7\0\0\0\0,i\0\0\0\0\0\1",
        ),
        (
            {"type": "osc", "bundle": [{"address": "/{{n}}"}, {"address": "/{{counter}}"}]},
            bundle(b"/7\0\0,\0\0\0", b"/1\0\0,\0\0\0"),
        ),
    ],
)
def test_datagrams(engine, udp, node, expected):
    receiver, target = udp
    assert (
        received_each_way(engine, lambda: receiver.recv(999), node | {"target": target}) == expected
    )


def test_tcp(engine):
    lines = queue.Queue()

    def handle(connection):
        if line := connection.rfile.readline():
            lines.put(line)
            connection.wfile.write(b"OK\n")

    with tcp_server(handle) as port:
        node = {
            "type": "tcp",
            "host": "127.0.0.1",
            "port": port,
            "payload": "{{word}}{{counter}}\n",
        }
        line = received_each_way(engine, lambda: lines.get(timeout=PATIENCE_S), node)
    assert line == 'é "x"1\n'.encode()


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (
            {"type": "tcp", "hex": "ff 0{{counter}}", "framing": {"kind": "length", "size": 2}},
            b"\0\2\xff\1",
        ),
        ({"type": "osc", "transport": "tcp-length"}, b"\0\0\0\x08/1\0\0,\0\0\0"),
        ({"type": "osc", "transport": "tcp-slip"}, b"\xc0/1\0\0,\0\0\0\xc0"),
    ],
)
def test_framed_messages_over_tcp(engine, node, expected):
    streams = queue.Queue()

    def handle(connection):
        if data := connection.rfile.read(len(expected)):
            if node["type"] == "tcp":
                connection.wfile.write(data)
            streams.put(data + connection.rfile.read())

    with tcp_server(handle) as port:
        where = {"host": "127.0.0.1", "port": port}
        if node["type"] == "osc":
            where = {"target": f"127.0.0.1:{port}", "address": "/{{counter}}"}
        data = received_each_way(engine, lambda: streams.get(timeout=PATIENCE_S), node | where)
    assert data == expected


def test_mqtt(engine):
    published = queue.Queue()

    def handle(connection):
        """Enough of MQTT 3.1.1 for packets of under 128 bytes: CONNECT, then PUBLISH at QoS 0."""
        while head := connection.rfile.read(2):
            rest = connection.rfile.read(head[1])
            if head[0] == 0x10:
                connection.wfile.write(b"\x20\x02\0\0")
            elif head[0] >> 4 == 3:
                published.put(head + rest)

    with tcp_server(handle) as port:
        node = {
            "type": "mqtt",
            "host": "127.0.0.1",
            "port": port,
            "topic": "a/{{n}}",
            "retain": True,
        }
        node["payload"] = {"c": "{{json(counter)}}"}
        packet = received_each_way(engine, lambda: published.get(timeout=PATIENCE_S), node)
    assert packet == b'\x31\x0c\0\x03a/7{"c":1}'


def test_mqtt_5_with_a_login_and_properties_at_qos_1(engine):
    published = queue.Queue()

    def handle(connection):
        """Gives the CONNECT with each PUBLISH, whose packet id follows a topic of three bytes."""
        while head := connection.rfile.read(2):
            rest = connection.rfile.read(head[1])
            if head[0] == 0x10:
                connect = rest
                connection.wfile.write(b"\x20\x03\0\0\0")
            elif head[0] >> 4 == 3:
                published.put((connect, head + rest[:5] + rest[7:]))
                connection.wfile.write(b"\x40\x02" + rest[5:7])

    with tcp_server(handle) as port:
        node = {
            "type": "mqtt",
            "url": f"mqtt://127.0.0.1:{port}",
            "version": "5",
            "client_id": "lamp",
            "username": "u{{n}}",
            "password": "p",
            "topic": "a/{{n}}",
            "hex": "ff 0{{counter}}",
            "qos": 1,
            "properties": {"user": {"c": "{{counter}}"}},
        }
        connect, packet = received_each_way(engine, lambda: published.get(timeout=PATIENCE_S), node)
    assert connect.endswith(b"\0\2u7\0\1p")
    assert packet == b"\x32\x11\0\3a/7\x07\x26\0\1c\0\x011\xff\1"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"text": "{{word}}{{counter}}"}, 'é "x"1'),
        ({"text": "ff0{{n}}", "binary": True}, b"\xff\7"),
    ],
)
def test_websocket(engine, message, expected):
    messages = queue.Queue()

    def echo(connection):
        request = connection.request
        for each in connection:
            messages.put((request.path, request.headers["X-N"], each))
            connection.send(each)

    with serving(serve(echo, "127.0.0.1", 0)) as port:
        url = f"ws://127.0.0.1:{port}/{{{{n}}}}"
        connect = {"id": "ws", "type": "ws_connect", "url": url, "headers": {"X-N": "{{n}}"}}
        send = {"type": "ws_send", "connection": "ws", **message}
        seen = received_each_way(engine, lambda: messages.get(timeout=PATIENCE_S), connect, send)
    assert seen == ("/7", "7", expected)


def test_a_websockets_opening_and_close(engine):
    """Neither node takes a load of its own."""
    with ws_server(subprotocols=["b"]) as server:
        steps = [
            {"id": "ws", "type": "ws_connect", "url": server.url, "protocols": ["a", "b"]},
            {"type": "ws_close", "connection": "ws", "code": 4000, "reason": "{{word}}"},
        ]
        journey = {"type": "journey", "steps": steps}
        for nodes in (steps, [journey], [journey | {"load": ONE_PASS}]):
            assert engine.run(*nodes, params=PARAMS).passed
            assert server.closes.get(timeout=PATIENCE_S) == (4000, PARAMS["word"])
    step, *others = (
        [each for each in seen.headers.raw_items() if each[0] != "Sec-WebSocket-Key"]
        for seen in server.seen
    )
    assert others == [step, step] and ("Sec-WebSocket-Protocol", "a, b") in step
