"""HTTP/2 and gRPC per CPU-second beside h2load and k6, and the truth of streams' times."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from bench import senders
from bench.api import api, issue_certificate
from bench.cost import Cost, Sender, cost
from bench.generators import measured
from bench.grpc_peer import grpc_peer
from bench.harness import ROUNDS, Bench
from bench.machine import CLIENT_CORE, SERVER_CORE, engine
from bench.peers import on_core
from bench.tokens import BETWEEN_MS, FIRST_MS, INPUT_TOKENS, TOKENS, token_server
from signallab.client.blocking import BlockingClient

HAS_ROWS = True

CONNECTIONS = 4
OPEN_STREAMS = 1000

_K6_HTTP = """
import http from "k6/http";
export const options = { discardResponseBodies: true, insecureSkipTLSVerify: true };
// Without a name of its own, k6 would keep a time series for each URL.
const params = { tags: { name: "items" } };
export default function () { http.get(`${__ENV.URL}/${__VU}${__ITER}`, params); }
"""
_K6_GRPC = """
import grpc from "k6/net/grpc";
const client = new grpc.Client();
export default function () {
    if (__ITER === 0) client.connect(__ENV.URL, { plaintext: true, reflect: true });
    client.invoke("shop.Shop/Get", { item_name: `item ${__VU}${__ITER}`, count: 2 });
}
"""


def run(bench: Bench) -> None:
    rounds = 1 if bench.quick else ROUNDS
    with engine(CLIENT_CORE) as client:
        if bench.wants("HTTP/2"):
            with bench.optional("HTTP/2"):
                _http2(bench, client, rounds)
        if bench.wants("Templated gRPC"):
            with bench.optional("gRPC"):
                _grpc(bench, client, rounds)
        if bench.wants(f"{OPEN_STREAMS:,} open streams"):
            _streams(bench, client)


def _http2(bench: Bench, client: BlockingClient, rounds: int) -> None:
    """Over TLS, because k6 has no HTTP/2 without it."""
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as folder,
        api(certificate=issue_certificate(Path(folder)), http2=True) as server,
    ):
        urls = [f"{server.url}/{number}" for number in range(10_000)]
        url = server.url + "/{{counter}}"
        node = {"type": "http", "request": {"url": url, "version": "2", "tls": {"verify": False}}}
        rate = partial(_per_cpu_second, server.cost)
        contenders = {
            "signallab": partial(rate, _flat_out(client, node)),
            "h2load": partial(rate, partial(senders.h2load, urls, CONNECTIONS)),
            "k6": partial(rate, partial(senders.k6, _K6_HTTP, server.url)),
        }
        targets = {"h2load": 0.8, "k6": 5}
        bench.race("HTTP/2", "req/CPU-s", contenders, rounds=rounds, at_least=targets)


def _grpc(bench: Bench, client: BlockingClient, rounds: int) -> None:
    with grpc_peer(prefix=on_core(SERVER_CORE)) as server:
        message = {"item_name": "item {{counter}}", "count": 2}
        node = {"type": "grpc", "target": server.target, "method": "shop.Shop/Get"}
        rate = partial(_per_cpu_second, partial(cost, server.calls, server.process.pid))
        contenders = {
            "signallab": partial(rate, _flat_out(client, node | {"message": message})),
            "k6": partial(rate, partial(senders.k6, _K6_GRPC, server.target)),
        }
        bench.race("Templated gRPC", "calls/CPU-s", contenders, rounds=rounds, at_least={"k6": 5})


def _streams(bench: Bench, client: BlockingClient) -> None:
    """Streams that begin before all are open count as warm-up."""
    length_ms = FIRST_MS + (TOKENS - 1) * BETWEEN_MS
    rate = 1000 * OPEN_STREAMS / length_ms
    load = {
        "profile": {"shape": "constant", "rate": rate, "duration_ms": 3 * length_ms},
        "concurrency": OPEN_STREAMS * 6 // 5,
        "warmup_ms": length_ms,
        "processes": 1,
    }
    with token_server() as url:
        request = {"method": "POST", "url": url, "body": {"stream": True}, "stream": "openai"}
        result = measured(client, _document({"type": "http", "request": request}, load))
    stream, generator = result.stream, result.generator
    tokens = stream and stream.tokens
    if not (stream and tokens and generator) or tokens.counted != "usage" or result.missed:
        raise RuntimeError(f"the streams did not go well: {result}")
    name = f"{OPEN_STREAMS:,} open streams"
    bench.record(f"{name}, tokens lost", "", result.sent * TOKENS - stream.events, at_most=0)
    counts = (tokens.input or 0, INPUT_TOKENS), (tokens.output, TOKENS)
    wrong = sum(abs(counted - result.sent * each) for counted, each in counts)
    bench.record(f"{name}, tokens miscounted", "", wrong, at_most=0)
    bench.record(f"{name}, share of a core", "%", generator.cpu_percent, at_most=100 / 3)
    for what, times, true_ms, within_ms in (
        ("first token", stream.first_event, FIRST_MS, 3),
        ("between tokens", stream.between_events, BETWEEN_MS, 3),
        ("per token", tokens.per_token, BETWEEN_MS, 0.02 * BETWEEN_MS),
    ):
        label = f"{name}, {what} at p50 (true: {true_ms})"
        p50_ms, least, most = (
            (times and times.p50_ms) or 0,
            true_ms - within_ms,
            true_ms + within_ms,
        )
        bench.record(label, "ms", p50_ms, at_least=least, at_most=most)


def _per_cpu_second(meter: Callable[[Sender], Cost], sender: Sender) -> float:
    return 1e6 / meter(sender).cpu_us


def _flat_out(client: BlockingClient, node: dict[str, Any]) -> Sender:
    load = senders.FLAT_OUT | {"vary": True, "connections": CONNECTIONS}
    return partial(senders.signallab, client, _document(node, load))


def _document(node: dict[str, Any], load: dict[str, Any]) -> dict[str, Any]:
    return {"name": "Bench", "nodes": [{"id": "load", **node, "load": load}]}
