"""Groups, metrics, tokens and goodput reach every front."""

import json

import pytest

from signallab.wording.numbers import number
from tests.cli_front import terminal
from tests.mcp_front.wire import lab_wire
from tests.workers.load.targets import http_server, says
from tests.workers.load.test_streams import END, HEAD, token
from tests.workers.load.test_tokens import openai_end


@pytest.fixture(scope="module")
def url():
    with http_server(says(HEAD + token("a"), token("b") + openai_end() + END)) as server:
        yield server.url


def document(url):
    chat = {"id": "chat", "type": "http", "request": {"url": url, "stream": "openai"}}
    steps = [
        {"id": "turn", "type": "group", "steps": [chat]},
        {"type": "metric", "name": "depth", "value": "-2.5e-9"},
    ]
    load = {"profile": {"shape": "max", "duration_ms": 30_000}, "count": 4, "concurrency": 2}
    load |= {"goal": {"latency_ms": 20_000}, "thresholds": ["depth.p95<0", "turn:error_rate<1"]}
    return {"name": "m", "nodes": [{"id": "load", "type": "journey", "steps": steps, "load": load}]}


def signallab(folder, *arguments):
    ended = terminal.signallab(*arguments, cwd=folder)
    assert ended.code == 0, ended.err
    return ended.out


def test_the_terminal_and_the_reports(url, tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(document(url)))
    shown = [signallab(tmp_path, "run", "m.json", "--report", "run.json", "--junit", "m.xml")]
    for name in ("m.html", "m.md"):
        signallab(tmp_path, "report", "run.json", "-o", name)
    shown += [(tmp_path / name).read_text() for name in ("m.md", "m.xml")]
    for text in shown:
        assert "metrics.depth: count=4 min=-2.5e-09" in text and "turn" in text
    page = (tmp_path / "m.html").read_text()
    assert 'data-label="min"><bdi dir="ltr">-2.5e-09<' in page and "turn" in page
    for text in (*shown, page):
        assert "tokens: input=28 output=88" in text and "goodput: met=4 share=100" in text
    assert ">depth</text>" in page and ">per_token (ms)</text>" in page


def test_the_goal_of_a_url_may_be_given_in_several_flags(url, tmp_path):
    goal = ["--goal", "latency_ms=0.001", "--goal", "first_event_ms=20000"]
    shown = signallab(tmp_path, "load", url, "-n", "2", "--stream", "openai", *goal)
    assert "goodput: met=0 share=0" in shown


def test_the_text_for_a_model(url, tmp_path):
    with lab_wire(tmp_path) as lab:
        text = lab.call("run_experiment", document=document(url)).text
    assert '"metrics":{"depth":{"count":4,' in text and '"groups":[{"step":"turn","sent":4' in text
    assert '"counted":"usage"' in text and '"goodput":{"met":4' in text and '"seconds"' not in text


@pytest.mark.parametrize(
    ("value", "shown"), [(0, "0"), (0.00012, "0.00012"), (-3e-12, "-3e-12"), (1e300, "1e+300")]
)
def test_extreme_numbers_keep_their_digits(value, shown):
    assert number(value) == shown
