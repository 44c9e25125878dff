"""HTTP load and journeys on one core against nginx on another, beside wrk, k6 and Locust."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import median
from typing import Any
from unittest.mock import patch

from bench.api import RUN_S, Api, Cost, api
from bench.generators import CONNECTIONS, k6, locust, measured, ours
from bench.harness import Bench
from bench.journey import K6_JOURNEY, journey
from bench.machine import CLIENT_CORE, engine
from bench.peers import Missing
from bench.wrk import wrk
from signallab.client.blocking import BlockingClient
from signallab.runtime import accelerator

BODY = '{"order": {{counter}}, "amount": {{random_int(1, 100)}}}'
#: Ours, a peer, and the least that our requests per CPU-second should be of that peer's.
RATIOS = (
    ("fixed request", "wrk", 1.0),
    ("fixed request, Python alone", "wrk", 0.75),
    ("templates in path and body", "wrk", 0.85),
    ("journey", "wrk", 0.8),
    ("journey, Python alone", "wrk", 1 / 1.7),
    ("journey", "k6, journey", 10),
    ("journey, Python alone", "k6, journey", 7),
    ("fixed request", "k6", None),
    ("fixed request", "Locust", None),
)


def run(bench: Bench) -> None:
    with api() as server, engine(CLIENT_CORE) as client, _python_alone() as plain:
        url, flat_out = server.url, {"shape": "max", "duration_ms": RUN_S * 1000}
        fixed, steps = ours(url, RUN_S), journey(url, flat_out, concurrency=CONNECTIONS)
        varied = ours(url + "/orders/{{counter}}", RUN_S, method="POST", body=BODY, vary=True)
        contenders: dict[str, Callable[[], object]] = {
            "fixed request": partial(measured, client, fixed),
            "wrk": partial(wrk, url, seconds=RUN_S, connections=CONNECTIONS),
            "templates in path and body": partial(measured, client, varied),
            "journey": partial(measured, client, steps),
            "fixed request, Python alone": partial(measured, plain, fixed),
            "journey, Python alone": partial(measured, plain, steps),
            "k6, journey": partial(k6, url, RUN_S, K6_JOURNEY),
            "k6": partial(k6, url, RUN_S),
            "Locust": partial(locust, url, RUN_S + 1),
        }
        costs = _in_turns(bench, server, contenders)
        for name, own in costs.items():
            bench.record(name, "req/s", [each.rps for each in own])
            bench.record(f"{name}, CPU a request", "µs", [each.cpu_us for each in own])
        for name, peer, target in RATIOS:
            if peer in costs:
                pairs = zip(costs[name], costs[peer], strict=True)
                ratios = [theirs.cpu_us / own.cpu_us for own, theirs in pairs]
                bench.record(f"{name} / {peer}, per CPU-second", "×", ratios, at_least=target)
        if "wrk" in costs:
            _at_a_rate(bench, client, url, median(each.rps for each in costs["wrk"]))
        _overloaded(bench, client, url, median(each.rps for each in costs["fixed request"]))
        _lateness(bench, client, url)


@contextmanager
def _python_alone() -> Iterator[BlockingClient]:
    with ExitStack() as stack:
        with patch.dict(os.environ, {accelerator.SWITCH: "0"}):
            client = stack.enter_context(engine(CLIENT_CORE))
        yield client


def _in_turns(bench: Bench, server: Api, contenders: dict[str, Any]) -> dict[str, list[Cost]]:
    """So that a machine's drift falls on all alike. A peer that is missing drops out."""
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    for _ in range(1 if bench.quick else 7):
        for name in list(costs):
            try:
                costs[name].append(server.cost(contenders[name]))
            except Missing as missing:
                del costs[name]
                bench.note(f"Skipped {name}: {missing}")
    return costs


def _at_a_rate(bench: Bench, client: BlockingClient, url: str, wrk_rps: float) -> None:
    seconds = 2 if bench.quick else 10
    loads = [
        measured(client, ours(url, seconds, round(0.8 * wrk_rps)))
        for _ in range(1 if bench.quick else 3)
    ]
    bench.record(f"0.8 × wrk's rate for {seconds} s", "req/s", [load.rps for load in loads])
    missed = [100 * load.missed / load.planned for load in loads]
    bench.record("Missed at that rate", "%", missed, at_most=0.1)


def _overloaded(bench: Bench, client: BlockingClient, url: str, highest_rps: float) -> None:
    """Asking for too much must not lower what is achieved."""
    contenders = {
        "asked for three times the highest": lambda: (
            measured(client, ours(url, RUN_S, round(3 * highest_rps))).rps
        ),
        "flat out": lambda: measured(client, ours(url, RUN_S)).rps,
    }
    rounds = 1 if bench.quick else 5
    bench.race("Rate", "req/s", contenders, rounds=rounds, at_least={"flat out": 0.8})


def _lateness(bench: Bench, client: BlockingClient, url: str) -> None:
    generator = measured(client, ours(url, RUN_S, 5000)).generator
    assert generator and generator.lag_p50_ms is not None
    bench.record("Lateness of sends at 5,000/s, p50", "ms", generator.lag_p50_ms, at_most=0.1)
    bench.record("CPU at that rate", "% of a core", generator.cpu_percent, at_most=50)
