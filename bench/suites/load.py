"""HTTP load on one core against nginx on another, beside wrk, k6 and Locust."""

from bench.generators import CONNECTIONS, k6, locust, measured, ours
from bench.harness import Bench
from bench.machine import CLIENT_CORE, SERVER_CORE, engine
from bench.peers import nginx, on_core
from bench.wrk import wrk

BODY = '{"order": {{counter}}, "amount": {{random_int(1, 100)}}}'


def run(bench: Bench) -> None:
    seconds, rounds = bench.seconds, 1 if bench.quick else 5
    with nginx(prefix=on_core(SERVER_CORE)) as server, engine(CLIENT_CORE) as client:
        url = server.url
        varied = ours(url + "/orders/{{counter}}", seconds, method="POST", body=BODY, vary=True)

        def by_wrk() -> float:
            return wrk(url, seconds=seconds, connections=CONNECTIONS).rps

        contenders = {
            "signallab": lambda: measured(client, ours(url, seconds)).rps,
            "wrk": by_wrk,
            "k6": lambda: k6(url, seconds)[0],
            "Locust": lambda: locust(url, seconds),
        }
        rates = bench.race(
            "HTTP flat out", "req/s", contenders, rounds=rounds, at_least={"wrk": 0.8, "k6": 5}
        )
        bench.race(
            "HTTP with vary in path and body",
            "req/s",
            {"signallab": lambda: measured(client, varied).rps, "wrk": by_wrk},
            rounds=rounds,
            at_least={"wrk": 0.4},
        )
        if "wrk" in rates:
            rate, lasting = round(rates["wrk"] / 2), 2 if bench.quick else 10
            load = measured(client, ours(url, lasting, rate))
            bench.record(f"Half of wrk's rate for {lasting} s", "req/s", load.rps)
            bench.record("Missed at that rate", "%", 100 * load.missed / load.planned, at_most=0.1)
