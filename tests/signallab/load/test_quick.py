import pytest

from signallab.documents.thresholds import parse_threshold
from signallab.errors import LabError
from signallab.experiments.validation import validate
from signallab.load.quick import load_document


@pytest.mark.parametrize(
    ("url", "body", "expected"),
    [
        ("https://lab/a", None, {"type": "http"}),
        ("ws://lab/a", "hi", {"type": "ws_send", "text": "hi"}),
        ("tcp://lab:7", "PING", {"type": "tcp", "host": "lab", "port": 7, "payload": "PING\n"}),
        ("udp://[::1]:7", "x", {"type": "udp", "target": "[::1]:7", "text": "x"}),
        ("osc://lab:7/a/b", '[1, "on"]', {"address": "/a/b", "args": [1, "on"]}),
        ("osc://lab:7/a", "on", {"args": ["on"]}),
        ("mqtt://u:p%40@lab/a/b", {"n": 1}, {"topic": "a/b", "password": "p@", "port": 1883}),
    ],
)
def test_the_url_chooses_the_node(url, body, expected):
    document = load_document(url, seconds=1, rate=5, body=body, thresholds=["missed<=0"])
    validate(document)
    assert expected.items() <= document["nodes"][-1].items()
    assert "@" not in document["name"]


def test_a_threshold_is_read_from_text():
    assert parse_threshold(" rps >= .5") == {"metric": "rps", "op": "ge", "value": 0.5}


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"rate": None}, "load.rate_or_max"),
        ({"max": True}, "load.rate_or_max"),
        ({"seconds": float("nan")}, "node.range"),
        ({"thresholds": ["p96_ms<5"]}, "load.threshold_invalid"),
        ({"url": "ftp://lab"}, "node.url_invalid"),
        ({"url": "udp://lab"}, "node.url_invalid"),
    ],
)
def test_mistakes_are_named(options, code):
    with pytest.raises(LabError) as refusal:
        load_document(**{"url": "http://lab", "seconds": 1, "rate": 1, **options})
    assert refusal.value.code == code
