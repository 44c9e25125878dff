"""How often the gate catches a CPU-bound server that is 10 % slower, and fails an unchanged one.

GATE_TRIALS sets the trials of each kind, and GATE_SECONDS the time that each may take.
"""

import os
from collections import Counter

from bench.busy_server import busy_server
from bench.harness import Bench
from bench.machine import CLIENT_CORE, engine
from signallab.client.blocking import BlockingClient
from signallab.gate.options import GateOptions
from signallab.gate.sides import Gate, url_sides
from signallab.results.gates import GateResult

ONLY_WHEN_NAMED = True

TRIALS = 20
WORK = {"slowed": 110, "unchanged": 100}


def run(bench: Bench) -> None:
    trials = int(os.environ.get("GATE_TRIALS", 1 if bench.quick else TRIALS))
    options = GateOptions(max_seconds=float(os.environ.get("GATE_SECONDS", 120)))
    results: dict[str, list[GateResult]] = {kind: [] for kind in WORK}
    with busy_server() as url, engine(CLIENT_CORE) as client:
        for _ in range(trials):
            for kind, percent in WORK.items():
                result = _gate(client, f"{url}/100", f"{url}/{percent}", options)
                results[kind].append(result)
                print(f"  {kind}: {result.verdict}, {result.rounds} rounds, {result.seconds} s")
    failed = {
        kind: 100 * sum(not e.passed for e in each) / trials for kind, each in results.items()
    }
    bench.record("a 10 % slowdown fails the gate", "%", failed["slowed"], at_least=90)
    bench.record("unchanged code fails the gate", "%", failed["unchanged"], at_most=5)
    for kind, each in results.items():
        bench.record(f"time to a verdict, {kind}", "s", [result.seconds for result in each])
        rates = [
            found.change for result in each for found in result.findings if found.metric == "rps"
        ]
        bench.record(f"change of rps, {kind}", "%", rates)
        bench.note(f"{trials} trials, {kind}: {dict(Counter(result.verdict for result in each))}")


def _gate(client: BlockingClient, a: str, b: str, options: GateOptions) -> GateResult:
    gate = Gate(url_sides(a, b), options)
    for command in gate.runs():
        gate.take(client.call(command))
    return gate.result()
