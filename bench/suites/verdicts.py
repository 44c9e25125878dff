"""How often comparisons of real runs cry wolf, and how often they catch a server 20 % slower."""

from collections import Counter

from bench.harness import Bench
from bench.machine import CLIENT_CORE, SERVER_CORE, engine, pin
from signallab.client.blocking import BlockingClient
from signallab.commands.comparisons import ExperimentCompare
from signallab.commands.emulators import EmulatorStart
from signallab.commands.runs import ExperimentRun
from signallab.documents.reading import read
from signallab.experiments.emulators import Emulator
from signallab.load.quick import load_document

ONLY_WHEN_NAMED = True

COMPARISONS = 40
RUNS_A_SIDE = 3
#: Short, so that 360 runs take minutes. Longer runs are steadier, and so easier to judge.
SECONDS = 0.8
RATE = 1000
#: The server waits this long and up to as long again, at random.
DELAY_MS = {"usual": 10, "slowed": 12}
SIDES = {"baseline": "usual", "identical": "usual", "slowed": "slowed"}


def run(bench: Bench) -> None:
    trials = 3 if bench.quick else COMPARISONS
    verdicts: dict[str, Counter[str]] = {"identical": Counter(), "slowed": Counter()}
    plain: Counter[str] = Counter()
    slowdowns = []
    with engine(CLIENT_CORE) as client:
        url = _start_server(client)
        for _ in range(trials):
            names = _take_turns(client, url)
            for kind, counts in verdicts.items():
                comparison = client.call(ExperimentCompare(names["baseline"], names[kind]))
                metrics = {each.metric: each for each in comparison.steps[0].metrics}
                counts[comparison.verdict] += 1
                plain[kind] += any(each.worse for each in metrics.values())
                if kind == "identical":
                    plain["but max"] += any(
                        m.worse for m in metrics.values() if m.metric != "max_ms"
                    )
                else:
                    slowdowns.append(metrics["p50_ms"].percent or 0)

    def share(count: int) -> float:
        return 100 * count / trials

    identical, slowed = (share(counts["regression"]) for counts in verdicts.values())
    bench.record("identical runs called a regression", "%", identical, at_most=5)
    bench.record("slowed runs called a regression", "%", slowed, at_least=90)
    bench.record(
        "identical runs that the plain 5 % rule calls worse", "%", share(plain["identical"])
    )
    bench.record("the same without max_ms", "%", share(plain["but max"]))
    bench.record("slowed runs that the plain 5 % rule calls worse", "%", share(plain["slowed"]))
    bench.record("rise of p50 in the slowed runs", "%", slowdowns)
    for kind, counts in verdicts.items():
        bench.note(f"{trials} comparisons of {kind} runs, {RUNS_A_SIDE} a side: {dict(counts)}")


def _start_server(client: BlockingClient) -> str:
    routes = [
        {"path": f"/{speed}", "responses": [{"body": "ok", "delay_ms": ms, "jitter_ms": ms}]}
        for speed, ms in DELAY_MS.items()
    ]
    server, _ = read({"protocol": "http", "bind": "127.0.0.1:0", "routes": routes}, Emulator)
    job = client.call(EmulatorStart(server))
    assert job.pid
    pin(job.pid, SERVER_CORE)
    return f"http://{job.params['local']}"


def _take_turns(client: BlockingClient, url: str) -> dict[str, str]:
    """Fresh runs of every side, as the names that a comparison takes."""
    names: dict[str, list[str]] = {side: [] for side in SIDES}
    for _ in range(RUNS_A_SIDE):
        for side, speed in SIDES.items():
            document = load_document(f"{url}/{speed}", seconds=SECONDS, rate=RATE, concurrency=64)
            result = client.call(ExperimentRun(document))
            assert result.passed and result.name, result.error
            names[side].append(result.name)
    return {side: ",".join(each) for side, each in names.items()}
