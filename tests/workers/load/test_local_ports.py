"""Loads from a host with few local ports and no IPv6: a network namespace of their own."""

import itertools
from pathlib import Path

import pytest

from bench.cluster import hosts
from bench.peers import mosquitto
from tests.engines import Engine
from tests.workers.load.targets import constant, http, http_server, outcome, udp_server, warnings

_first_ports = itertools.count(40_000, 100)


@pytest.fixture(scope="module")
def _cramped(tmp_path_factory):
    with hosts(1) as (host,):
        with host.entered():
            Path("/proc/sys/net/ipv6/conf/all/disable_ipv6").write_text("1")
            engine = Engine(tmp_path_factory.mktemp("cramped"))
        with engine:
            yield host, engine


@pytest.fixture
def engine(_cramped):
    """Each test has eight fresh ports, since closed connections keep theirs for a minute."""
    host, engine = _cramped
    with host.entered():
        first = next(_first_ports)
        Path("/proc/sys/net/ipv4/ip_local_port_range").write_text(f"{first} {first + 7}")
        yield engine


def asking(target, bind):
    node = {"id": "load", "type": "udp", "target": target, "text": "?"}
    return node | {"reply": {"bind": bind}, "load": constant(200, 200)}


def assert_blamed_on_the_generator(step):
    load = step.load
    assert (load.limited_by, load.failed) == ("generator", 0)
    assert load.planned == load.sent + load.missed
    assert warnings(step).keys() == {"load.out_of_ports"}


def test_connections_without_a_port_are_missed_and_not_failed(engine):
    with http_server() as server:
        step = outcome(engine, http(server.url, constant(200, 200)))
    assert_blamed_on_the_generator(step)
    assert step.load.missed > 0 < step.load.sent == len(server.requests)


def test_too_few_ports_for_replies(engine):
    with udp_server(lambda _, data: [(0, data)]) as server:
        assert_blamed_on_the_generator(outcome(engine, asking(server.target, "0.0.0.0:0")))


def test_too_few_ports_for_mqtt_clients(engine):
    with mosquitto() as port:
        node = {"id": "load", "type": "mqtt", "host": "127.0.0.1", "port": port}
        step = outcome(engine, node | {"topic": "a", "load": constant(200, 200)})
    assert_blamed_on_the_generator(step)


@pytest.mark.parametrize(
    ("node", "field"),
    [
        (http("http://[::1]:9/", constant(200)), "request.url"),
        (asking("127.0.0.1:9", "10.77.0.99:0"), "reply.bind"),
    ],
)
def test_an_address_that_the_host_lacks_is_not_taken_for_a_lack_of_ports(engine, node, field):
    step = outcome(engine, node)
    assert not step.warnings
    assert (step.error.code, str(step.error.field)) == ("transport.address_unavailable", field)
