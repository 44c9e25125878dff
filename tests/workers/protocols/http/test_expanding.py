"""A small compressed answer that expands far past the limit."""

import gzip

import pytest

from tests.workers.protocols.servers import http_server


@pytest.fixture(scope="module")
def url():
    body = gzip.compress(gzip.compress(b"begins" + bytes(100 * 2**20), 1))
    with http_server(lambda _: (200, {"Content-Encoding": "gzip, gzip"}, body)) as server:
        yield server.url


def under_load(engine, url, text):
    load = {"profile": {"shape": "max", "duration_ms": 9000}, "count": 4, "concurrency": 2}
    load["expect"] = {"contains": text}
    return engine.run({"type": "http", "request": {"url": url}, "load": load}).loads["http"]


def test_checks_that_need_only_its_beginning_pass(engine, url):
    check = {"type": "assert_body", "contains": "begins"}
    assert engine.run({"type": "http", "request": {"url": url}}, check).passed
    assert under_load(engine, url, "begins").ok == 4


def test_a_search_stops_at_the_limit_and_says_so(engine, url):
    [failure] = under_load(engine, url, "absent").failures
    error = failure.samples[0].error
    assert (failure.count, error.code, error.params["max_mib"]) == (4, "http.body_too_large", 64)
