import re

import pytest

from signallab.errors import LabError
from tests.workers.load.targets import OK, flat_out, http, http_server, outcome, threshold

FAILED = b"HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n"
TRACEPARENT = re.compile(rb"(?i)\r\ntraceparent: 00-([0-9a-f]{32})-[0-9a-f]{16}-01(?=\r\n)")


async def fails_the_third(number, _, writer):
    writer.write(FAILED if number == 2 else OK)


@pytest.mark.parametrize("is_journey", [False, True])
def test_each_request_has_a_trace_whose_id_the_samples_give(engine, is_journey):
    with http_server(fails_the_third) as server:
        node = http(server.url, flat_out(5000, count=20, trace=True))
        if is_journey:
            step = {"type": "http", "request": node.pop("request")}
            node |= {"type": "journey", "steps": [step]}
        load = outcome(engine, node).load
    ids = [found.decode() for each in server.requests for found in TRACEPARENT.findall(each)]
    assert len(ids) == len(set(ids)) == 20
    assert load.failures[0].samples[0].trace_id == ids[2]
    assert load.slowest and {each.trace_id for each in load.slowest} <= set(ids)


def test_a_requests_own_header_stays(engine):
    own = f"00-{'ab' * 16}-{'cd' * 8}-01"
    with http_server() as server:
        node = http(server.url, flat_out(5000, count=1, trace=True), headers={"TraceParent": own})
        load = outcome(engine, node).load
    assert TRACEPARENT.findall(server.requests[0]) == [b"ab" * 16]
    assert load.slowest[0].trace_id == "ab" * 16


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ({"trace": True}, "load.trace_unsupported"),
        ({"scrape": "ftp://127.0.0.1/"}, "node.url_invalid"),
        ({"thresholds": ["memory_drift<5"]}, "event.needs_memory"),
        ({"thresholds": ["latency_drift<5"], "warmup_ms": 3000}, "event.needs_steady_load"),
        ({"thresholds": ["udp:recovery_ms<5"]}, "metric.of_whole"),
        (
            {"thresholds": [threshold("recovery_ms", "lt", 5, abort_window_ms=900)]},
            "event.no_window",
        ),
    ],
)
def test_what_a_load_cannot_give_is_refused_before_it_starts(engine, udp, more, code):
    node = {"type": "udp", "target": udp[1], "text": "x", "load": flat_out(10_000, **more)}
    with pytest.raises(LabError) as raised:
        engine.run(node)
    assert raised.value.code == code
