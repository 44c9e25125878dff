"""Journeys drawn from all documented HTTP features, each beside wrk's fixed request.

Each gets a short look, and the dearest a longer one. wrk asks for the same kind of answers, over
HTTP/1.1. The net ratio leaves out the floor: what hashing, inflating and parsing must cost.
"""

import json
import os
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

from bench import senders
from bench.cliffs.drawing import Journey, draw
from bench.cliffs.features import SECRETS, write_files
from bench.cliffs.floors import Floors, Work
from bench.cliffs.site import Answers, Site, site
from bench.cost import HasEnded
from bench.harness import Bench
from bench.machine import CLIENT_CORE, engine
from signallab.client.blocking import BlockingClient
from signallab.documents.attaching import attach
from signallab.errors import LabError
from signallab.experiments.experiment import Experiment
from signallab.results.loads import LoadResult

HAS_ROWS = True

JOURNEYS, QUICK_JOURNEYS, DEAREST = 100, 10, 10
TARGET = 0.5
_SHORT_S, _LONGER_S, _LONGER_ROUNDS = 0.4, 0.7, 3
#: In the short look, wrk is measured again after this many journeys, because the machine drifts.
_JOURNEYS_PER_WRK = 5


class Look(NamedTuple):
    """Microseconds of CPU for each request that nginx counted."""

    ours: float
    floor: float
    wrk: float

    @property
    def raw(self) -> float:
        return self.wrk / self.ours

    @property
    def net(self) -> float:
        # Where the floor is nearly all of the cost, noise can put it above the cost.
        return self.wrk / max(self.ours - self.floor, 0.01 * self.ours)


def run(bench: Bench) -> None:
    count = QUICK_JOURNEYS if bench.quick and not bench.only else JOURNEYS
    journeys = [each for each in draw(bench.seed, count) if bench.wants(_described(each))]
    if not journeys:
        return
    folder = bench.out / f"cliffs-{bench.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    write_files(folder)
    with site(folder) as servers, patch.dict(os.environ, SECRETS), engine(CLIENT_CORE) as client:
        meter = _Meter(bench, servers, client, folder)
        first = _short_looks(meter, journeys)
        _save_looks(folder, first)
        if first:
            nets = [look.net for _, look in first]
            bench.record(f"{len(first)} journeys of seed {bench.seed} / wrk, net", "×", nets)
            bench.record("Below the target in the short look", "", sum(n < TARGET for n in nets))
        for journey, look in first[:DEAREST]:
            with meter.noting_failure(journey):
                looks = [look] if bench.quick else _longer_looks(meter, journey)
                _save_document(folder, journey)
                _report(bench, journey, looks)
    bench.record("Journeys that failed", "", meter.failures, at_most=0)
    bench.note(f"Documents are in {folder}; `python -m bench.cliffs {folder}` serves them.")


class _Meter:
    def __init__(self, bench: Bench, servers: Site, client: BlockingClient, folder: Path) -> None:
        self._bench, self._servers, self._client, self._folder = bench, servers, client, folder
        self._floors = Floors(servers.plain)
        self.failures = 0

    def wrk_us(self, answers: Answers, window_s: float) -> float:
        headers = [f"{name}: {value}" for name, value in answers.request_headers.items()]
        if not answers.reuse:
            headers.append("Connection: close")
        server = self._servers.server(answers.tls)
        sender = partial(senders.wrk, server.server.url + answers.path(), headers)
        return server.cost(sender, window_s).cpu_us

    def look(self, journey: Journey, wrk_us: float, window_s: float) -> Look:
        server = self._servers.server(journey.answers.tls, journey.version)
        document = attach(journey.document, Experiment, self._folder)
        document = document | {"params": document["params"] | {"port": str(server.server.port)}}
        results: list[LoadResult] = []
        floors: dict[Work, float] = {}

        @contextmanager
        def sender() -> Iterator[HasEnded]:
            with senders.signallab(self._client, document, results.append) as has_ended:
                yield has_ended
                floors.update(self._floors.cpu_us(set().union(*journey.work.values())))

        before = server.count()
        cost = server.cost(sender, window_s)
        requests = server.count() - before
        floor = sum(
            step.sent * floors[work]
            for step in results[0].steps
            for work in journey.work[step.step]
        )
        return Look(cost.cpu_us, floor / requests, wrk_us)

    @contextmanager
    def noting_failure(self, journey: Journey) -> Iterator[None]:
        """A journey that fails has no figure, but the others are still wanted."""
        try:
            yield
        except (RuntimeError, LabError) as error:
            self.failures += 1
            _save_document(self._folder, journey)
            self._bench.note(f"FAILED {_described(journey)}\n    {error}")


def _short_looks(meter: _Meter, journeys: list[Journey]) -> list[tuple[Journey, Look]]:
    """The dearest comes first."""
    looks = []
    in_order = sorted(journeys, key=lambda each: each.answers)
    for answers, alike in groupby(in_order, key=lambda each: each.answers):
        for position, journey in enumerate(alike):
            if position % _JOURNEYS_PER_WRK == 0:
                wrk_us = meter.wrk_us(answers, _SHORT_S)
            with meter.noting_failure(journey):
                looks.append((journey, meter.look(journey, wrk_us, _SHORT_S)))
    return sorted(looks, key=lambda each: each[1].net)


def _longer_looks(meter: _Meter, journey: Journey) -> list[Look]:
    return [
        meter.look(journey, meter.wrk_us(journey.answers, _SHORT_S), _LONGER_S)
        for _ in range(_LONGER_ROUNDS)
    ]


def _report(bench: Bench, journey: Journey, looks: list[Look]) -> None:
    ours, floor, wrk = map(median, zip(*looks, strict=True))
    bench.note(textwrap.fill(_described(journey), 110, subsequent_indent=" " * 6))
    bench.note(f"    {ours:.1f} µs a request, of which {floor:.1f} is the floor; wrk {wrk:.1f}")
    bench.record(f"{journey.name} / wrk, raw", "×", [look.raw for look in looks])
    bench.record(f"{journey.name} / wrk, net", "×", [look.net for look in looks], at_least=TARGET)


def _described(journey: Journey) -> str:
    return f"{journey.name}: {'; '.join(journey.features)}"


def _save_document(folder: Path, journey: Journey) -> None:
    _save(folder / f"journey-{journey.number:03}.json", journey.document)


def _save_looks(folder: Path, looks: list[tuple[Journey, Look]]) -> None:
    """All short looks, in which a feature that is dear in many journeys can be found."""
    rows = [
        {"journey": journey.number, "net": look.net, **look._asdict(), "features": journey.features}
        for journey, look in looks
    ]
    _save(folder / "short-looks.json", rows)


def _save(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
