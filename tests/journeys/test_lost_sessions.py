"""A step that is sent back to the login has failed, although the login page answers 200."""

import pytest

from tests.engines import last_step
from tests.workers.load.targets import OK, flat_out, http_server

REDIRECTS = {
    "/account": "/login?next=/account",
    "/orders": "/elsewhere",
    "/elsewhere": "/login/",
    "/moved": "/home?token=abc",
    "/logout": "/login",
}
LOGINS = {
    "form": {"form": {"user": "ann", "password": "hunter-two"}},
    "json": {"body": {"user": {"name": "ann", "passwd": "{{concat('hunter', '-two')}}"}}},
    "multipart": {"multipart": [{"name": "pwd", "value": "hunter-two"}]},
}


@pytest.fixture(scope="module")
def site():
    async def answer(_, request, writer):
        onward = REDIRECTS.get(request.split()[1].decode())
        moved = f"HTTP/1.1 302 Found\r\nLocation: {onward}\r\nContent-Length: 0\r\n\r\n"
        writer.write(moved.encode() if onward else OK)

    with http_server(answer) as server:
        yield server.url.rstrip("/")


def journey(site, path, *checks, login=LOGINS["form"], load=None, **request):
    setup = [{"type": "http", "request": {"method": "POST", "url": f"{site}/login", **login}}]
    step = {"id": "page", "type": "http", "request": {"url": site + path, **request}}
    return {"id": "trip", "type": "journey", "setup": setup, "steps": [step, *checks], "load": load}


@pytest.mark.parametrize("login", LOGINS)
def test_the_step_fails_once_and_under_load(engine, site, login):
    once = engine.run(journey(site, "/account", login=LOGINS[login]))
    assert (once.error.code, once.error.node) == ("journey.session_lost", "page")
    assert once.error.params["chain"] == "302 → /login → 200"
    loaded = engine.run(
        journey(site, "/account", login=LOGINS[login], load=flat_out(9000, count=5))
    )
    assert loaded.loads["trip"].steps[1].statuses == {"session_lost": 5}


def test_a_check_of_the_status_does_not_hide_it(engine, site):
    run = engine.run(journey(site, "/orders", {"type": "assert_status", "status": 200}))
    assert run.error.params["chain"] == "302 → /elsewhere → 302 → /login → 200"


def test_redirects_that_lose_no_session_pass(engine, site):
    expected = {"type": "assert_status", "status": 302}
    assert engine.run(journey(site, "/account", expected, follow_redirects=False)).passed
    assert engine.run(journey(site, "/account", login={"form": {"csrf": "abc123"}})).passed
    assert engine.run(journey(site, "/logout")).passed
    assert engine.run(journey(site, "/login")).passed


def test_every_step_shows_its_chain(engine, site):
    in_graph = {"id": "page", "type": "http", "request": {"url": f"{site}/moved"}}
    for node in (in_graph, journey(site, "/moved")):
        assert "/moved answered 302 → /home → 200 in" in last_step(engine.run(node), "page").detail
