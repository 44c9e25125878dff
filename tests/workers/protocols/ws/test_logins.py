"""`auth` in a WebSocket's handshake, and the fields that nodes on top of HTTP name in errors."""

import hashlib
import re

import pytest
from websockets.sync.server import basic_auth

from signallab.errors import LabError
from tests.engines import Engine
from tests.workers.load.targets import flat_out, outcome
from tests.workers.protocols.calls import refusal
from tests.workers.protocols.mcp.test_sdks import call, step, users
from tests.workers.protocols.servers import ws_server
from tests.workers.protocols.ws.test_steps import connect, on_socket


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def digest_auth(connection, request):
    """RFC 2069's form of Digest."""
    secret, what = md5("ann:lab:pw"), md5(f"GET:{request.path}")
    given = re.search('response="(.*?)"', request.headers.get("Authorization", ""))
    if given and given[1] == md5(f"{secret}:n1:{what}"):
        return None
    challenge = connection.respond(401, "who?")
    challenge.headers["WWW-Authenticate"] = 'Digest realm="lab", nonce="n1"'
    return challenge


@pytest.mark.parametrize(
    ("scheme", "guard"), [("basic", basic_auth(credentials=("ann", "pw"))), ("digest", digest_auth)]
)
def test_a_step_and_a_load_log_in(engine, scheme, guard):
    auth = {"scheme": scheme, "username": "ann", "password": "pw"}
    with ws_server(process_request=guard) as server:
        sends = on_socket("ws_send", id="load", text="hi", load=flat_out(30_000, count=5))
        result = engine.run(connect(f"{server.url}/a?b", auth=auth), sends)
        wrong = engine.run(connect(server.url, auth=auth | {"password": "other"})).error
    assert result.loads["load"].ok == 5
    assert (wrong.code, wrong.params["status"]) == ("ws.refused", 401)


def test_each_user_sends_its_own_token(engine):
    with ws_server() as server:
        steps = [connect(server.url, auth={"scheme": "bearer", "token": "t{{journey.user}}"})]
        steps.append({"type": "delay", "ms": 100})
        outcome(
            engine, {"id": "load", "type": "journey", "steps": steps, "load": users(2, count=2)}
        )
    assert {each.headers["Authorization"] for each in server.seen} == {"Bearer t1", "Bearer t2"}


def test_oauth2_is_refused_before_the_run(engine):
    auth = {"scheme": "oauth2", "token_url": "http://127.0.0.1:9", "client_id": "a"}
    with pytest.raises(LabError) as refused:
        engine.run(connect("ws://127.0.0.1:9", auth=auth))
    assert str(refused.value.problem.field).startswith("auth")


def test_an_mcp_nodes_errors_name_its_own_fields(tmp_path, closed_port):
    inside, outside = (f"http://127.0.0.{last}:{closed_port}" for last in (1, 2))
    oauth2 = {"scheme": "oauth2", "token_url": outside, "client_id": "a"}
    cases = {
        "url": {"url": outside},
        "proxy": {"url": inside, "proxy": outside},
        "auth.token_url": {"url": inside, "auth": oauth2},
    }
    with Engine(tmp_path, allow_targets=["127.0.0.1"]) as fenced:
        for field, given in cases.items():
            node, load = step(**given), {"load": users(1, count=1)}
            runs = node, node | load, {"type": "journey", "steps": [node]} | load
            errors = [refusal(fenced, call(**given)), *(fenced.run(each).error for each in runs)]
            assert [str(each.field) for each in errors] == [field] * 4
