import re
import time
from pathlib import Path

import httpx
import pytest

from http_front import page, sessions
from http_front.access import Access
from http_front.app import Api
from http_front.wire import public_commands
from signallab.wording import wording
from tests.hosts import TOKEN
from tests.http_front.test_access import verdict
from tests.made_up_runs import latencies, load_of, report_of, store

OURS = "http://localhost:1430"
HTML = {"Accept": "text/html"}


def cookie(token=TOKEN):
    made = sessions.Sessions(token)
    return f"other=1; {made.cookie_name}={made.begin()}"


@pytest.fixture
def stranger(host):
    with httpx.Client(base_url=host.url, trust_env=False, verify=False) as client:
        yield client


def test_a_cookie_acts_only_from_the_hosts_own_page():
    access = Access(TOKEN)
    assert verdict(access, cookie=cookie(), acts=False) == "in"
    assert verdict(access, cookie=cookie(), origin=OURS) == "in"
    assert verdict(access, cookie=cookie(), origin="http://localhost:8080") == (403, "auth.origin")
    assert verdict(access, cookie=cookie()) == (401, "auth.required")


def test_a_cookie_ends_with_its_token_or_its_time(monkeypatch):
    good = cookie()
    name, value = good.removeprefix("other=1; ").split("=")
    foreign = cookie(TOKEN + "2").rpartition("=")[2]
    for wrong in (foreign, f"9{value}", "", ".", "é.é", TOKEN):
        assert verdict(Access(TOKEN), cookie=f"{name}={wrong}", acts=False) != "in"
    later = time.time() + sessions.LIFETIME_S + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert verdict(Access(TOKEN), cookie=good, acts=False) == (401, "auth.required")


def test_without_the_token_only_sign_in_and_health_answer(stranger):
    paths = {route.path for route in Api(None, Access(None), mcp=object()).routes}
    paths |= {"/page/app.js", *(f"/api/invoke/{name}" for name in public_commands())}
    assert "/mcp" in paths
    answered = {
        path
        for path in paths
        for method in ("GET", "POST", "DELETE")
        if stranger.request(method, path).status_code != 401
    }
    assert answered == {"/sign-in", "/api/health"}
    assert stranger.get("/", headers={"Accept": "text/html"}).headers["Location"] == "./sign-in"


def test_signing_in(stranger, host):
    wrong = stranger.post("/sign-in", data={"token": "a-near-miss"})
    assert (wrong.status_code, dict(stranger.cookies)) == (401, {})
    assert "a-near-miss" not in wrong.text + host.log
    assert stranger.post("/sign-in", data={"token": "x" * 5000}).status_code == 413
    foreign = stranger.post("/sign-in", data={"token": TOKEN}, headers={"Origin": "http://x.test"})
    assert foreign.status_code == 403
    assert stranger.post("/sign-in", data={"token": f" {TOKEN}\n"}).status_code == 303
    index = stranger.get("/", headers={"Accept-Language": "sv, ar;q=0.8, en;q=0.5"})
    assert '<html lang="ar" dir="rtl">' in index.text
    assert "unsafe" not in index.headers["Content-Security-Policy"]
    assert stranger.get("/page/routes.py").status_code == 404


def test_a_browser_is_led_through_sign_in_and_stays_on_this_host(stranger, host):
    asked = stranger.get("/api/report?a=x%26y&lang=de", headers=HTML)
    assert asked.headers["Location"].startswith("../sign-in?")
    signed_in = stranger.post(asked.next_request.url, data={"token": TOKEN})
    assert signed_in.next_request.url == f"{host.url}/api/report?a=x%26y&lang=de"
    for elsewhere in ("//other.test/", "https://other.test/", "\\\\other.test"):
        signed_in = stranger.post("/sign-in", params={"next": elsewhere}, data={"token": TOKEN})
        assert signed_in.headers["Location"].startswith("./")


def test_errors_are_pages_for_browsers_alone(stranger, api):
    stranger.post("/sign-in", data={"token": TOKEN})
    for path, status in (("/<b>", 404), ("/api/report?a=gone.json", 422), ("/?lang=sv", 422)):
        shown = stranger.get(path, headers=HTML)
        assert (shown.status_code, "<b>" in shown.text) == (status, False)
        assert "This cannot be shown" in shown.text
        assert "code" in stranger.get(path).json()
        assert "code" in api.get(path, headers=HTML).json()


def test_the_page_has_every_message_that_it_names():
    files = [*Path(page.__file__).parent.rglob("*.js"), *Path(page.__file__).parent.glob("*.html")]
    pattern = r'"((?:page|report|chart|label|column|state|outcome)\.\w+)"'
    keys = {key for path in files for key in re.findall(pattern, path.read_text())}
    assert len(keys) > 60  # One of them, label.wide, is an element with its class.
    assert [key for key in keys - {"label.wide"} if not wording().knows(key)] == []


def test_a_reply_and_a_refusal_are_worded_on_request(api):
    ran = api.post("/api/run?lang=de", json={"template": "empty"}).json()
    assert ran["steps"][-1]["text"] == wording("de").text("step.end")
    refused = api.post("/api/invoke/run_get?lang=de", json={"name": "x"}).json()
    assert refused["message"] == wording("de").text("runs.not_found", name="x")
    assert api.post("/api/invoke/jobs_list?lang=sv", json={}).json()["code"] == "lang.unknown"


def test_a_report_is_served_as_a_page_without_scripts(api, host):
    name = store(host.data_dir, "served.json", report_of(load_of(latencies(1)))).name
    other = store(host.data_dir, "other.json", report_of(load_of(latencies(2)))).name
    pair = api.get("/api/report", params={"a": name, "b": other})
    assert "b: achieved" in pair.text
    assert "sandbox" in pair.headers["Content-Security-Policy"]
    assert api.get("/api/report", params={"a": "../token"}).json()["code"] == "runs.name_invalid"


def test_a_job_says_who_started_it(api):
    asked = {"document": {}, "template": "empty"}
    assert api.post("/api/start", json=asked).json()["code"] == "command.one_of"
    job = api.post(
        "/api/start", json={"template": "empty"}, headers={"From": "J%C3%B6rg%0A"}
    ).json()
    assert job["started_by"] == "Jörg\\n@127.0.0.1"
