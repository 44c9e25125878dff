"""Hits workers, the forkserver, the supervisor and the front with seeded faults.

It counts what hangs, what is left behind, and which other jobs suffer. A round has 25 faults and
its number as its seed. BENCH_FAULT_ROUNDS=16-31 runs only those, for instance to repeat one.
"""

import os
import queue
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.faults import rounds
from bench.faults.front import PATIENCE_S
from bench.faults.work import LabWork, MessengerWork, is_taken
from bench.harness import Bench

ROUNDS = 80
#: Rounds mostly wait, so several run side by side.
LANES = 8
FIRST_PORT = 19_000
#: One round in this many has the messenger's server as its front.
MESSENGER_EVERY = 16

_FINDINGS = {
    rounds.HUNG: "Calls or fronts that hung",
    rounds.PROCESS: "Processes or jobs left",
    rounds.PORT: "Ports left",
    rounds.REPORT: "Reports that do not parse",
    rounds.BYSTANDER: "Other jobs that suffered",
    rounds.WRONG: "Wrong errors or tracebacks",
}


def run(bench: Bench) -> None:
    first, _, last = os.environ.get("BENCH_FAULT_ROUNDS", "").partition("-")
    seeds = range(2 if bench.quick else ROUNDS)
    if first:
        seeds = range(int(first), int(last or first) + 1)
    outcomes = _play(seeds)

    faults = [fault for outcome in outcomes for fault in outcome.faults]
    counts = Counter(name for name, _ in faults)
    bench.note(", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
    for seed, outcome in zip(seeds, outcomes, strict=True):
        if outcome.finding:
            bench.note(f"Round {seed}, after {outcome.faults[-2:]}: {outcome.finding}")
    bench.record("Faults", "faults", len(faults), at_least=len(seeds) * rounds.FAULTS_PER_ROUND)
    bench.record("Reports read", "reports", sum(outcome.reports for outcome in outcomes))
    slowest = max((seconds for _, seconds in faults), default=0)
    bench.record("Longest time until all had settled", "s", slowest, at_most=PATIENCE_S)
    found = Counter(outcome.finding.kind for outcome in outcomes if outcome.finding)
    for kind, name in _FINDINGS.items():
        bench.record(name, "rounds", found[kind], at_most=0)


def _play(seeds: range) -> list[rounds.Outcome]:
    ports = range(FIRST_PORT, FIRST_PORT + 2 * LANES)
    if any(map(is_taken, ports)):
        raise RuntimeError(f"the ports {ports[0]} to {ports[-1]} must be free")
    free_ports: queue.SimpleQueue[int] = queue.SimpleQueue()
    for port in ports[::2]:
        free_ports.put(port)

    def play(seed: int) -> rounds.Outcome:
        port = free_ports.get()
        try:
            with tempfile.TemporaryDirectory(prefix="faults-") as folder:
                is_messenger = seed % MESSENGER_EVERY == MESSENGER_EVERY - 1
                work = MessengerWork(f"{folder}/daemon") if is_messenger else LabWork(port)
                return rounds.play(seed, work, Path(folder))
        finally:
            free_ports.put(port)

    with ThreadPoolExecutor(LANES) as lanes:
        return list(lanes.map(play, seeds))
