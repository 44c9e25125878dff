"""What a script sends, and what it gets back."""

import json
from email.parser import BytesParser

import httpx
import pytest

from bench.peers import mosquitto
from tests.shop import password_of, shopping
from tests.workers.protocols.grpc.conftest import peer  # noqa: F401
from tests.workers.protocols.servers import ws_server

SHOPPING = """
async def setup(user):
    answer = await user.http.post("/login", json=user.row, name="login")
    user.token = answer.json()["token"]
    user.http.headers["X-Account"] = user.row["name"]

async def journey(user):
    found = await user.http.get("/items", name="browse")
    assert len(found.json()["items"]) == 3
    await user.http.post("/orders", headers={"Authorization": f"Bearer {user.token}"}, name="pay")
"""
CALLS = [
    ("GET", "/echo/a b?x=1", {}),
    ("GET", "/echo/q", {"params": {"q": "green tea & café", "n": [1, 2], "on": True, "no": None}}),
    ("POST", "/echo/form", {"data": {"a": "b c", "d": ["é", 2]}}),
    ("POST", "/echo/json", {"json": {"a": [1, None, "é"]}, "headers": {"x-One": "{{1}}"}}),
    ("PUT", "/echo/bytes", {"content": b"\xff\x00{{", "headers": {"content-type": "a/b"}}),
    ("POST", "/echo/empty", {"auth": ("ann", "pässword")}),
]


def counts(load):
    return {each.step: (each.sent, each.failed) for each in load.steps}


@pytest.mark.parametrize("processes", [1, 3])
def test_a_document_and_a_script_give_the_same_counts(lab, shop, script, processes):
    rows = [{"name": f"user{n}", "password": password_of(f"user{n}")} for n in range(6)]
    profile = {"shape": "users", "users": 6, "duration_ms": 60_000}
    load = {"profile": profile, "count": 90, "processes": processes}
    written = shopping(shop.url, {"rows": rows}, load=load)
    written["steps"][1:] = written["steps"][1]["options"][0]["steps"]
    scripted = {key: written[key] for key in ("id", "type", "data", "load")}
    scripted["script"] = str(script(SHOPPING))
    for journey in (written, scripted):
        shop.counts.clear()
        result = lab.run({"name": "Shop", "params": {"base": shop.url}, "nodes": [journey]})
        assert result.passed, result.error
        assert shop.counts == {"login": 6, "browse": 90, "pay": 90}
        assert counts(result.loads["shop"]) == {name: (n, 0) for name, n in shop.counts.items()}
        assert result.loads["shop"].journeys.completed == 90
    assert not shop.mix_ups


@pytest.mark.parametrize("is_load", [False, True])
def test_requests_arrive_as_those_of_httpx_do(lab, shop, script, is_load):
    def seen():
        ignored = ("user-agent", "accept-encoding", "connection")
        return [
            (*line, {name: value for name, value in headers.items() if name not in ignored}, body)
            for *line, headers, body in shop.seen
        ]

    for method, url, options in CALLS:
        httpx.request(method, shop.url + url, **options)
    expected, shop.seen = seen(), []
    path = script(f"""
        async def journey(user):
            for method, url, options in {CALLS!r}:
                await user.http.request(method, url, **options)
    """)
    params = {"base": shop.url}
    result = lab.load(path, count=1, params=params) if is_load else lab.run(path, params=params)
    assert result.passed, result.error
    assert seen() == expected


def test_uploads_redirects_and_what_an_answer_holds(lab, shop, script):
    path = script("""
        import io

        async def journey(user):
            files = {"a": ("a.txt", b"\\xffone"), "b": io.BytesIO(b"two")}
            await user.http.post("/echo/up", data={"c": 3}, files=files)
            moved = await user.http.get("/moved")
            assert moved.url.endswith("/echo/after") and moved.raise_for_status().is_success
            assert moved.headers["Content-TYPE"] == "application/json"
            assert (moved.text, moved.content) == ('{"count":2}', b'{"count":2}')
            stayed = await user.http.get("/moved", follow_redirects=False, expect_status=302)
            assert stayed.headers["location"] == "/echo/after"
            await user.http.post("/login", json={"name": "a", "password": '5" \\\\a'})
            assert list(user.http.cookies) == ["session"]
            print("printed", user.number)
    """)
    result = lab.run(path, params={"base": shop.url})
    assert result.passed, result.error
    *_, headers, body = shop.seen[0]
    form = BytesParser().parsebytes(f"content-type: {headers['content-type']}\n\n".encode() + body)
    parts = [(each.get_filename(), each.get_payload(decode=True)) for each in form.get_payload()]
    assert parts == [(None, b"3"), ("a.txt", b"\xffone"), ("upload", b"two")]
    shown = {step.node_id: step.detail for step in result.steps if step.state == "passed"}
    assert f"POST {shop.url}/echo/up" in shown["shop.py:5"]
    assert shown["shop.py:14"].endswith("printed 1")


def test_steps_go_by_their_line_and_names_are_limited(lab, shop, script):
    path = script("""
        async def journey(user):
            await user.http.get(f"/echo/{user.pass_number}")
            await user.http.get("/echo/named", name=f"item {user.pass_number}")
    """)
    result = lab.load(path, users=1, count=260, params={"base": shop.url})
    steps = counts(result.loads["load"])
    assert (len(steps), steps["shop.py:2"], steps["shop.py:3"]) == (258, (260, 0), (4, 0))
    assert "script.too_many_names" in [each.code for each in result.warnings]


def test_groups_metrics_teardown_and_thresholds(lab, shop, script):
    path = script("""
        async def journey(user):
            with user.timed("whole page"):
                assets = [user.http.get("/echo/x", name="asset") for _ in range(3)]
                answers = await user.gather(*assets)
                await user.sleep(0.01)
            user.record("assets", len(answers))

        async def teardown(user):
            await user.http.get("/echo/bye", name="bye")
    """)
    limits = ["whole page:p50_ms>=10", "assets.max<=3", "asset:error_rate<1"]
    result = lab.load(path, users=2, count=10, thresholds=limits, params={"base": shop.url})
    assert result.passed, result.error
    load = result.loads["load"]
    assert counts(load) == {"asset": (30, 0), "bye": (2, 0)}
    assert (load.groups[0].sent, load.metrics["assets"].count, len(shop.seen)) == (10, 10, 32)
    misspelt = lab.load(path, count=1, thresholds="aset:p50_ms<999", params={"base": shop.url})
    assert misspelt.error.code == "load.threshold"


def test_random_values_follow_the_seed(lab, shop, script):
    path = script("""
        async def journey(user):
            draws = [user.random.random(), user.random.randint(1, 10**30), user.random.gauss()]
            await user.http.post("/echo/r", json=[user.number, user.pass_number, draws])
    """)

    def sent(seed):
        shop.seen.clear()
        assert lab.load(path, users=1, count=3, seed=seed, params={"base": shop.url}).passed
        return [json.loads(each[-1]) for each in shop.seen]

    first = sent(1)
    assert first == sent(1) != sent(2)
    assert len({str(draws) for *_, draws in first}) == 3


def test_a_document_calls_code_for_a_step_and_before_a_request(lab, shop, script):
    hooks = script(
        """
        def count(user):
            user.vars["n"] = user.vars.get("n", 0) + user.vars["row"]["by"]

        async def sign(user, request):
            request.headers["X-Signature"] = f"{request.method} {request.content.decode()}"
            request.url += "?signed=1"
            request.content += b"!"
        """,
        "hooks.py",
    )
    request = {"method": "POST", "url": f"{shop.url}/echo/a", "body": "n={{n}}"}
    steps = [
        {"type": "python", "call": f"{hooks}:count"},
        {"type": "http", "request": request, "before": f"{hooks}:sign"},
    ]
    load = {"profile": {"shape": "users", "users": 1, "duration_ms": 9000}, "count": 2}
    journey = {"id": "j", "type": "journey", "data": {"row": {"rows": [{"by": 2}]}}, "steps": steps}
    alone = steps[1] | {"id": "alone", "request": request | {"body": "x"}}
    nodes = [journey, journey | {"id": "k", "load": load}, alone, alone | {"id": "l", "load": load}]
    result = lab.run({"name": "Hooks", "nodes": nodes})
    assert result.passed, result.error
    assert [(each[2], each[3]["x-signature"], each[4]) for each in shop.seen] == [
        ("signed=1", f"POST {body}", f"{body}!".encode())
        for body in ("n=2", "n=2", "n=4", "x", "x", "x")
    ]


@pytest.mark.parametrize("is_load", [False, True])
def test_websockets_grpc_and_mqtt(lab, script, peer, is_load):  # noqa: F811
    def echo(connection):
        for message in connection:
            connection.send(message)

    path = script("""
        import asyncio

        async def journey(user):
            socket = await user.ws.connect(user.params["ws"], name="connect")
            await socket.send("{{one}}")
            await socket.send(b"\\xff")
            assert await socket.receive() == "{{one}}"
            assert await asyncio.wait_for(socket.receive(), 9) == b"\\xff"
            await socket.close()
            said = await user.grpc.call(user.params["grpc"], "Plain/Echo", {"text": "é"})
            assert said == {"text": "é"}
            broker = user.params["mqtt"]
            await user.mqtt.publish(broker, "a/b", b"\\xff", qos=1, client_id=f"c{user.number}")
    """)
    with ws_server(echo) as server, mosquitto() as broker:
        params = {"ws": server.url, "grpc": peer.target, "mqtt": f"mqtt://127.0.0.1:{broker}"}
        if is_load:
            result = lab.load(path, users=2, count=4, params=params)
            assert set(counts(result.loads["load"]).values()) == {(4, 0)}
        else:
            result = lab.run(path, params=params)
    assert result.passed, result.error
