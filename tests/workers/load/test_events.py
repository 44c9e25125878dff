"""Each kind of event, on real servers. The runs go side by side, to save time."""

import asyncio
import subprocess
import sys
import time
from concurrent.futures import wait
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.engines import edges, fixed_port, last_step
from tests.workers.load.targets import OK, constant, http, http_server, threshold, warnings

SECONDS = 9
BUSY = b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"
LEAKING = "import time\nheld = []\nwhile True:\n held.append(b'x' * 2**19)\n time.sleep(0.05)"
RECOVERS = [threshold("recovery_ms", "lt", 4000)]


def timed(behave):
    """`behave` gets the seconds since the first request, and gives a delay and an answer."""
    began = []

    async def answer(_, __, writer):
        began.append(time.monotonic())
        delay, reply = behave(time.monotonic() - began[0])
        await asyncio.sleep(delay)
        writer.write(reply)

    return http_server(answer)


def one_at_a_time(seconds):
    free_at = SimpleNamespace(at=0)

    def behave(now):
        free_at.at = max(free_at.at, now) + seconds
        return free_at.at - now, OK

    return behave


def spike(now):
    return 0.3 if 3 <= now < 6 else 0.005, OK


def metrics_of(server):
    """The queue is long, and more requests wait for it, while the server is slow."""
    waits = SimpleNamespace(total=0)

    def behave(now):
        is_slow = 3 <= now < 6
        waits.total += 50 if is_slow else 0
        lines = (
            f"# TYPE db_queue gauge\ndb_queue {40 if is_slow else 1}",
            f'db_waits_total{{pool="main"}} {waits.total}',
            f"requests_total {len(server.requests)}\nuptime_seconds {now}\nthreads 8\n",
        )
        body = "\n".join(lines).encode()
        return 0, b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)

    return behave


def under_faults():
    """An emulator goes down for two seconds, under a load that begins late."""
    routes = [{"method": "GET", "path": "/", "responses": [{"status": 200}]}]
    emulator = {"name": "API", "protocol": "http", "bind": "127.0.0.1:0", "routes": routes}
    load = constant(40, SECONDS * 1000, thresholds=RECOVERS)
    nodes = [
        {"type": "start"},
        {"id": "api", "type": "emulator", "emulator": emulator, "variable": "api"},
        {"id": "late", "type": "delay", "ms": 1000},
        {"type": "fork"},
        http("{{api.url}}/", load),
        {"id": "wait", "type": "delay", "ms": 4000},
        {"id": "down", "type": "emulator_state", "emulator": "api", "down": True},
        {"id": "stay", "type": "delay", "ms": 2000},
        {"id": "up", "type": "emulator_state", "emulator": "api", "down": False},
        {"type": "join"},
        {"type": "end"},
    ]
    wires = "start>api>late>fork:branch1>load>join>end", "fork:branch2>wait>down>stay>up>join"
    return nodes, {"edges": edges(*wires)}


def through_a_relay(server):
    port = fixed_port()
    load = constant(40, SECONDS * 1000, thresholds=RECOVERS)
    link = {"listen": f"127.0.0.1:{port}", "target": f"127.0.0.1:{server.port}", "protocol": "tcp"}
    slow = {"name": "far", "latency_ms": 100}
    nodes = [
        {"type": "start"},
        {"id": "link", "type": "impairment", **link, "profile": {"name": "healthy"}},
        {"type": "fork"},
        http(f"http://127.0.0.1:{port}/", load),
        {"id": "wait", "type": "delay", "ms": 5000},
        {"id": "slow", "type": "impairment_change", "relay": "link", "profile": slow},
        {"type": "join"},
        {"type": "end"},
    ]
    return nodes, {
        "edges": edges("start>link>fork:branch1>load>join>end", "fork:branch2>wait>slow>join")
    }


def longest_pause_until(futures):
    """For how long this process, and so the servers in it, was kept from running."""
    longest, is_over = 0, False
    while not is_over:
        began = time.monotonic()
        is_over = not wait(futures, 0.02).not_done
        longest = max(longest, time.monotonic() - began - 0.02)
    return longest


@pytest.fixture(scope="module")
def loads(_shared_engine):
    """The last step of each load, by its name.

    A pause of the servers is an event too, so the loads are repeated if the machine caused one.
    """
    for _ in range(4):
        steps, pause_s = run_all(_shared_engine)
        if pause_s < 0.2:
            break
    return steps


def run_all(engine):
    with ExitStack() as stack:

        def on(behave, rate=40, **more):
            load = constant(rate, SECONDS * 1000, concurrency=256, **more)
            return [http(stack.enter_context(timed(behave)).url, load)], {}

        leaking = stack.enter_context(subprocess.Popen([sys.executable, "-c", LEAKING]))
        stack.callback(leaking.kill)
        spiking = stack.enter_context(timed(spike))
        metrics = stack.enter_context(timed(metrics_of(spiking)))
        plain = stack.enter_context(http_server())
        drifts = [threshold("latency_drift", "lt", 50), threshold("memory_drift", "lt", 50)]
        runs = {
            "steady": on(lambda _: (0.1, OK), scrape=plain.url, thresholds=[*RECOVERS, drifts[0]]),
            "slow": ([http(spiking.url, constant(40, SECONDS * 1000, scrape=metrics.url))], {}),
            "errors": on(lambda now: (0, BUSY if 3 <= now < 5 else OK)),
            "silent": on(lambda now: (5.5 - now if 3 <= now < 5.5 else 0, OK)),
            "saturated": on(one_at_a_time(0.03)),
            "drift": on(
                lambda now: (0.02 + now / 150, OK), watch_pid=leaking.pid, thresholds=drifts
            ),
            "outage": under_faults(),
            "phase": through_a_relay(plain),
        }
        begun = {name: engine.begin(*nodes, **more)[0] for name, (nodes, more) in runs.items()}
        pause_s = longest_pause_until(begun.values())
        return {name: last_step(each.result(), "load") for name, each in begun.items()}, pause_s


def only(step, kind):
    """The one event of this kind, with its times since the load began."""
    found = [each for each in step.load.events if each.kind == kind]
    assert len(found) == 1, (step.load.start_s, step.load.events)
    (event,) = found
    return event, (event.from_s - step.load.start_s, event.to_s - step.load.start_s)


def test_a_steady_load_has_no_events_and_a_broken_endpoint_is_only_a_warning(loads):
    step = loads["steady"]
    assert (step.load.events, [each.held for each in step.load.thresholds]) == ([], [True, True])
    assert warnings(step)["scrape.failed"]["failed"] == step.load.scraped.failed >= SECONDS - 2


def test_a_slow_spell_has_its_size_a_sample_and_the_series_that_moved(loads):
    slow, times = only(loads["slow"], "slow")
    assert times == pytest.approx((3, 6), abs=0.5)
    assert (slow.value, slow.requests) == pytest.approx((300, 120), rel=0.35)
    assert slow.sample.ms >= 300 and slow.sample.request.startswith("GET http://")
    leads = {"db_queue", 'rate(db_waits_total{pool="main"})'}
    assert {each.series for each in slow.moved} == leads
    assert {each.series for each in loads["slow"].load.scraped.moved} == leads


def test_errors(loads):
    errors, times = only(loads["errors"], "errors")
    assert times == pytest.approx((3, 5), abs=0.5)
    assert (errors.requests, errors.sample.status) == (loads["errors"].load.failed, "503")


def test_a_silence(loads):
    assert only(loads["silent"], "silent")[1] == pytest.approx((3, 5.5), abs=0.5)


def test_a_saturated_target(loads):
    queue, _ = only(loads["saturated"], "saturated")
    assert (queue.before, queue.value) == pytest.approx((40, 33.3), rel=0.05)
    assert queue.ongoing and loads["saturated"].load.recovery_ms is None


def test_drifts_in_latency_and_memory_break_their_thresholds(loads):
    step = loads["drift"]
    assert {each.metric for each in step.load.events if each.kind == "drift"} == {
        "p50_ms",
        "memory_mb",
    }
    assert step.state == "failed"
    assert [each.actual > 50 for each in step.load.thresholds] == [True, True]


def test_recovery_from_an_outage_is_on_the_runs_clock(loads):
    step = loads["outage"]
    (outage, _), (errors, _), (recovered, _) = (
        only(step, k) for k in ("outage", "errors", "recovered")
    )
    assert (errors.from_s, errors.to_s) == pytest.approx((outage.from_s, outage.to_s), abs=0.3)
    assert outage.from_s >= 5 and step.load.start_s >= 1
    assert (recovered.node, recovered.from_s) == ("api", outage.to_s)
    assert step.load.thresholds[0].held and step.load.recovery_ms < 300


def test_a_target_that_stays_slow_fails_a_threshold_on_recovery(loads):
    step = loads["phase"]
    (far, _), (slow, _) = only(step, "phase"), only(step, "slow")
    assert (far.profile, far.ongoing, slow.ongoing) == ("far", True, True)
    assert slow.from_s == pytest.approx(far.from_s, abs=0.5)
    assert (step.error.code, step.error.params["metric"]) == ("load.threshold", "recovery_ms")
