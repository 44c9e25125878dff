"""HTTP load and journeys on one core against nginx on another, beside wrk, k6 and Locust."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

from bench import senders, shop
from bench.api import AUTHORITY, LOCATIONS, Api, api, issue_certificate
from bench.cost import Cost, Sender
from bench.generators import CONNECTIONS, measured, ours
from bench.harness import ROUNDS, Bench
from bench.journey import journey
from bench.machine import CLIENT_CORE, engine
from bench.peers import Missing
from signallab.client.blocking import BlockingClient
from signallab.documents.attaching import attach
from signallab.experiments.experiment import Experiment
from signallab.runtime import accelerator

HAS_ROWS = True

#: Each row's peers, and the least that its requests per CPU-second should be of that peer's.
ROWS: dict[str, dict[str, float | None]] = {
    "Fixed request": {"wrk": 1.1},
    "{{uuid}} in the URL": {"wrk": 0.9},
    "A value with a space or é": {"wrk": 0.9},
    "Templated form": {"wrk": 0.9},
    "Token journey": {"wrk": 0.9},
    "Chunked answers": {"wrk, chunked": 1.0},
    "TLS": {"wrk, TLS": 0.85},
    "HTTPS shop journey": {"wrk, shop": 0.7, "k6, shop": 5, "Locust, shop": None},
    "Shop as a script": {"wrk, shop": 0.5, "k6, shop": 4, "Locust, shop": 10},
    "Shop without a compiler": {"wrk, shop": None, "k6, shop": 2},
}
_RUN_S = 2


class Contender(NamedTuple):
    server: Api
    sender: Sender


def run(bench: Bench) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as folder,
        api() as plain,
        api(LOCATIONS + shop.LOCATIONS, certificate=issue_certificate(Path(folder))) as secure,
        engine(CLIENT_CORE) as client,
        _python_alone() as uncompiled,
    ):
        contenders = _contenders(plain, secure, client, uncompiled, Path(folder))
        rows = {row: peers for row, peers in ROWS.items() if bench.wants(row)}
        needed = set(rows).union(*rows.values())
        costs = _in_turns(bench, {who: each for who, each in contenders.items() if who in needed})
        for who, own in costs.items():
            bench.record(who, "req/s", [each.rps for each in own])
            bench.record(f"{who}, CPU a request", "µs", [each.cpu_us for each in own])
        for row, peers in rows.items():
            for peer in filter(costs.__contains__, peers):
                pairs = zip(costs[row], costs[peer], strict=True)
                ratios = [theirs.cpu_us / own.cpu_us for own, theirs in pairs]
                bench.record(f"{row} / {peer}, per CPU-second", "×", ratios, at_least=peers[peer])

        def highest_rps(who: str) -> float:
            return median(
                each.rps for each in costs.get(who) or [plain.cost(contenders[who].sender)]
            )

        if bench.wants("Missed at that rate"):
            with bench.optional("0.8 × wrk's rate"):
                _at_a_rate(bench, client, plain.url, highest_rps("wrk"))
        if bench.wants("Rate, asked for three times the highest"):
            _overloaded(bench, client, plain.url, highest_rps("Fixed request"))
        if bench.wants("Lateness of sends"):
            _lateness(bench, client, plain.url)


def _contenders(
    plain: Api, secure: Api, client: BlockingClient, uncompiled: BlockingClient, folder: Path
) -> dict[str, Contender]:
    """In the order in which they run, which keeps each row close to its peers."""

    def one_request(server: Api, url: str, *, vary: bool = False, **rest: Any) -> Contender:
        node = {"id": "load", "type": "http", "request": {"url": url, **rest}}
        load = senders.FLAT_OUT | {"vary": vary}
        return experiment(server, {"name": "Bench", "nodes": [node | {"load": load}]})

    def experiment(server: Api, document: dict[str, Any], on: BlockingClient = client) -> Contender:
        return Contender(server, partial(senders.signallab, on, attach(document, Experiment)))

    def wrk(server: Api, url: str) -> Contender:
        return Contender(server, partial(senders.wrk, url))

    url, chunked, shop_url = plain.url, f"{plain.server.url}/chunked", secure.server.url
    spaced = url + '?q={{pick("green tea", "café")}}'
    form = {"email": "user{{counter}}@shop.example", "note": '{{pick("green tea", "café")}}'}
    tokens = journey(url, senders.FLAT_OUT["profile"], concurrency=CONNECTIONS)
    customers = shop.write_customers(folder)
    shopping = shop.document(shop_url, customers)
    return {
        "Token journey": experiment(plain, tokens),
        "Fixed request": one_request(plain, url),
        "wrk": wrk(plain, url),
        "{{uuid}} in the URL": one_request(plain, url + "/{{uuid}}", vary=True),
        "A value with a space or é": one_request(plain, spaced, vary=True),
        "Templated form": one_request(plain, url, vary=True, method="POST", form=form),
        "Chunked answers": one_request(plain, chunked),
        "wrk, chunked": wrk(plain, chunked),
        "TLS": one_request(secure, secure.url, tls={"ca_file": str(folder / AUTHORITY)}),
        "wrk, TLS": wrk(secure, secure.url),
        "wrk, shop": wrk(secure, shop_url + shop.FIXED_PATH),
        "HTTPS shop journey": experiment(secure, shopping),
        "Shop as a script": experiment(secure, shop.scripted(shop_url, customers)),
        "k6, shop": Contender(secure, partial(senders.k6, shop.k6_script(customers), shop_url)),
        "Shop without a compiler": experiment(secure, shopping, uncompiled),
        "Locust, shop": Contender(
            secure, partial(senders.locust, shop.locustfile(customers), shop_url)
        ),
    }


@contextmanager
def _python_alone() -> Iterator[BlockingClient]:
    with ExitStack() as stack:
        with patch.dict(os.environ, {accelerator.SWITCH: "0"}):
            client = stack.enter_context(engine(CLIENT_CORE))
        yield client


def _in_turns(bench: Bench, contenders: dict[str, Contender]) -> dict[str, list[Cost]]:
    """So that a machine's drift falls on all alike. A peer that is missing drops out."""
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    for _ in range(1 if bench.quick else ROUNDS):
        for name in list(costs):
            server, sender = contenders[name]
            try:
                costs[name].append(server.cost(sender))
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
            measured(client, ours(url, _RUN_S, round(3 * highest_rps))).rps
        ),
        "flat out": lambda: measured(client, ours(url, _RUN_S)).rps,
    }
    rounds = 1 if bench.quick else 5
    bench.race("Rate", "req/s", contenders, rounds=rounds, at_least={"flat out": 0.8})


def _lateness(bench: Bench, client: BlockingClient, url: str) -> None:
    generator = measured(client, ours(url, _RUN_S, 5000)).generator
    assert generator and generator.lag_p50_ms is not None
    bench.record("Lateness of sends at 5,000/s, p50", "ms", generator.lag_p50_ms, at_most=0.1)
    bench.record("CPU at that rate", "% of a core", generator.cpu_percent, at_most=50)
