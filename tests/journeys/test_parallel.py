"""Groups with `parallel`, against a server that counts what it has in hand at the same time."""

import asyncio
import json
import re
from collections import Counter
from contextlib import contextmanager
from importlib import resources
from types import SimpleNamespace

import pytest

from signallab.errors import LabError
from signallab.experiments.validation import validate
from tests.engines import document, eventually, last_step
from tests.workers.load.targets import http_server
from tests.workers.protocols import servers
from tests.workers.protocols.http2_servers import http2_server, says_ok
from tests.workers.protocols.servers import ws_server


@contextmanager
def site():
    """`/a?ms=20&status=500` answers so, with its path as JSON. `/page` lists 12 assets."""

    async def answer(_, request, writer):
        path, _, query = request.split()[1].decode().partition("?")
        asked = {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", query)}
        server.paths.append(path)
        server.in_hand += 1
        server.most = max(server.most, server.in_hand)
        await asyncio.sleep(asked.get("ms", 0) / 1000)
        server.in_hand -= 1
        body = json.dumps({"path": path, "assets": [f"/asset{n}" for n in range(12)]}).encode()
        cookie = b"Set-Cookie: seen=yes\r\n" if path == "/page" else b""
        status = asked.get("status", 200)
        head = b"HTTP/1.1 %d X\r\n%bContent-Length: %d\r\n\r\n" % (status, cookie, len(body))
        writer.write(head + body)

    with http_server(answer) as server:
        server.paths, server.in_hand, server.most = [], 0, 0
        yield server


def get(server, name, path=None, **request):
    url = server.url[:-1] + (path or f"/{name}")
    return {"id": name, "type": "http", "request": {"url": url, **request}}


def extract(variable, expr="$.path"):
    return {"type": "extract", "variable": variable, "from": "json", "expr": expr}


def group(*steps, parallel=6, **more):
    return {"type": "group", "parallel": parallel, "steps": list(steps), **more}


def journey(*steps, load=None):
    node = {"id": "trip", "type": "journey", "steps": list(steps)}
    return node | {"load": load} if load else node


def passes(count, users=1, duration_ms=30_000):
    return {
        "profile": {"shape": "users", "users": users, "duration_ms": duration_ms},
        "count": count,
    }


each_way = pytest.mark.parametrize("load", [None, passes(3)], ids=["once", "load"])


@each_way
def test_a_page_fetches_its_assets_on_connections_that_it_keeps(engine, load):
    with site() as server:
        assets = group(get(server, "asset", "{{item}}?ms=50"), each="{{assets}}", parallel=4)
        page = [get(server, "page"), extract("assets", "$.assets"), assets, get(server, "last")]
        result = engine.run(journey(*page, load=load))
    assert result.passed, result.error
    times = 3 if load else 1
    assert (server.most, server.connections) == (4, 4)
    wanted = ["/page", *(f"/asset{n}" for n in range(12)), "/last"]
    assert Counter(server.paths) == dict.fromkeys(wanted, times)
    assert server.paths[13::14] == ["/last"] * times
    assert all(b"Cookie: seen=yes" in each for each in server.requests[1:])
    if load:
        sent = {each.step: each.sent for each in result.loads["trip"].steps}
        assert sent == {"page": 3, "asset": 36, "last": 3}


@each_way
def test_each_request_keeps_its_checks_and_later_steps_see_all_variables(engine, load):
    with site() as server:
        slow, fast = get(server, "slow", "/slow?ms=60"), get(server, "fast")
        both = group(slow, extract("a"), fast, extract("b"))
        after = [both, extract("last"), get(server, "sum", "/sum{{a}}{{b}}{{last}}")]
        result = engine.run(journey(*after, load=load))
    assert result.passed, result.error
    assert server.paths[-1] == "/sum/slow/fast/fast"


@each_way
def test_rounds_do_not_overwrite_each_others_variables(engine, load):
    with site() as server:
        first, pause = get(server, "first", "/{{item}}"), {"type": "delay", "ms": 30}
        in_order = group(first, extract("own"), pause, get(server, "next", "/{{item}}{{own}}"))
        rounds = group(in_order | {"parallel": 1}, each=["a", "b", "c"])
        assert engine.run(journey(rounds, load=load)).passed
    assert set(server.paths) == {"/a", "/b", "/c", "/a/a", "/b/b", "/c/c"}


@each_way
def test_a_part_sees_what_another_sets_meanwhile(engine, load):
    with site() as server:
        done = {"value": "{{state}}", "expected": "/done"}
        waiting = group({"type": "delay", "ms": 10}, parallel=1, until=done, max=500)
        both = group(waiting, get(server, "done", "/done?ms=30"), extract("state"))
        result = engine.run(journey(get(server, "begun"), extract("state"), both, load=load))
    assert result.passed, result.error


def test_seeded_values_do_not_depend_on_the_order_of_answers(engine):
    def drawn(slow, load):
        with site() as server:
            parts = [
                group(
                    get(server, name, f"/wait?ms={40 * (name == slow)}"),
                    get(server, f"{name}2", f"/{name}/{{{{uuid}}}}"),
                    parallel=1,
                )
                for name in "ab"
            ]
            last = get(server, "c", "/c/{{uuid}}")
            assert engine.run(journey(group(*parts), last, load=load), seed=7).passed
        return sorted(path for path in server.paths if path != "/wait")

    values = drawn("a", None)
    assert values == drawn("b", None) == drawn("b", passes(1))
    assert len({path[3:] for path in values}) == 3


def test_after_a_failure_no_part_begins_and_those_under_way_are_counted(engine):
    with site() as server:
        slow, bad = get(server, "slow", "/slow?ms=60"), get(server, "bad", "/bad?status=500")
        steps = group(slow, bad, get(server, "never"), parallel=2), get(server, "after")
        load = engine.run(journey(*steps, load=passes(3))).loads["trip"]
        once = engine.run(journey(steps[0] | {"id": "both"}, steps[1]))
    assert Counter(server.paths) == {"/slow": 4, "/bad": 4}
    assert (load.sent, load.failed, load.journeys.failed) == (6, 3, 3)
    assert (once.error.node, once.error.code) == ("bad", "journey.status")
    states = {name: last_step(once, name).state for name in ("slow", "both", "trip")}
    assert states == {"slow": "passed", "both": "failed", "trip": "failed"}


def test_parts_time_out_each_by_itself_and_lose_their_time_only_once(engine):
    with site() as server:
        hung = group(get(server, "hung", "/hung?ms=9000", timeout_ms=100), times=4)
        once = engine.run(journey(hung))
        load = engine.run(journey(hung, load=passes(2))).loads["trip"]
    assert once.error.code == "transport.timeout"
    assert load.statuses == {"timeout": 8}
    assert 50 < load.users.lost_percent <= 100


def test_the_end_of_a_load_dismisses_parts_that_pause(engine):
    with site() as server:
        later = group({"type": "delay", "ms": 50_000}, get(server, "never"), parallel=1)
        steps = journey(group(get(server, "first"), later), load=passes(9, 2, duration_ms=200))
        load = engine.run(steps).loads["trip"]
    assert server.paths == ["/first"] * 2
    assert (load.sent, load.journeys.unfinished) == (2, 2)


def test_a_step_that_goes_on_after_failing_still_fails_its_pass(engine):
    with site() as server:
        going_on = {"on_failure": "continue"}
        bad = get(server, "bad", "/bad?status=500") | going_on
        unbuildable = get(server, "bad", "/{{journey.pass / 0}}") | going_on
        for step in (bad, unbuildable):
            steps = group(step, get(server, "good"), times=3, parallel=2), get(server, "after")
            load = engine.run(journey(*steps, load=passes(2))).loads["trip"]
            assert (load.ok, load.failed, load.journeys.failed) == (8, 6, 2)


def test_nested_groups_and_rounds_until_a_condition(engine):
    with site() as server:
        inner = group(get(server, "inner", "/{{item}}?ms=40"), extract("got"), each=["a", "b"])
        done = {"value": "{{got}}", "op": "contains", "expected": "/"}
        outer = group(inner, get(server, "beside", "/beside?ms=40"), until=done, max=2)
        first = get(server, "first"), {"type": "set", "values": {"got": ""}}
        assert engine.run(journey(*first, outer, load=passes(2))).passed
    assert (server.most, server.connections, len(server.paths)) == (3, 3, 8)


def test_a_stopped_load_counts_parts_under_way_and_tears_down_side_by_side(engine):
    with site() as server:
        hung = group(group(get(server, "hung", "/hung?ms=9000"), times=2), times=2)
        node = journey(hung, load=passes(9)) | {"teardown_ms": 400}
        node["teardown"] = [group(get(server, "bye", "/bye/{{item}}"), each=["a", "b"])]
        reply, _ = engine.begin(node)
        eventually(lambda: server.in_hand == 4)
        engine.stop_all()
        load = reply.result().loads["trip"]
    assert sorted(server.paths[4:]) == ["/bye/a", "/bye/b"]
    assert (load.sent, load.unanswered, load.journeys.teardowns) == (2, 4, 1)


@each_way
def test_http2_carries_all_parts_on_one_connection(engine, load):
    held, connections = [], set()

    def answer(connection, request):  # It answers only once it has six requests in hand.
        connections.add(connection)
        held.append(request)
        for _ in range(6 if len(held) == 6 else 0):
            says_ok(connection, held.pop())

    with http2_server(answer) as server:
        step = {"type": "http", "request": {"url": server.url, "version": "2"}}
        result = engine.run(journey(group(step, times=6), load=load))
    assert result.passed, result.error
    assert (len(connections), len(server.requests)) == (1, 18 if load else 6)


@each_way
def test_parts_share_their_users_websocket(engine, load):
    with site() as server, ws_server() as chat:
        said = {"type": "ws_send", "connection": "chat", "text": "hello"}
        heard = {"type": "wait_ws", "connection": "chat", "mode": "contains", "pattern": "hello"}
        node = journey(group(get(server, "page"), heard, said), load=load)
        result = engine.run(
            node | {"setup": [{"id": "chat", "type": "ws_connect", "url": chat.url}]}
        )
    assert result.passed, result.error
    assert len(chat.seen) == 1


def test_the_recipe_for_a_page_fetches_the_assets_of_its_own_site(engine):
    page = '<img src="/a.png"><script src="/b.js"></script><img src="//other.test/c.png">'
    recipe = json.loads(
        (resources.files("signallab.experiments") / "recipes/page.json").read_text()
    )
    with servers.http_server(lambda _: (200, {}, page)) as server:
        assert engine.run(*recipe["nodes"], params={"base": server.url}).passed
    assert sorted(each.path for each in server.seen) == ["/", "/a.png", "/b.js"]


NOWHERE = SimpleNamespace(url="http://127.0.0.1:8080/")
A, B = get(NOWHERE, "a"), get(NOWHERE, "b", "/{{x}}")


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (group(A, extract("x"), B), "name.unknown"),
        (group(A, {"type": "delay", "ms": 1}, extract("x")), "graph.needs_http"),
        (group(group(group(A, parallel=100), parallel=6)), "parallel.too_wide"),
        (group({"type": "ws_connect", "url": "ws://127.0.0.1:8080"}), "parallel.step_unsupported"),
    ],
)
def test_what_cannot_run_side_by_side_is_refused(step, code):
    with pytest.raises(LabError) as refused:
        validate(document(journey(step)))
    assert [each.code for each in refused.value.problems] == [code]
