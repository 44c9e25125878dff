"""The driver's decisions, without Ray."""

import asyncio
import sys
import time
from types import SimpleNamespace

import msgspec
import pytest

from signallab.commands.loads import LoadPlan
from signallab.errors import LabError
from signallab.load.shares import shared_out
from tests.workers.load.targets import constant, http
from workers.cluster import job, joining


def plan(rate=10, secrets=None, written=None, **load):
    load = constant(rate, **load)
    told = {"node": http("http://127.0.0.1/s3cond", None), "load": load, "seed": 1, "target": ""}
    if written:
        told["node"] = http(f"{written}/s3cond", None)
    return msgspec.convert({**told, "secrets": secrets or {}}, LoadPlan)


def refusal(work):
    with pytest.raises(LabError) as raised:
        asyncio.run(work)
    return raised.value.problem


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    """Importing it fails, and what joining changes in a worker is put back."""
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.chdir(".")


def test_a_missing_extra():
    assert refusal(joining.join("127.0.0.1:6379")).code == "cluster.extra_missing"


@pytest.mark.parametrize("address", [None, "local", "ray://127.0.0.1:10001", "127.0.0.1"])
def test_no_address_makes_ray_start_a_cluster(address):
    assert refusal(joining.join(address)).code == "cluster.no_address"


def test_another_version_of_ray(monkeypatch):
    def init(*_, **__):
        raise RuntimeError("Version mismatch: The cluster was started with:\n    Ray: 2.0.0")

    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=init))
    error = refusal(joining.join("127.0.0.1:6379"))
    assert error.code == "cluster.version_mismatch"
    assert "Ray: 2.0.0" in error.detail


def refusal_of_a_node(monkeypatch, identify):
    actor = SimpleNamespace(identify=SimpleNamespace(remote=identify))
    ray = SimpleNamespace(
        init=lambda *_, **__: None,
        nodes=lambda: [{"Alive": True, "Resources": {"CPU": 1}}],
        available_resources=lambda: {"CPU": 1},
        remote=lambda **_: lambda _: SimpleNamespace(remote=lambda: actor),
    )
    monkeypatch.setitem(sys.modules, "ray", ray)
    return refusal(job._place(plan(), "127.0.0.1:6379"))


def test_another_signallab_on_a_node(monkeypatch):
    async def identify():
        return "0.0.1", "node-1"

    error = refusal_of_a_node(monkeypatch, identify)
    assert error.code == "cluster.version_mismatch"
    assert "0.0.1 on node-1" in error.detail


def test_a_node_without_signallab(monkeypatch):
    async def identify():
        raise RuntimeError("The actor died.\nTraceback:\n  …\nNo module named 'workers'\n")

    error = refusal_of_a_node(monkeypatch, identify)
    assert (error.code, str(error.field)) == ("cluster.node_failed", "load.cluster")
    assert error.detail == "No module named 'workers'"


def test_a_node_that_never_answers():
    error = refusal(job._before_start(asyncio.Event().wait(), 0.01))
    assert (error.code, error.detail) == ("cluster.node_failed", "no answer")


@pytest.mark.parametrize(
    ("load", "shards"),
    [({}, 3), ({"rate": 100_000}, 5), ({"rate": 10**6}, 12), ({"concurrency": 2}, 2)],
)
def test_shards_reach_every_machine_and_fit_the_cpus(load, shards):
    assert shared_out(plan(**load), cores=12, machines=3).shards == shards


def test_only_the_secrets_in_the_request_travel():
    secrets = {"FIRST": "f1rst", "SECOND": "s3cond", "THIRD": "th1rd"}
    sent = job.for_the_nodes(plan(secrets=secrets, written="http://127.0.0.1/{{secret.FIRST}}"))
    assert sent.secrets.keys() == {"FIRST", "SECOND"}


def test_a_slow_answer_does_not_skew_the_clock():
    delays = iter([0.2] + [0] * job.CLOCK_READINGS)

    async def clock():
        await asyncio.sleep(next(delays))
        return time.time() + 3600

    actor = SimpleNamespace(clock=SimpleNamespace(remote=clock))
    assert asyncio.run(job.clock_offset(actor)) == pytest.approx(3600, abs=0.01)
