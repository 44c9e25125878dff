"""Sending a run's results on: metrics to an OTLP receiver, and its requests to a file."""

import re
from collections.abc import Iterator
from typing import Annotated

from msgspec import Struct

from signallab.command_types import Command
from signallab.commands.snapshots import RequestBatch
from signallab.documents.fields import Part, about
from signallab.errors import LabError
from signallab.network.addresses import parse_url
from signallab.problems import Problem, problem
from signallab.text import cut

#: The upper bounds of a pushed histogram's buckets. From 1 ms on they are those of `/metrics`.
LATENCY_BOUNDS_S = (
    *(0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05),
    *(0.1, 0.2, 0.5, 1, 2, 5, 10),
)
#: Labels that we set, or that Prometheus does.
_OWN_LABELS = (
    *("run", "experiment", "node", "step", "status", "state", "metric", "stat"),
    *("le", "job", "instance"),
)

#: A metric's labels, as pairs so that they can be a key.
Labels = tuple[tuple[str, str], ...]


class Out(Part, kw_only=True, omit_defaults=True):
    """Where a run sends its results. Whoever starts the run chooses that, and never a document."""

    strict = True

    otlp: Annotated[str, about("an OTLP/HTTP receiver's URL", max_length=4096)] = ""
    tags: Annotated[
        dict[str, Annotated[str, about(max_length=200)]], about("more labels", max_length=16)
    ] = {}
    requests: Annotated[str, about("a file for a row of each request", max_length=4096)] = ""
    replace: Annotated[bool, about("overwrite that file")] = False

    def faults(self) -> Iterator[Problem]:
        if self.otlp:
            try:
                parse_url(self.otlp, "http", "https")
            except LabError as error:
                yield error.problem.at(field="otlp")
        elif self.tags:
            yield problem("out.tags_unused", field="tags")
        for name in self.tags:
            if name in _OWN_LABELS or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
                yield problem("out.tag_invalid", field="tags", name=cut(name), names=_OWN_LABELS)


class OutputsRun(Command[None]):
    """The task of a run's output worker: check the destinations, and then serve them."""

    public = False

    out: Out


class RowsWrite(Command[int]):
    """To the output worker: append these requests to the file. The reply is how many they were."""

    public = False

    batches: list[RequestBatch] = []
    load: str = ""
    #: The rate or the users of a sweep's level or a search's trial.
    level: float | None = None
    #: When the load began, by its run's clock and in Unix time.
    start_s: float = 0
    start_at: float = 0
    #: Until then, the writing gives way to every other process.
    has_run_ended: bool = False


class Buckets(Struct, array_like=True):
    """A latency histogram, with a count for each of `LATENCY_BOUNDS_S` and one for the rest."""

    counts: list[int]
    sum_s: float


class MetricsPush(Command[None]):
    """To the output worker: push these totals. Each metric is listed under its name."""

    public = False

    #: The labels of every point, besides its own.
    labels: dict[str, str]
    started_ms: int
    counters: dict[str, list[tuple[Labels, int]]]
    gauges: dict[str, list[tuple[Labels, float]]]
    histograms: dict[str, list[tuple[Labels, Buckets]]]


class OutputsClose(Command[None]):
    """To the output worker: nothing more will come."""

    public = False
