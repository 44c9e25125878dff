"""A WebSocket as a browser keeps one: with its cookies, and answering heartbeats."""

import threading
from collections import Counter
from contextlib import contextmanager

import pytest
import socketio
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute
from websockets.frames import Opcode
from websockets.sync.server import ServerConnection, serve

from signallab.experiments.describe import describe
from tests.journeys.rentals import journey, sent_by_step, users
from tests.shop import serving

once_and_under_load = pytest.mark.parametrize(
    "load", [None, users(2, count=2)], ids=["once", "load"]
)


def get(url, **request):
    return {"type": "http", "request": {"url": url, **request}}


@contextmanager
def site():
    """Gives its address, and the path and the cookies of each request but the login."""
    seen, logins = [], []

    async def login(request):
        logins.append(request)
        response = JSONResponse({})
        response.set_cookie("sid", str(len(logins)), **request.query_params)
        return response

    async def page(request):
        seen.append(("page", request.headers.get("cookie")))
        return JSONResponse({})

    async def socket(ws):
        seen.append(("socket", ws.headers.get("cookie")))
        await ws.accept(headers=[(b"set-cookie", b"node=a")])
        async for text in ws.iter_text():
            await ws.send_text(text)

    routes = [Route("/login", login), Route("/page", page), WebSocketRoute("/socket", socket)]
    with serving(Starlette(routes=routes), ws="websockets-sansio") as url:
        yield url.removeprefix("http://"), seen


@once_and_under_load
def test_a_handshake_has_its_users_cookies_and_may_set_more(engine, load):
    with site() as (address, seen):
        connect = {"type": "ws_connect", "url": f"ws://{address}/socket"}
        steps = get(f"http://{address}/login"), connect, get(f"http://{address}/page")
        assert engine.run(journey(*steps, load=load)).passed
    expected = [
        each
        for user in ((1, 2) if load else (1,))
        for each in (("socket", f"sid={user}"), ("page", f"sid={user}; node=a"))
    ]
    assert sorted(seen) == sorted(expected)


@pytest.mark.parametrize(
    ("cookies", "headers", "sent"),
    [
        (True, {}, {"sid=1", "sid=1; node=a"}),
        (False, {}, {None}),
        (True, {"Cookie": "a=b"}, {"a=b"}),
    ],
)
def test_a_plain_load_connects_with_the_cookies_of_its_run(engine, cookies, headers, sent):
    with site() as (address, seen):
        connect = {"id": "ws", "type": "ws_connect", "url": f"ws://{address}/socket"}
        talk = {"type": "ws_send", "connection": "ws", "text": "hi", "load": users(2, count=4)}
        nodes = get(f"http://{address}/login"), connect | {"headers": headers}, talk
        assert engine.run(*nodes, cookies=cookies).passed
    assert len(seen) == 3 and {cookie for _, cookie in seen} == sent


@pytest.mark.parametrize("load", [None, users(1, count=1)], ids=["once", "load"])
@pytest.mark.parametrize("attributes", ["domain=shop.test", "secure=1"])
def test_cookies_go_by_the_name_in_a_host_header(engine, load, attributes):
    def at(host):
        return {"headers": {"Host": host}}

    with site() as (address, seen):
        page = f"http://{address}/page"
        steps = [
            get(f"http://{address}/login?{attributes}", **at("shop.test")),
            *(get(page, **at(host)) for host in ("Shop.test:8080", "other.test", address)),
            {"type": "ws_connect", "url": f"ws://{address}/socket", **at("shop.test")},
        ]
        assert engine.run(journey(*steps, load=load)).passed
    assert [cookie for _, cookie in seen] == ["sid=1", None, None, "sid=1"]


def test_socket_io_users_outlast_a_ping_of_one_second_only_with_auto_reply(engine):
    """It runs the guide's recipe. The server drops whoever is silent for 1.4 s."""
    server, counts = (
        socketio.AsyncServer(async_mode="asgi", ping_interval=1, ping_timeout=0.4),
        Counter(),
    )
    server.on("connect", lambda *_: counts.update(["join"]))

    @server.on("chat")
    async def chat(sid, text):
        counts["chat"] += 1
        await server.emit("chat", text, to=sid)

    recipe = describe("recipes.socketio")["recipes"]["socketio"]
    (node,) = recipe["nodes"]
    connect, *rest = node["setup"]
    silent = node | {"setup": [connect | {"auto_reply": connect["auto_reply"][:1]}, *rest]}
    load = {"load": users(5, 2300), "pace_ms": 500}
    with serving(socketio.ASGIApp(server), ws="websockets-sansio") as url:
        params = {"server": url.removeprefix("http://")}
        result = engine.run(node | load, params=params)
        sent = sent_by_step(result.loads[node["id"]])
        assert result.passed and result.loads[node["id"]].failed == 0
        assert sent == {"socket": 5, "joined": counts["join"], "chat": counts["chat"]}
        assert counts["chat"] >= 20
        assert engine.run(silent | load, params=params).loads[node["id"]].failed


@pytest.mark.parametrize("kind", ["once", "journey", "plain load"])
def test_pings_and_automatic_replies_are_no_requests_and_no_answers(engine, kind):
    pinged, heard = threading.Semaphore(0), []

    class Connection(ServerConnection):
        def process_event(self, event):
            if getattr(event, "opcode", None) is Opcode.PING:
                pinged.release()
            super().process_event(event)

    def talk(connection):
        for message in connection:
            connection.send("are you there")
            heard.extend((message, connection.recv()))
            if pinged.acquire(timeout=2) and pinged.acquire(timeout=2):
                connection.send("answer")

    with serve(talk, "127.0.0.1", 0, create_connection=Connection) as server:
        threading.Thread(target=server.serve_forever).start()
        rule = {"mode": "contains", "pattern": "there", "send": "01 02", "binary": True}
        connect = {"id": "ws", "type": "ws_connect", "auto_reply": [rule], "ping_ms": 20}
        connect["url"] = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        ask = {"id": "ask", "type": "ws_send", "connection": "ws", "text": "question"}
        check = {"type": "assert_value", "value": "{{reply.text}}", "expected": "answer"}
        if kind == "plain load":
            result = engine.run(
                connect, ask | {"load": users(1, count=1, expect={"contains": "answer"})}
            )
        else:
            load = users(1, count=1) if kind == "journey" else None
            result = engine.run(journey(connect, ask | {"reply": {}}, check, load=load))
    assert result.passed and heard == ["question", b"\x01\x02"]
    for load in result.loads.values():
        assert (load.sent, load.unsolicited) == (2 if kind == "journey" else 1, 0)
